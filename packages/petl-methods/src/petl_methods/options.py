"""Checking and reading a method's options, driven by their type annotations."""

import math
import numbers
import re
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def spelling(word: str) -> str:
    """The one form of a name, whatever its letter case, spaces or underscores."""
    return re.sub(r"[\s_-]+", "-", word.strip().lower())


def convert(value: Any, annotation: Any) -> Any:
    """`value`, typed or as text, as the annotated type. A ValueError says what was expected."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else convert(value, inner)
    if origin is tuple:
        if isinstance(value, str):
            value = value.split("/")
        items = value if isinstance(value, list | tuple | range) else [value]
        if not items:
            raise ValueError("at least one value")
        return tuple(dict.fromkeys(convert(item, arguments[0]) for item in items))
    if origin is Literal:
        if isinstance(value, str) and spelling(value) in arguments:
            return spelling(value)
        raise ValueError(f"one of {', '.join(arguments)}")
    if annotation is bool:
        if (word := str(value).strip().lower()) in _TRUTH:
            return _TRUTH[word]
        raise ValueError("true or false")
    if annotation is str:
        return str(value).strip().lower()
    return _number(value, annotation)


def _number(value: Any, kind: type[int] | type[float]) -> float:
    expected = ValueError("a whole number" if kind is int else "a finite number")
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise expected
    try:
        number = float(value)
    except (ValueError, OverflowError):
        raise expected from None
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise expected
    return kind(number)


def as_text(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(as_text, value))
    # "+" joins methods, so it cannot stand in an exponent.
    return str(value).lower().replace("e+", "e").removesuffix(".0")
