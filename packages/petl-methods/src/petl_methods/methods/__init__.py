"""The tuning methods, one to a file. Each file here is enrolled in `parse`, `load` and the contract test."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
