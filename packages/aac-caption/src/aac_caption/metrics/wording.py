"""How captions read, whatever they score: a gain in CIDEr-D can be bought with broken English."""

import re
from collections.abc import Sequence
from statistics import fmean

# No English caption ends in one of these. "by", "in", "on" and the like can: "a car passes by".
_OPEN_ENDING = re.compile(
    r"(?:^| )(?:a|an|the|and|or|but|of|with|to|is|are|as|at|while|then|into|from|its|their|being)$"
)


def is_unfinished(caption: str) -> bool:
    """Whether a cleaned English caption stops in mid-sentence, as "birds sing and a" does."""
    return not caption or bool(_OPEN_ENDING.search(caption))


def wording_of(captions: Sequence[str]) -> dict[str, float]:
    """The mean length in words, the number of distinct words, and the share of captions that are unfinished."""
    words = [caption.split() for caption in captions]
    return {
        "words_per_caption": fmean(map(len, words)),
        "vocabulary": len({word for of_caption in words for word in of_caption}),
        "unfinished": fmean(map(is_unfinished, captions)),
    }
