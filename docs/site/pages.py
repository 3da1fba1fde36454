"""MkDocs hooks. The site has the repository's layout, so a relative link works in it as it does on GitHub."""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
SOURCES = sorted(ROOT.glob("packages/*/src"))
_PAGES = ("README.md", "docs/**/*.md", "packages/*/README.md", "packages/*/docs/*.md")
_PUBLIC_PARTS = {"audiofeat": ["testing"], "petl_methods": ["readouts", "experiment"]}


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
            generated[f"commands/{source.parent.name}"] = _command_reference(
                source.parent.name, package["cli.commands"]
            )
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


def _command_reference(program: str, commands: griffe.Module) -> Iterator[str]:
    yield f"# {program}"
    yield (
        "Each field of a `settings` parameter is an option too, as in `--epochs` or `--split.seed`. Every command also "
        "takes `--config FILE`, `--print_config`, `--encoding` and `--help`."
    )
    for name, target in commands.imports.items():
        if target.startswith(f"{commands.package.name}.cli."):
            usage = " ".join(_usage(parameter) for parameter in commands[name].parameters)
            yield f"## {program} {name}"
            yield f"`{program} {name} {usage}`"
            yield f"::: {target}\n    options: {{show_root_heading: false, show_root_toc_entry: false}}"


def _usage(parameter: griffe.Parameter) -> str:
    word = parameter.name.upper()
    if parameter.kind is griffe.ParameterKind.var_positional:
        return f"{word}..."
    if parameter.name == "settings":
        return "[SETTINGS]"
    if parameter.kind is griffe.ParameterKind.keyword_only:
        word = f"--{parameter.name}" if str(parameter.annotation) == "bool" else f"--{parameter.name} {word}"
    return word if parameter.required else f"[{word}]"
