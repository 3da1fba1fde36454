"""MkDocs hooks. The site has the repository's layout, so a relative link works in it as it does on GitHub."""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from petl_methods.experiment.commands import Command
from petl_methods.experiment.commands.help import command_help

ROOT = Path(__file__).parents[2]
SOURCES = sorted(ROOT.glob("packages/*/src"))
_PAGES = ("README.md", "CHANGELOG.md", "docs/**/*.md", "packages/*/README.md", "packages/*/docs/*.md")
_PUBLIC_PARTS = {"audiofeat": ["testing"], "petl_methods": ["readouts"]}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    kept = [file for file in files if file.src_dir != config.docs_dir]  # The theme's.
    pages = {page for pattern in _PAGES for page in ROOT.glob(pattern)}
    for path in sorted(pages | {linked for page in pages for linked in _linked_files(page)}):
        kept.append(File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls))
    loader = griffe.GriffeLoader(search_paths=SOURCES, allow_inspection=False)
    packages = {source: loader.load(next(source.glob("*/py.typed")).parent.name) for source in SOURCES}
    for source, package in packages.items():
        name = package.name
        generated = {f"python/{name}": _python_reference(package, _PUBLIC_PARTS.get(name, []))}
        if "cli" in package.members:
            generated[f"commands/{source.parent.name}"] = _command_reference(source.parent.name, name)
        kept += (File.generated(config, f"{uri}.md", content="\n\n".join(text)) for uri, text in generated.items())
    return Files(kept)


def _linked_files(page: Path) -> Iterator[Path]:
    """Pictures, configs and source files. MkDocs reports a link to what is not there."""
    for link in re.findall(r"\]\(([^)#:]+)\)", page.read_text(encoding="utf-8")):
        if (path := (page.parent / link).resolve()).is_file() and path.is_relative_to(ROOT):
            yield path


def _python_reference(module: griffe.Module, parts: list[str], level: int = 1) -> Iterator[str]:
    yield f"{'#' * level} {module.path}"
    if module.docstring:
        yield module.docstring.value
    stub = Path(str(module.filepath)).with_suffix(".pyi")
    # A lazy package lists its names in a stub.
    listed = re.findall(r" as (\w+)", stub.read_text(encoding="utf-8")) if stub.is_file() else module.exports
    names = listed or [name for name, member in module.members.items() if member.is_public]
    inner = [name for name in map(str, names) if module[name].is_module and name not in parts]
    for name in sorted(set(map(str, names)) - {*parts, *inner}, key=str.lower):
        yield f"::: {module.path}.{name}\n    options: {{heading_level: {level + 1}}}"
    for name in [*inner, *parts]:
        yield from _python_reference(module[name], [], 2)


def _command_reference(program: str, package: str) -> Iterator[str]:
    yield f"# {program}"
    for name, command in importlib.import_module(f"{package}.cli").COMMANDS.items():
        record = command if isinstance(command, Command) else Command(command)
        yield f"## {program} {name}"
        yield f"```text\n{command_help(f'{program} {name}', record, everything=True)}\n```"
