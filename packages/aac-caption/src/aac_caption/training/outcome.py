"""What is found out about a model once it has trained: its wording, what it forgot, and which sounds it knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from petl_methods.experiment.training import History, Placement
from petl_methods.readouts import MOST_ITEMS

from aac_caption.metrics.scoring import score_captions
from aac_caption.metrics.wording import wording_of
from aac_caption.model.caption_model import CaptionModel
from aac_caption.model.examples import Example, caption_examples
from aac_caption.model.tokenizer import clean_caption
from aac_caption.model.unfamiliar import familiarity_of
from aac_caption.training.parts import drawn
from aac_caption.training.task import Captioning

_EXAMPLES = 4


def cider_d(captions: Sequence[str], examples: Sequence[Example]) -> float:
    return score_captions(captions, [each.clip.captions for each in examples], "cider_d").corpus["cider_d"]


def all_right(captions: Sequence[str], examples: Sequence[Example]) -> bool:
    pairs = zip(captions, examples, strict=True)
    return all(caption in map(clean_caption, each.clip.captions) for caption, each in pairs)


def validation_results(trained: History, examples: Sequence[Example], captions: Sequence[str]) -> dict[str, Any]:
    spaced = range(0, len(examples), max(1, len(examples) // _EXAMPLES))[:_EXAMPLES]
    return {
        "steps": int(trained.curves[-1]["step"]),
        "validation": {"loss": trained.curves[trained.best]["validation_loss"], "cider_d": cider_d(captions, examples)},
        "wording": wording_of(captions),
        "examples": [
            {"clip": examples[i].clip.name, "caption": captions[i], "reference": examples[i].clip.captions[0]}
            for i in spaced
        ],
    }


def forgetting(task: Captioning, before: CaptionModel, placement: Placement) -> dict[str, Any]:
    """CIDEr-D on the first run's validation clips, before adapting and after. Empty without such clips."""
    if len(examples := task.known.validation) < 2:
        return {}
    models = {"before": before, "after": task.captioner}
    scores = {when: cider_d(caption_examples(model, examples, placement), examples) for when, model in models.items()}
    return {"first_corpus": {"clips": len(examples), "replayed": len(task.known.train)} | scores}


def with_familiarity(task: Captioning, placement: Placement) -> CaptionModel:
    """Validation clips take part, since training clips that name no group may be near copies of each other."""
    model, seed = task.captioner, task.settings.seed
    held_out = drawn(task.parts.validation, MOST_ITEMS // 4, seed)
    trained = task.known.train + drawn(task.parts.train, MOST_ITEMS - len(held_out) - len(task.known.train), seed)
    examples = trained + held_out
    with placement.evaluating(model.network):
        vectors = [model.network.summary(each.inputs(), len(each.embeddings())) for each in examples]
    untrained = np.arange(len(examples)) >= len(trained)
    return replace(model, familiarity=familiarity_of(vectors, [each.clip.source for each in examples], untrained))
