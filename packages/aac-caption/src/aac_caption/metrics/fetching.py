"""Fetching the tools of the metrics."""

from collections.abc import Iterable
from pathlib import Path

from petl_methods import InputError

from aac_caption.metrics.scoring import metric_names, tools_of, unavailable_metrics
from aac_caption.metrics.tools import Tool


def fetch_tools(
    metrics: str | Iterable[str] = "all", source: str | Path | None = None, *, check: bool = False
) -> dict[str, str]:
    """Fetch the tools of METEOR, SPICE and FENSE, and check their hashes.

    Args:
        metrics: Fetch only for these, joined by commas.
        source: A folder that has the files anywhere under it. Nothing is downloaded then.
        check: Only say what is ready.

    Returns:
        The metrics that are still unavailable, each with the reason.
    """
    if check:
        return unavailable_metrics(metrics)
    names = metric_names(metrics)
    folder = None if source is None else Path(source).expanduser()
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the tools' files.")
    problems: dict[Tool, str | None] = {}
    for tool in dict.fromkeys(tool for name in names for tool in tools_of(name)):
        try:
            tool.fetch(folder)
            problems[tool] = tool.problem()
        except InputError as error:
            problems[tool] = str(error)
    reasons = {name: " ".join(filter(None, map(problems.get, tools_of(name)))) for name in names}
    return {name: reason for name, reason in reasons.items() if reason}
