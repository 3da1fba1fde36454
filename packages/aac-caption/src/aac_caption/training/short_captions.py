"""Where the search may not stop as early as the training captions do, it invents an ending."""

import logging
from dataclasses import replace

import numpy as np

from aac_caption.settings import Decoding

logger = logging.getLogger(__name__)
_MANY, _MOST = 0.1, 0.5


def fitted_to(lengths: np.ndarray, decoding: Decoding) -> Decoding:
    """The default minimum gives way to a corpus that is mostly under it."""
    if decoding.min_tokens != Decoding().min_tokens or np.mean(lengths < decoding.min_tokens) <= _MOST:
        return decoding
    least = max(1, int(lengths.min()))
    logger.info("Most training captions are short, so decoding.min_tokens is %d, not %d.", least, decoding.min_tokens)
    return replace(decoding, min_tokens=least)


def short_captions_note(lengths: np.ndarray, decoding: Decoding) -> list[str]:
    if (share := np.mean(lengths < decoding.min_tokens)) < _MANY:
        return []
    return [
        f"{share:.0%} of the training captions have fewer than {decoding.min_tokens} tokens, which the search forbids, "
        f"so such captions are padded out with invented words. Give `caption` --decoding.min_tokens {lengths.min()}."
    ]
