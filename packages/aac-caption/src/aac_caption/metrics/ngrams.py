"""The n-gram counts of all captions at once, as flat arrays, for BLEU and CIDEr-D."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

ORDERS = 4


@dataclass(frozen=True)
class Counts:
    """A sparse matrix of captions by n-grams: three arrays of one length, sorted by caption and then n-gram."""

    caption: np.ndarray
    ngram: np.ndarray
    count: np.ndarray


@dataclass(frozen=True)
class Order:
    """The n-grams of one length.

    Attributes:
        distinct: An upper bound on the n-grams' numbers.
        in_candidates, in_references: Pairs of entries that hold the same n-gram in the same clip.
    """

    distinct: int
    candidates: Counts
    references: Counts
    in_candidates: np.ndarray
    in_references: np.ndarray


@dataclass(frozen=True)
class Ngrams:
    """All that BLEU and CIDEr-D need.

    Attributes:
        candidate_lengths: In words, (clips,).
        reference_lengths: In words, (references,), clip after clip.
        clip_of: The clip of each reference, (references,).
        orders: Unigrams first.
    """

    candidate_lengths: np.ndarray
    reference_lengths: np.ndarray
    clip_of: np.ndarray
    orders: list[Order]


def count_ngrams(candidates: list[list[str]], references: list[list[list[str]]]) -> Ngrams:
    clips = len(candidates)
    captions = [*candidates, *chain.from_iterable(references)]
    clip_of = np.repeat(np.arange(clips), [len(of_clip) for of_clip in references])
    lengths = np.fromiter(map(len, captions), np.int64)
    # Sorted, so that sums are taken in the same order, to the last bit, however the clips are ordered.
    numbers = {word: number for number, word in enumerate(sorted(set(chain.from_iterable(captions))))}
    words = np.fromiter(map(numbers.__getitem__, chain.from_iterable(captions)), np.int64)
    caption_of = np.repeat(np.arange(len(captions)), lengths)
    caption_end = np.repeat(np.cumsum(lengths), lengths)

    orders = []
    starts, ngrams = np.arange(len(words)), np.zeros_like(words)
    for offset in range(ORDERS):
        fits = starts + offset < caption_end[starts]
        starts = starts[fits]
        # Numbering them afresh at each length keeps the keys within 64 bits for any vocabulary.
        distinct, ngrams = np.unique(ngrams[fits] * len(numbers) + words[starts + offset], return_inverse=True)
        orders.append(_order(caption_of[starts], ngrams, max(len(distinct), 1), clips, clip_of))
    return Ngrams(lengths[:clips], lengths[clips:], clip_of, orders)


def _order(captions: np.ndarray, ngrams: np.ndarray, distinct: int, clips: int, clip_of: np.ndarray) -> Order:
    keys, count = np.unique(captions * distinct + ngrams, return_counts=True)
    caption, ngram = np.divmod(keys, distinct)
    end = np.searchsorted(caption, clips)
    candidates = Counts(caption[:end], ngram[:end], count[:end])
    references = Counts(caption[end:] - clips, ngram[end:], count[end:])
    wanted = clip_of[references.caption] * distinct + references.ngram
    position = np.searchsorted(keys[:end], wanted)
    shared = np.flatnonzero(np.append(keys[:end], -1)[position] == wanted)
    return Order(distinct, candidates, references, position[shared], shared)
