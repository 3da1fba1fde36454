"""The runner as one file: a zip, which Python runs, of the modules that `detect` itself reads and decodes with."""

import ast
import io
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("audiofeat", "petl_methods", "sonar_cls")
# It would bring in every corpus reader.
_EMPTIED = ("sonar_cls.data.corpora",)
_MAIN = "sonar_cls.exporting.runner"
# In place of a lazy package's own, which needs a library and a stub file to do the same.
_PACKAGE = """from importlib import import_module

_HOMES = {homes!r}


def __getattr__(name):
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)
"""


def runner_file() -> bytes:
    files, waiting = {"__main__.py": f"from {_MAIN} import main\n\nmain()\n"}, [_MAIN]
    while waiting:
        path, parts = _path(module := waiting.pop()), module.split(".")
        source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if (name := "/".join([*parts, "__init__"] if path.is_dir() else parts) + ".py") in files:
            continue
        text = "" if module in _EMPTIED else source.read_text(encoding="utf-8")
        files[name] = _PACKAGE.format(homes=_homes(module)) if "import lazy_loader" in text and path.is_dir() else text
        waiting += [*_imports(ast.parse(files[name])), *(".".join(parts[:depth]) for depth in range(1, len(parts)))]
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _imports(module: ast.Module) -> Iterator[str]:
    """Our modules that it always needs. One that is imported inside a function is for other work."""
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and (source := node.module or "").startswith(_PACKAGES):
            for name in (each.name for each in node.names):
                is_module = (_path(source) / f"{name}.py").exists()
                yield f"{source}.{name}" if is_module else _homes(source).get(name, source)
    for each in ast.walk(module):
        if isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name) and each.value.id in _PACKAGES:
            yield _homes(each.value.id)[each.attr]


def _homes(package: str) -> dict[str, str]:
    """The module of each name that a package offers."""
    stub = _path(package) / "__init__.pyi"
    lines = ast.parse(stub.read_bytes()).body if stub.exists() else []
    imports = (node for node in lines if isinstance(node, ast.ImportFrom) and node.module)
    return {each.name: f"{package}.{node.module}" for node in imports for each in node.names}


def _path(module: str) -> Path:
    """Without its suffix."""
    top, *rest = module.split(".")
    spec = find_spec(top)
    assert spec is not None
    return Path(str(spec.origin)).parent.joinpath(*rest)
