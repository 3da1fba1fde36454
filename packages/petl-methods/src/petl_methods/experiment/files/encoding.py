"""The encoding of tables that are not in Unicode, which only the user can know.

It is stated in the environment, where every reader and every child process finds it.
"""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager

from petl_methods.errors import InputError

VARIABLE = "PETL_TABLE_ENCODING"


def stated_encoding() -> str | None:
    if not (name := os.environ.get(VARIABLE, "").strip()):
        return None
    try:
        b"text".decode(name, "ignore")
    except (LookupError, UnicodeError):
        raise InputError(f'there is no encoding "{name}". Give one such as cp1251, shift_jis or gbk.') from None
    return codecs.lookup(name).name


@contextmanager
def table_encoding(name: str | None) -> Iterator[None]:
    """In this block, tables that are not in Unicode are read as `name`, such as "cp1251". None changes nothing."""
    before = os.environ.get(VARIABLE)
    try:
        if name is not None:
            os.environ[VARIABLE] = name
        stated_encoding()
        yield
    finally:
        if before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = before
