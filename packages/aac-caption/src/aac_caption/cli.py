"""The `aac-caption` command: the library's functions, and what the terminal adds to each."""

import json as json_format
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from audiofeat import AudioError, WeightsError
from petl_methods import InputError
from petl_methods.experiment.commands import Command, run_commands
from petl_methods.experiment.study import folder_name

from aac_caption.corpora.census import as_text
from aac_caption.corpora.domains import load_domain
from aac_caption.metrics.scoring import describe_unavailable, metric_names
from aac_caption.metrics.tools import tools_folder
from aac_caption.results.scores import results_text, scores_text
from aac_caption.runs import PAGE, TUNINGS, tuned_run
from aac_caption.settings import AdaptSettings, TrainSettings


def _run_folder(data: str, settings: TrainSettings) -> Path:
    """By default runs/DATA-seedN."""
    return Path("runs", folder_name(f"{Path(data).resolve().stem}-seed{settings.seed}"))


def _tuning_folder(run: str, data: str, settings: AdaptSettings) -> Path:
    """By default RUN/tunings/NAME, after the domain or else the corpus."""
    name = load_domain(settings.domain).name if settings.domain else Path(data).resolve().stem
    return tuned_run(run, None) / TUNINGS / folder_name(name)


def _study_folder(plan: str, data: str) -> Path:
    """By default runs/DATA-PLAN."""
    return Path("runs", folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}"))


def _show_run(metrics: dict[str, Any], out: Path) -> None:
    print(f"{results_text(metrics)}\nThe run is in {out}. Open its {PAGE} to hear the clips.")


def _show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def _show_evaluation(scores: dict[str, Any], json: bool = False) -> None:
    print(json_format.dumps(scores, indent=2) if json else "\n".join([*scores["notes"], scores_text(scores)]))


def _show_scorecard(card: Any, metrics: str, json: bool = False) -> None:
    print(json_format.dumps(card.as_json(), indent=2) if json else card.as_text())
    if card.unavailable and metrics.lower() not in ("all", "fast"):
        raise InputError(
            f"{len(card.unavailable)} of the {len(metric_names(metrics))} metrics asked for could not be computed."
        )


def _show_census(counts: dict[str, Any], json: bool = False) -> None:
    print(json_format.dumps(counts, indent=2) if json else as_text(counts))


def _show_study(outcome: Any) -> None:
    print(f"\n{outcome.summary}\n\nThe report is {outcome.page}, with its tables beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{len(outcome.failures):,} of the runs failed. Repeat the command to try again.")


def _show_tools(unavailable: dict[str, str], metrics: str) -> None:
    ready = [name for name in metric_names(metrics) if name not in unavailable]
    print(f"tools folder: {tools_folder()}\nready: {', '.join(ready) or 'none'}")
    if unavailable:
        print(describe_unavailable(unavailable))
        raise SystemExit(1)


COMMANDS = {
    "train": Command(
        "aac_caption:train",
        _show_run,
        main=("out", "preset", "audio", "encoder.name", "epochs", "domain", "mix", "overwrite"),
        defaults={"out": _run_folder},
    ),
    "adapt": Command(
        "aac_caption:adapt",
        _show_run,
        main=("out", "domain", "method", "preset", "audio", "epochs", "mix", "overwrite"),
        defaults={"out": _tuning_folder},
    ),
    "caption": Command(
        "aac_caption.workflows.captioning:caption",
        _show_lines,
        main=("out", "tuning", "window_seconds", "n_best", "page", "overwrite"),
    ),
    "evaluate": Command(
        "aac_caption.workflows.scoring:evaluate",
        _show_evaluation,
        main=("split", "audio", "tuning", "domain", "metrics", "shuffle", "out", "json"),
    ),
    "study": Command(
        "aac_caption:run_study",
        _show_study,
        main=("out", "other", "set", "adapt", "metrics", "report_only"),
        defaults={"out": _study_folder},
        flags={"overrides": "set", "adapt_overrides": "adapt"},
    ),
    "demo": Command("aac_caption.workflows.demo:demo", reads_tables=False),
    "score": Command("aac_caption.workflows.scoring:score", _show_scorecard),
    "keywords": Command("aac_caption.corpora.census:keywords", _show_census),
    "fetch": Command("aac_caption:fetch_tools", _show_tools, main=("metrics", "source", "check"), reads_tables=False),
    "store": Command("audiofeat:manage_store", reads_tables=False),
}
_ADVICE: dict[type[Exception], str] = {
    AudioError: "",
    WeightsError: "The option is --encoder.name (in demo, --encoder; in a study, --set.encoder.name).",
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Audio captioning: train, adapt to a domain, caption and score."
    run_commands("aac-caption", description, COMMANDS, argv, errors=_ADVICE)
