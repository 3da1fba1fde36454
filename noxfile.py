"""`uv run nox` runs every check. `uv run nox -s "package(histlayer)" -- -k golden` runs part of one."""

import os
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.parallel = min(os.cpu_count() or 1, 4)  # Each session computes on one thread, in about 3 GB.

# Each after those that it depends on.
PACKAGES = ["histlayer", "audiofeat", "petl-methods", "sonar-cls", "aac-caption"]
# So that no core waits for the last session.
SLOWEST_FIRST = ["sonar-cls", "aac-caption", "petl-methods", "histlayer", "audiofeat"]
INDEX = "internal"
BIOME = "@biomejs/biome@2.6.12"
# Tests start many interpreters, and each would compile torch again if bytecode could not be written.
TEST_ENV = {"PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}
PYTEST = ("pytest", "-q", "-rs", "-p", "no:cacheprovider")
QUICK_TESTS = ("tests/test_manual.py", "tests/test_public_surface.py", "tests/test_stored_formats.py")


def pyproject(folder: str | Path) -> dict[str, Any]:
    return tomllib.loads(Path(folder, "pyproject.toml").read_text(encoding="utf-8"))


@nox.session(python=False, allow_parallel=True)
def install(session: nox.Session) -> None:
    """Publish to an index on loopback, and install from it, from wheels and from git into empty environments."""
    session.run(*PYTEST, "tests/test_installs.py", *session.posargs, env=TEST_ENV)


@nox.session(allow_parallel=True)
@nox.parametrize("folder", SLOWEST_FIRST, ids=SLOWEST_FIRST)
def package(session: nox.Session, folder: str) -> None:
    """One package's tests, in an environment that holds only what it declares."""
    root = Path("packages", folder)
    project = pyproject(root)["project"]
    extras = ["--extra=study"] if "study" in project.get("optional-dependencies", {}) else []
    session.run_install(
        *("uv", "sync", "--quiet", "--locked", f"--package={project['name']}", "--group=test", *extras),
        env={"UV_PROJECT_ENVIRONMENT": session.virtualenv.location},
    )
    session.run(*PYTEST, str(root), *session.posargs, env=TEST_ENV)


@nox.session(python=False, allow_parallel=True)
def workspace(session: nox.Session) -> None:
    """The tests that cross packages: the apps, the manual, the public surface and the stored formats."""
    session.run(*PYTEST, "tests", "--ignore=tests/test_installs.py", *session.posargs, env=TEST_ENV)


@nox.session(python=False, allow_parallel=True)
def lint(session: nox.Session) -> None:
    """ruff on all code, mypy on the source, the rules for who imports whom, and Biome on the pages' scripts."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
    session.run("npx", "--yes", BIOME, "lint", "--error-on-warnings", external=True)


@nox.session(allow_parallel=True)
def docs(session: nox.Session) -> None:
    """The manual as a site in site/, with the reference read from the source. A broken link is an error."""
    session.run_install(
        *("uv", "sync", "--quiet", "--locked", "--group=docs"),
        env={"UV_PROJECT_ENVIRONMENT": session.virtualenv.location},
    )
    session.run("mkdocs", "build", *session.posargs, env={"NO_MKDOCS_2_WARNING": "1"})


@nox.session(python=False, default=False)
def quick(session: nox.Session) -> None:
    """Under two minutes: style, imports, links and a release's two promises. Then the tests named after `--`."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")
    session.run(*PYTEST, *QUICK_TESTS, env=TEST_ENV)
    if session.posargs:
        session.run(*PYTEST, *session.posargs, env=TEST_ENV)


@nox.session(default=False)
def lowest(session: nox.Session) -> None:
    """The packages' tests and the stored formats, with every dependency at its lower bound. Takes pytest's paths."""
    roots = [f"packages/{folder}" for folder in PACKAGES]
    editable = [f"--editable={root}{'[study]' if root.endswith('petl-methods') else ''}" for root in roots]
    session.install("--quiet", "--resolution=lowest-direct", *editable)
    # The test tools may be new, but must not lift anything that is there.
    frozen = Path(session.create_tmp(), "lowest.txt")
    with frozen.open("w", encoding="utf-8") as file:
        session.run_install("uv", "pip", "freeze", "--exclude-editable", stdout=file, stderr=None)
    session.install("--quiet", f"--constraints={frozen}", *(f"--group={root}/pyproject.toml:test" for root in roots))
    session.run("uv", "pip", "list", "--format=freeze")
    failed = []
    for path in session.posargs or [*roots, "tests/test_stored_formats.py"]:
        try:
            session.run(*PYTEST, "--ignore=packages/histlayer/tests/test_install.py", path, env=TEST_ENV)
        except nox.command.CommandFailed:
            failed.append(path)
    if failed:
        session.error(f"Tests failed in {', '.join(failed)}.")


@nox.session(python=False, default=False)
def gpu(session: nox.Session) -> None:
    """Every GPU test and benchmark and both apps, with a report in gpu-report.md. See docs/gpus.md."""
    session.run("python", "tests/gpu_report.py", *session.posargs)


@nox.session(python=False, default=False)
def build(session: nox.Session) -> None:
    """Every package's source distribution and wheel, in dist/."""
    session.run("uv", "build", "--quiet", "--all-packages", "--clear", "--out-dir=dist")


@nox.session(python=False, default=False)
def publish(session: nox.Session) -> None:
    """Build the packages named after `--`, and upload them to the index "internal" of pyproject.toml."""
    folders = {pyproject(Path("packages", folder))["project"]["name"]: folder for folder in PACKAGES}
    asked = {folders.get(name, name) for name in session.posargs}
    if not asked or not asked <= set(PACKAGES):
        session.error(f"Name what to publish, as in `nox -s publish -- histlayer`. Choose from {', '.join(folders)}.")

    indexes = pyproject(".")["tool"]["uv"].get("index", [])
    url = next((index.get("publish-url") for index in indexes if index.get("name") == INDEX), None)
    if not url:
        session.error(f'pyproject.toml has no index named "{INDEX}" with a publish-url. See docs/releasing.md.')
    if f".{urlsplit(url).hostname}".rstrip(".").endswith((".pypi.org", ".python.org")):
        session.error(f'The index "{INDEX}" is {url}, which is public. Name your own.')

    for name in (name for name, folder in folders.items() if folder in asked):
        # A folder of its own, emptied first, so that no earlier build goes up with it.
        built = f"dist/{name}"
        session.run("uv", "build", "--quiet", f"--package={name}", "--clear", f"--out-dir={built}")
        session.run("uv", "publish", f"--index={INDEX}", "--trusted-publishing=never", f"{built}/*")
