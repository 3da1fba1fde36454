"""Getting tools from where their makers publish them, through the user's own pip, Maven and hub settings."""

import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from petl_methods import InputError

_OR_SOURCE = "or put the files in a folder and give it as `source`."


def from_pycocoevalcap(scratch: Path) -> Path:
    """The installed pycocoevalcap 1.2, or else its wheel unpacked into `scratch`. None of its Python is run."""
    for installed in importlib.metadata.distributions(name="pycocoevalcap"):
        if installed.version == "1.2":
            return Path(str(installed.locate_file("pycocoevalcap")))
    if importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    elif uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--python", sys.executable]
    else:
        raise InputError(f"Neither pip nor uv is here. Install pycocoevalcap==1.2, {_OR_SOURCE}")
    _run("pip", [*installer, "--no-deps", "--only-binary=:all:", f"--target={scratch}", "pycocoevalcap==1.2"], scratch)
    return scratch


def from_maven(coordinates: Sequence[str], scratch: Path) -> Path:
    """Jars by `group:artifact:version[:classifier]`."""
    maven = shutil.which("mvn")
    if maven is None:
        raise InputError(f"Maven (mvn) is needed to get {', '.join(coordinates)}. Install it, {_OR_SOURCE}")
    tags = ("groupId", "artifactId", "version", "classifier")
    items = "".join(
        f"<artifactItem>{''.join(f'<{tag}>{part}</{tag}>' for tag, part in zip(tags, jar.split(':'), strict=False))}"
        "</artifactItem>"
        for jar in coordinates
    )
    (scratch / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>tools</artifactId>"
        "<version>0</version><build><plugins><plugin><artifactId>maven-dependency-plugin</artifactId>"
        f"<configuration><artifactItems>{items}</artifactItems></configuration></plugin></plugins></build></project>"
    )
    _run("Maven", [maven, "--batch-mode", "--quiet", "dependency:copy"], scratch)
    return scratch


def from_hub(repository: str, files: Sequence[str], revision: str | None, scratch: Path) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(repository, file, revision=revision) for file in files]
    except Exception as error:  # A connection that drops raises the errors of whichever HTTP client the hub uses.
        raise InputError(
            f"{repository} cannot be had from the Hugging Face hub ({type(error).__name__}). Try again, {_OR_SOURCE}"
        ) from error
    return Path(paths[0]).parent


def from_url(url: str, scratch: Path) -> Path:
    import pooch

    try:
        pooch.HTTPDownloader(timeout=60)(url, scratch / url.rpartition("/")[2], None)
    except OSError as error:
        raise InputError(f"{url} cannot be had ({type(error).__name__}). Try again, {_OR_SOURCE}") from error
    return scratch


def _run(name: str, command: list[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        lines = (result.stdout + result.stderr).strip().splitlines() or [f"status {result.returncode}"]
        cause = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise InputError(f"{name} failed ({cause[:300]}). Try again, {_OR_SOURCE}")
