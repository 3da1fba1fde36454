"""The `sonar-cls` command. Each sub-command is a public function, with its main options and what it prints."""

import gc
from collections.abc import Sequence

from audiofeat import AudioError, UnreadableFilesError, WeightsError
from petl_methods.experiment.commands import Command, run_commands

from sonar_cls.cli.audit import audit
from sonar_cls.cli.evaluate import show_scores, show_study, study_name
from sonar_cls.cli.surveys import show_hits, show_review, show_survey, show_timelines
from sonar_cls.cli.train import train

_ADVICE: dict[type[Exception], str] = {
    AudioError: "",
    UnreadableFilesError: "The option is --skip_unreadable (in a study, --set.skip_unreadable true).",
    WeightsError: "The option is --backbone (in a study, --set.backbone).",
}

COMMANDS = {
    "train": train,
    "predict": Command(
        "sonar_cls:predict",
        show_timelines,
        main=("out", "raven", "audacity", "spectrogram", "channel", "overwrite"),
        defaults={"out": "predictions.csv"},
        reads_tables=False,
    ),
    "detect": Command(
        "sonar_cls:detect",
        show_survey,
        main=("out", "threshold", "false_alarms_per_hour", "raven", "audacity", "time_pattern", "channel", "overwrite"),
        defaults={"out": "events.csv"},
        reads_tables=False,
    ),
    "search": Command(
        "sonar_cls:search", show_hits, main=("like", "out", "top", "overwrite"), defaults={"out": "hits.csv"}
    ),
    "review": Command("sonar_cls:review", show_review, main=("out", "audio", "decisions", "page", "overwrite")),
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
    "store": Command("audiofeat:manage_store", reads_tables=False),
}


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:  # The process is ours. Looking for garbage among torch's modules is a fifth of importing them.
        gc.set_threshold(100_000)
    description = "Classify and detect sounds in sonar and bioacoustic recordings, with a pretrained model."
    run_commands("sonar-cls", description, COMMANDS, argv, errors=_ADVICE)
