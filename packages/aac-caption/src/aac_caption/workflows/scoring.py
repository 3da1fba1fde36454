"""Scoring a run on a corpus, or any system's file of captions."""

import logging
from pathlib import Path
from typing import Any

from petl_methods import InputError
from petl_methods.experiment.files import claim
from petl_methods.experiment.hardware import Hardware

from aac_caption.corpora import read_corpus, tables_of
from aac_caption.corpora.candidates import read_candidates
from aac_caption.corpora.domains import load_domain
from aac_caption.corpora.names import some
from aac_caption.metrics.scorecard import Scorecard, scored_system
from aac_caption.metrics.scoring import metric_names
from aac_caption.results.scores import write_captions
from aac_caption.runs import opened
from aac_caption.settings import check_decoding

logger = logging.getLogger(__name__)


def evaluate(
    run: str,
    data: str,
    *,
    split: str = "test",
    audio: str | None = None,
    domain: str | None = None,
    metrics: str = "fast",
    shuffle: bool = False,
    out: str | None = None,
    tuning: str | None = None,
    token: str | None = None,
    encoder: str | None = None,
    decoding: dict[str, Any] | None = None,
    overwrite: bool = False,
    hardware: Hardware | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Caption one split of a corpus with a run, and score the clips that it has not trained on.

    Args:
        run: The folder of a finished run, a Whisper captioner's hub name or folder, or "pretrained" for the default.
        data: A folder of Clotho or AudioCaps, or a CSV with file_name and caption.
        split: train, validation or test (Clotho's evaluation).
        audio: The folder of the audio, if it is neither beside the captions nor where the run had it.
        domain: Also score inside and outside this domain.
        metrics: Names joined by commas, "fast" for those that need no tools, or "all".
        shuffle: Give each clip another clip's embeddings: a control that shows how much the model listens.
        out: Write the captions to this DCASE CSV.
        tuning: A domain's tuning: its name in RUN/tunings, or its folder.
        token: For a run with control tokens: the one for every clip. By default each clip's corpus or domain.
        encoder: Where the run's encoder, or its folder of precomputed embeddings, is now.
        decoding: Changes to the run's beam search, such as its beams or draws.
        overwrite: Replace that CSV if it exists.
    """
    folder = opened(run, tuning)
    metric_names(metrics)
    check_decoding(decoding or {})
    with claim(out, overwrite=overwrite, inputs=[*tables_of(data), *folder.files(), *opened(run).files(), domain]):
        from aac_caption.inference.captioner import Captioner

        captioner = Captioner(run, tuning=tuning, token=token, encoder=encoder, decoding=decoding, hardware=hardware)
        captions, scores = captioner.evaluate(
            data, split=split, audio=audio, domain=domain, metrics=metrics, shuffle=shuffle, progress=progress
        )
        if out:
            write_captions(Path(out), captions, captions.values())
    return scores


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
) -> Scorecard:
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
    """
    metric_names(metrics)
    if external and not domain:
        raise InputError("`external` needs `domain`, to say what the clips are outside of.")
    corpus = read_corpus(references, audio=False)
    clips = wanted = corpus.split(split or (corpus.splits[0] if len(corpus.splits) == 1 else "test"))
    if not clips.clips[0].captions:
        raise InputError(f'The captions of the "{split}" clips are not published. Score another split.')
    if domain:
        wanted = load_domain(domain).part(clips, external=external)
    inputs = [candidates, baseline, domain, *tables_of(references)]
    with claim(per_clip, overwrite=overwrite, inputs=inputs, setting="per_clip"):
        required = wanted.where(lambda clip: not allow_missing)
        files = [read_candidates(path, clips, required) for path in (candidates, baseline) if path]
        scored = wanted.where(lambda clip: all(clip.name in captions for captions in files))
        if not scored:
            raise InputError(f"None of the {len(wanted):,} clips has a caption in every file. Check the references.")
        if left_out := [clip.name for clip in wanted if not all(clip.name in captions for captions in files)]:
            logger.warning("Left out for want of a caption: %s.", some(left_out))
        systems = [scored_system([captions[clip.name] for clip in scored], scored, metrics) for captions in files]
        card = Scorecard(scored, left_out, systems[0], systems[1] if baseline else None)
        if per_clip:
            card.write_per_clip(Path(per_clip))
    return card
