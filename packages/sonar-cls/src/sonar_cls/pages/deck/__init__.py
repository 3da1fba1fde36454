"""Cards to judge: ES modules that the review page inlines and the workbench serves."""

from importlib.resources import files
from pathlib import Path


def deck_files() -> dict[str, Path]:
    """The scripts and styles by name. They import each other as neighbours, so serve them under one address."""
    frame = Path(str(files("petl_methods.experiment.reports")))
    own = [path for path in Path(__file__).parent.iterdir() if path.suffix in (".js", ".css")]
    return {path.name: path for path in [frame / "player.js", frame / "frame.css", *own]}
