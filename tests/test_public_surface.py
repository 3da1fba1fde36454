import pytest
from public_surface import PACKAGES, of_value, offered, recorded, shown


@pytest.mark.parametrize("package", PACKAGES)
def test_every_recorded_promise_still_holds(package):
    promises, now = recorded(package), offered(package)
    assert promises
    assert [line for line in promises if line not in now] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_all_that_the_docs_show_is_promised(package):
    promises = recorded(package)
    new = [line for line in shown(package) if line not in promises]
    assert new == [], "Record these for good: uv run tests/public_surface.py"


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda data, size=1, more=2, *, quiet=False, new=None: 0, True),
        (lambda data, more=2, size=1, *, quiet=False: 0, False),
        (lambda data, size=1, *, quiet=False, new: 0, False),
        (lambda data, *, size=1, quiet=False: 0, False),
        (lambda path, size=1, *, quiet=False: 0, False),
        (lambda data, size=1: 0, False),
    ],
)
def test_a_change_keeps_the_lines_exactly_when_it_keeps_callers_working(changed, is_compatible):
    released = set(of_value("f", lambda data, size=1, *, quiet=False: 0, []))
    assert (released <= set(of_value("f", changed, []))) == is_compatible
