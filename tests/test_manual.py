import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_PATTERNS = ("README.md", "docs/**/*.md", "packages/*/README.md", "packages/*/docs/*.md")
PAGES = sorted(page for pattern in _PATTERNS for page in ROOT.glob(pattern))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_heading_that_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_ci_ends_with_the_readmes_test_command():
    command = (ROOT / ".ci/run").read_text(encoding="utf-8").splitlines()[-1]
    assert re.search(rf"(?m)^{command} +# every test", (ROOT / "README.md").read_text(encoding="utf-8"))


def test_the_lock_names_only_workspace_members_as_local_sources():
    local = re.findall(r'source = \{ \w+ = "(?!https://)([^"]*)"', (ROOT / "uv.lock").read_text(encoding="utf-8"))
    assert sorted(local) == [".", *sorted(f"packages/{folder.name}" for folder in ROOT.glob("packages/*"))]
