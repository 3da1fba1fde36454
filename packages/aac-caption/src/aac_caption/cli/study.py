"""The commands that make several runs and compare them."""

from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.study import folder_name


def study(
    plan: str,
    data: str,
    *,
    other: str | None = None,
    out: str | None = None,
    set: dict[str, Any] | None = None,
    adapt: dict[str, Any] | None = None,
    metrics: str = "fast",
    report_only: bool = False,
) -> None:
    """Compare captioners over seeds, and write a report. Repeat the command to resume, or to add a worker.

    Args:
        plan: A YAML file, or a shipped study: modules, depths, tokenizers, transfer, domains or mixing.
        data: The corpus that every method is tested on.
        other: The second corpus, for a plan that names OTHER: AudioCaps in transfer and mixing.
        out: The study's folder; by default runs/DATA-PLAN.
        set: Any option of train, for every run from scratch, as in --set.preset default --set.epochs 10.
        adapt: Any option of adapt, for every run that continues another.
        metrics: The report's: names joined by commas, "fast" for those that need no tools, or "all".
        report_only: Train nothing, and report on the methods whose runs are all finished.
    """
    from aac_caption.study.running import run_study

    folder = out or Path("runs") / folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}")
    options: dict[str, Any] = {"other": other, "overrides": set, "adapt_overrides": adapt, "metrics": metrics}
    outcome = run_study(plan, data, folder, **options, report_only=report_only, progress=True)
    print(f"\n{outcome.summary}\n\nThe report is {outcome.page}, with its tables beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{len(outcome.failures):,} of the runs failed. Repeat the command to try again.")


def demo(*, out: str = "runs/caption-demo", encoder: str = "facebook/dinov2-small", scenes: int = 480) -> None:
    """Make synthetic sound scenes, train a small captioner on them, adapt it to a domain, and show the results.

    Args:
        out: The folder for the scenes and the runs. What is finished there is used again.
        encoder: A backbone's hub name or folder.
        scenes: How many to make, of two seconds each.
    """
    from aac_caption.demo.running import run_demo

    print(run_demo(Path(out), encoder, scenes))
