"""A caption with what is known of it: its score, and whether its sound is like those of training."""

from collections.abc import Sequence
from typing import NamedTuple

from aac_caption.metrics.cider import overlap
from aac_caption.metrics.ngrams import count_ngrams
from aac_caption.model.tokenizer import clean_caption


class Caption(str):
    """A caption's text. `unfamiliar` is true for a sound unlike the training audio, whose caption is a guess."""

    unfamiliar: bool

    def __new__(cls, text: str, unfamiliar: bool = False) -> "Caption":
        caption = super().__new__(cls, text)
        caption.unfamiliar = unfamiliar
        return caption


class ScoredCaption(NamedTuple):
    """A caption with the score that ranked it: its mean log-probability per token, or its agreement with the draws."""

    caption: Caption
    score: float


def by_agreement(candidates: Sequence[ScoredCaption], draws: Sequence[str]) -> list[ScoredCaption]:
    """The candidates as they would score if the draws were the references, best first."""
    references = [clean_caption(text).split() for text in draws]
    ngrams = count_ngrams([each.caption.split() for each in candidates], [references] * len(candidates))
    scores = overlap(ngrams, by_rarity=False).tolist()
    rescored = (each._replace(score=score) for each, score in zip(candidates, scores, strict=True))
    return sorted(rescored, key=lambda each: -each.score)
