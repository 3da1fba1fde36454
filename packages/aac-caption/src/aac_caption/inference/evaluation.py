"""Captioning and scoring one split of a corpus."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from petl_methods import InputError
from petl_methods.experiment.files import RunFolder
from petl_methods.experiment.training import Placement

from aac_caption.corpora import read_corpus
from aac_caption.corpora.domains import load_domain
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import audio_notes, caption_examples, domain_token, embedded, unheard, with_files
from aac_caption.results.scores import scores_by_part
from aac_caption.runs import audio_folder_of, is_corpus_of, training_digests


class Evaluation(NamedTuple):
    """The arguments of `Captioner.evaluate`."""

    data: str | Path
    split: str
    audio: str | None
    domain: str | None
    metrics: str
    shuffle: bool


def evaluated(
    run: RunFolder, model: CaptionModel, token: str | None, asked: Evaluation, placement: Placement, progress: bool
) -> tuple[dict[str, str], dict[str, Any]]:
    data, chosen = asked.data, load_domain(asked.domain) if asked.domain else None
    audio = asked.audio or audio_folder_of(run, data)
    corpus = read_corpus(data, audio=False if model.encoder.folder else audio or True).split(asked.split)
    clips, notes = with_files(corpus, model.encoder)
    if chosen:
        chosen.inside(clips)
    marked = chosen if chosen and chosen.name.lower() in model.tokens else None
    own = corpus.name.lower() if corpus.name.lower() in model.tokens else None
    examples = embedded(
        clips,
        model.encoder,
        lambda clip: token or domain_token(marked, clip) or own,
        progress=progress,
        device=placement.device,
    )
    model.check_encoder(examples[0].store.width, examples[0].store.identity)
    heard, is_own = training_digests(run), is_corpus_of(run, data)
    if is_own and corpus.splits == ("train",):
        notes.append("This is the run's own training split, so these scores say nothing of new audio.")
    elif heard is None and not is_own:
        notes.append("This model has no record of its training clips, so any that are among these were scored too.")
    else:
        examples, left_out = unheard(examples, heard or set())
        notes += left_out
    if not examples:
        raise InputError(f"the run trained on all {len(clips):,} of these clips. Give clips that it has not heard.")
    notes += audio_notes(examples)
    if asked.shuffle:
        order = np.random.default_rng(0).permutation([each.row for each in examples])
        # Each clip takes the next one's in a random ring, so none keeps its own.
        others = dict(zip(order, np.roll(order, 1), strict=True))
        examples = [replace(each, row=int(others[each.row])) for each in examples]
        notes.append("Shuffled: each clip was captioned from another's embeddings, as a control.")
    captions, scored = caption_examples(model, examples, placement), [each.clip for each in examples]
    scores: dict[str, Any] = scores_by_part(captions, scored, chosen, asked.metrics)
    return {clip.name: text for clip, text in zip(scored, captions, strict=True)}, scores | {"notes": notes}
