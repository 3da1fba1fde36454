"""Methods as text: `name[:option=value,...]`, joined by "+", with lists joined by "/"."""

from dataclasses import fields
from typing import Any

import petl_methods.methods  # noqa: F401  (defining a method enrols it)
from petl_methods.errors import TuningError
from petl_methods.method import METHODS, Method
from petl_methods.options import spelling


def parse(text: str) -> tuple[Method, ...]:
    """The methods that text such as "hpt:bins=8+lora:rank=6,targets=query/value" names."""
    return tuple(_parse_one(part) for part in text.split("+"))


def named_methods() -> dict[str, tuple[type[Method], dict[str, Any]]]:
    """Every name that `parse` takes, with its class and the options that it implies."""
    return {
        name: (kind, implied) for kind in METHODS.values() for name, implied in {kind.name: {}, **kind.aliases}.items()
    }


def build(name: str, options: dict[str, Any]) -> Method:
    known = named_methods()
    if name not in known:
        raise TuningError(f"there is no method {name!r}. Choose from {', '.join(sorted(known))}.")
    kind, implied = known[name]
    valid = sorted(field.name for field in fields(kind))
    for option in options:
        if option not in valid:
            advice = f"Its options are {', '.join(valid)}." if valid else "It takes none."
            raise TuningError(f"{name} has no option {option!r}. {advice}")
    return kind(**implied | options)


def _parse_one(text: str) -> Method:
    name, _, settings = text.partition(":")
    options = {}
    for setting in filter(str.strip, settings.split(",")):
        option, equals, value = setting.partition("=")
        option = spelling(option).replace("-", "_")
        if not equals:
            raise TuningError(
                f'{setting.strip()!r} in {text.strip()!r} is not option=value. Join the items of a list with "/".'
            )
        if option in options:
            raise TuningError(f"{option} is given twice in {text.strip()!r}. Keep one.")
        options[option] = value.strip()
    return build(spelling(name), options)
