"""The `aac-caption` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import json as json_format
from collections.abc import Sequence
from pathlib import Path

from audiofeat import AudioError, WeightsError
from petl_methods import InputError
from petl_methods.experiment.commands import Command, run_commands

from aac_caption.cli.model_commands import adapt, caption, demo, evaluate, study, train


def score(
    candidates: str,
    *,
    references: str,
    baseline: str | None = None,
    split: str | None = None,
    domain: str | None = None,
    external: bool = False,
    metrics: str = "all",
    allow_missing: bool = False,
    per_clip: str | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Score a system's captions against references, or against a second system.

    Args:
        candidates: A CSV with file_name and caption_predicted.
        references: A caption CSV of Clotho or AudioCaps, a plain one, or a corpus folder.
        baseline: A second system's CSV. Adds the differences from it, with a paired test.
        split: The split to score, if the references have several. By default the test split (Clotho's evaluation).
        domain: Score only this domain: animals, vehicles, a file of keywords, or a list like water=rain,river.
        external: Score the clips outside the domain instead.
        metrics: Names joined by commas, "fast" for those that need no tools, or "all" for every one that is ready.
        allow_missing: Leave out clips that have no candidate, and say how many.
        per_clip: Write each clip's scores to this CSV.
        overwrite: Replace that CSV if it exists.
        json: Print JSON.
    """
    from aac_caption import load_domain, read_corpus
    from aac_caption.metrics.scorecard import score_files
    from aac_caption.metrics.scoring import metric_names

    names = metric_names(metrics)
    if external and not domain:
        raise InputError("--external needs --domain, to say what the clips are outside of.")
    if per_clip and Path(per_clip).exists() and not overwrite:
        raise InputError(f"{per_clip} exists. Choose another name, or pass --overwrite.")
    corpus = read_corpus(references, audio=False)
    clips = wanted = corpus.split(split or (corpus.splits[0] if len(corpus.splits) == 1 else "test"))
    if not clips.clips[0].captions:
        raise InputError(f'The captions of the "{split}" clips are not published. Score another split.')
    if domain:
        wanted = load_domain(domain).part(clips, external=external)
    card = score_files(
        Path(candidates),
        Path(baseline) if baseline else None,
        clips,
        wanted,
        metrics=metrics,
        allow_missing=allow_missing,
    )
    print(json_format.dumps(card.as_json(), indent=2) if json else card.as_text())
    if per_clip:
        card.write_per_clip(Path(per_clip))
    if card.unavailable and metrics.lower() not in ("all", "fast"):
        raise InputError(f"{len(card.unavailable)} of the {len(names)} metrics asked for could not be computed.")


def keywords(
    corpus: str, *, domain: str | None = None, audio: str | None = None, top: int = 30, json: bool = False
) -> None:
    """Show a corpus's commonest keywords, and the size of each split and domain.

    Args:
        corpus: A folder of Clotho or AudioCaps, or a CSV of captions.
        domain: animals, vehicles, a file of keywords, or a list like water=rain,river. By default the first two.
        audio: The folder of the audio, if it is not beside the captions.
        top: How many keywords to show. They are counted in the training split, and within --domain if it is given.
        json: Print JSON.
    """
    from aac_caption import load_domain, read_corpus
    from aac_caption.corpora.census import as_text, census

    if top < 0:
        raise InputError(f"--top is {top}. It must be 0 or more.")
    chosen = load_domain(domain) if domain else None
    counts = census(read_corpus(corpus, audio=audio or True), chosen, top)
    print(json_format.dumps(counts, indent=2) if json else as_text(counts))


def fetch(*, metrics: str = "all", source: str | None = None, check: bool = False) -> None:
    """Fetch the tools of METEOR, SPICE and FENSE, check their hashes, and say what is ready.

    Args:
        metrics: Fetch only for these, joined by commas.
        source: Take the files from anywhere under this folder, and download nothing.
        check: Only say what is ready.
    """
    from aac_caption import fetch_tools, unavailable_metrics
    from aac_caption.metrics.scorecard import describe_unavailable
    from aac_caption.metrics.scoring import metric_names
    from aac_caption.metrics.tools import tools_folder

    unavailable = unavailable_metrics(metrics) if check else fetch_tools(metrics, source)
    ready = [name for name in metric_names(metrics) if name not in unavailable]
    print(f"tools folder: {tools_folder()}\nready: {', '.join(ready) or 'none'}")
    if unavailable:
        print(describe_unavailable(unavailable))
        raise SystemExit(1)


_COMMANDS: tuple[Command, ...] = (train, adapt, caption, evaluate, study, demo, score, keywords, fetch)
COMMANDS = {command.__name__: command for command in _COMMANDS}
_ADVICE: dict[type[Exception], str] = {
    AudioError: "",
    WeightsError: "The option is --encoder.name (in demo, --encoder; in a study, --set.encoder.name).",
}


def main(argv: Sequence[str] | None = None) -> None:
    description = "Audio captioning: train, adapt to a domain, caption and score."
    run_commands("aac-caption", description, COMMANDS, argv, errors=_ADVICE)
