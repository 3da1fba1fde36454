"""The `sonar-cls` command. Each sub-command is a public function, with its main options and what it prints."""

import gc
from collections.abc import Sequence

from audiofeat import AudioError, UnreadableFilesError, WeightsError
from petl_methods.experiment.commands import Command, run_commands

from sonar_cls.cli.audit import audit
from sonar_cls.cli.count import count
from sonar_cls.cli.detect import detect
from sonar_cls.cli.evaluate import show_scores, show_study, study_name
from sonar_cls.cli.lines import lines
from sonar_cls.cli.review import review
from sonar_cls.cli.surveys import show_hits, show_timelines
from sonar_cls.cli.train import train
from sonar_cls.cli.workbench import open_workbench

_ADVICE: dict[type[Exception], str] = {
    AudioError: "",
    UnreadableFilesError: "The option is --skip_unreadable (in a study, --set.skip_unreadable true).",
    WeightsError: "The option is --backbone (in a study, --set.backbone).",
}


def show_store(result: object, prune: str | None) -> None:
    step = "To see what is left: sonar-cls store" if prune else "To free its disk space: sonar-cls store --prune all"
    print(f"{result}\n\n{step}")


COMMANDS = {
    "open": open_workbench,
    "train": train,
    "predict": Command(
        "sonar_cls:predict",
        show_timelines,
        main=("out", "raven", "audacity", "spectrogram", "time_pattern", "channel", "overwrite"),
        defaults={"out": "predictions.csv"},
        reads_tables=False,
    ),
    "lines": lines,
    "detect": detect,
    "search": Command(
        "sonar_cls:search", show_hits, main=("like", "out", "top", "overwrite"), defaults={"out": "hits.csv"}
    ),
    "review": review,
    "count": count,
    "export": Command(
        "sonar_cls:export",
        lambda result: print(result.as_text()),
        main=("out", "int8", "overwrite"),
        reads_tables=False,
    ),
    "evaluate": Command(
        "sonar_cls:evaluate", show_scores, main=("out", "rename", "annotations", "all_heard", "threshold", "json")
    ),
    "audit": audit,
    "study": Command(
        "sonar_cls:run_study", show_study, main=("out", "set"), defaults={"out": study_name}, flags={"overrides": "set"}
    ),
    "store": Command("audiofeat:manage_store", show_store, reads_tables=False),
}


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:  # The process is ours. Looking for garbage among torch's modules is a fifth of importing them.
        gc.set_threshold(100_000)
    description = "Classify and detect sounds in sonar and bioacoustic recordings, with a pretrained model."
    run_commands("sonar-cls", description, COMMANDS, argv, errors=_ADVICE)
