"""The `aac-caption` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Sequence

from audiofeat import AudioError, WeightsError
from petl_methods.experiment.commands import Command, run_commands

from aac_caption.cli.caption import caption
from aac_caption.cli.evaluate import evaluate, fetch, score
from aac_caption.cli.keywords import keywords
from aac_caption.cli.store import store
from aac_caption.cli.study import demo, study
from aac_caption.cli.train import adapt, train

_COMMANDS: tuple[Command, ...] = (train, adapt, caption, evaluate, study, demo, score, keywords, fetch, store)
COMMANDS = {command.__name__: command for command in _COMMANDS}
_ADVICE: dict[type[Exception], str] = {
    AudioError: "",
    WeightsError: "The option is --encoder.name (in demo, --encoder; in a study, --set.encoder.name).",
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Audio captioning: train, adapt to a domain, caption and score."
    run_commands("aac-caption", description, COMMANDS, argv, errors=_ADVICE)
