"""The `sonar-cls` command. Each sub-command imports what it needs, so that --help is quick."""

from collections.abc import Sequence

import audiofeat
from audiofeat import UnreadableFilesError, WeightsError
from petl_methods.experiment.commands import run_commands

from sonar_cls.cli.audit import audit
from sonar_cls.cli.detect import detect
from sonar_cls.cli.evaluate import evaluate
from sonar_cls.cli.export import export
from sonar_cls.cli.predict import predict
from sonar_cls.cli.review import review
from sonar_cls.cli.search import search
from sonar_cls.cli.store import store
from sonar_cls.cli.study import study
from sonar_cls.cli.train import train

_ADVICE: dict[type[Exception], str] = {
    audiofeat.AudioError: "",
    UnreadableFilesError: "The option is --skip_unreadable (in a study, --set.skip_unreadable true).",
    WeightsError: "The option is --backbone (in a study, --set.backbone). On a CPU, --patch_stride 14 is faster.",
}


COMMANDS = {
    command.__name__: command
    for command in (train, predict, detect, search, review, export, evaluate, audit, study, store)
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Classify sonar and bioacoustic recordings with a tuned pretrained model."
    run_commands("sonar-cls", description, COMMANDS, argv, errors=_ADVICE)
