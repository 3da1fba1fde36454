"""`uv run nox` runs every check. `uv run nox -s "package(histlayer)" -- -k golden` runs part of one."""

import tomllib
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"

PACKAGES = ["histlayer", "audiofeat", "petl-methods", "sonar-cls", "aac-caption"]
# Tests start many interpreters, and each would compile torch again if bytecode could not be written.
TEST_ENV = {"PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}


@nox.session(python=False)
def lint(session: nox.Session) -> None:
    """ruff on all code, mypy on the source, and the rules for who imports whom."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
@nox.parametrize("folder", PACKAGES, ids=PACKAGES)
def package(session: nox.Session, folder: str) -> None:
    """One package's tests, in an environment that holds only what it declares."""
    root = Path("packages", folder)
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = ["--extra=study"] if "study" in project.get("optional-dependencies", {}) else []
    session.run_install(
        *("uv", "sync", "--quiet", "--locked", f"--package={project['name']}", "--group=test", *extras),
        env={"UV_PROJECT_ENVIRONMENT": session.virtualenv.location},
    )
    session.run("pytest", str(root), "-q", "-rs", *session.posargs, env=TEST_ENV)


@nox.session(python=False)
def workspace(session: nox.Session) -> None:
    """The tests that cross packages: the apps, and the manual."""
    session.run("pytest", "tests", "-q", "-rs", *session.posargs, env=TEST_ENV)
