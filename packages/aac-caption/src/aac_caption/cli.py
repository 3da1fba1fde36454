"""The `aac-caption` command: the library's functions, and what the terminal adds to each."""

import json as json_format
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from audiofeat import AudioError, WeightsError
from petl_methods import InputError
from petl_methods.experiment.commands import Command, quoted, run_commands
from petl_methods.experiment.study import folder_name

from aac_caption.corpora.census import as_text
from aac_caption.corpora.domains import load_domain
from aac_caption.metrics.scoring import describe_unavailable, metric_names
from aac_caption.metrics.tools import tools_folder
from aac_caption.results.scores import evaluation_text, results_text
from aac_caption.runs import PAGE, TUNINGS, Pretrained, opened
from aac_caption.settings import AdaptSettings, TrainSettings


def _run_folder(data: str, settings: TrainSettings) -> Path:
    """By default runs/DATA-seedN."""
    return Path("runs", folder_name(f"{Path(data).resolve().stem}-seed{settings.seed}"))


def _tuning_folder(run: str, data: str, settings: AdaptSettings) -> Path:
    """By default RUN/tunings/NAME, after the domain or else the corpus; for a pretrained model runs/NAME."""
    name = load_domain(settings.domain).name if settings.domain else Path(data).resolve().stem
    base = opened(run)
    return (Path("runs") if isinstance(base, Pretrained) else base.path / TUNINGS) / folder_name(name)


def _study_folder(plan: str, data: str) -> Path:
    """By default runs/DATA-PLAN."""
    return Path("runs", folder_name(f"{Path(data).resolve().stem}-{Path(plan).stem}"))


def _show_run(metrics: dict[str, Any], out: Path) -> None:
    print(f"{results_text(metrics)}\n\nThe run is in {out}. Open {Path(out, PAGE)} to hear its captions.")
    print(f"Next, caption your recordings: aac-caption caption {quoted(out)} RECORDINGS")


def _show_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def _show_evaluation(scores: dict[str, Any], out: str | None, shuffle: bool, json: bool = False) -> None:
    step = "Next, add --out captions.csv to keep the captions, or --shuffle to see how much the model listens."
    if shuffle:
        step = "Next, compare this with the score without --shuffle. The gap is what the model gains by listening."
    elif out:
        step = f"Next, see how sure these scores are: aac-caption score {quoted(out)} --references DATA"
    print(json_format.dumps(scores, indent=2) if json else f"{evaluation_text(scores)}\n\n{step}")


def _show_scorecard(card: Any, metrics: str, per_clip: str | None, json: bool = False) -> None:
    step = f"open {per_clip}" if per_clip else "add --per_clip clips.csv"
    text = f"{card.as_text()}\n\nNext, {step} to see which clips score worst."
    print(json_format.dumps(card.as_json(), indent=2) if json else text)
    if card.unavailable and metrics.lower() not in ("all", "fast"):
        raise InputError(
            f"{len(card.unavailable)} of the {len(metric_names(metrics))} metrics asked for could not be computed."
        )


def _show_census(counts: dict[str, Any], json: bool = False) -> None:
    step = "Next, adapt a run to a domain: aac-caption adapt RUN CORPUS --domain NAME=WORD,WORD"
    print(json_format.dumps(counts, indent=2) if json else f"{as_text(counts)}\n\n{step}")


def _show_study(outcome: Any) -> None:
    result = "Some of the study's runs failed" if outcome.failures else "The study's report is ready"
    print(f"{result}. These are the scores of the methods that have finished.\n\n{outcome.summary}\n")
    print(f"Next, open {outcome.page}. Its tables are beside it as CSV and Markdown.")
    if outcome.failures:
        raise InputError(f"{len(outcome.failures):,} of the runs failed. Repeat the command to try again.")


def _show_tools(unavailable: dict[str, str], metrics: str) -> None:
    names = metric_names(metrics)
    ready = [name for name in names if name not in unavailable]
    print(f"{len(ready)} of the {len(names)} metrics can be used. Their tools are kept in {tools_folder()}.")
    print(f"ready: {', '.join(ready) or 'none'}")
    if unavailable:
        print(f"{describe_unavailable(unavailable)}\nNext, do what each line says, and repeat this command.")
        raise SystemExit(1)
    print("Next, score some captions: aac-caption score CAPTIONS.csv --references DATA")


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
        main=("out", "domain", "method", "audio", "epochs", "mix", "overwrite"),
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
    description = "Describe sounds in words: caption recordings, adapt or train a captioner, and score it."
    run_commands("aac-caption", description, COMMANDS, argv, errors=_ADVICE)
