"""How often a metric prefers the caption of a pair that people preferred.

Usage: python agreement.py FOLDER METRICS

FOLDER has clotho_eval.json and audiocaps_eval.json, the votes published with FENSE (Zhou et al., 2022).
As there, pairs with tied votes are left out, a tied score counts as a miss, and a person's caption is taken out of
the references, which are then repeated up to four. Unlike there, the n-gram metrics see all five references for
pairs of machine captions.
"""

import json
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from aac_caption import score_captions


def without(references, caption):
    others = [text for text in references if text != caption]
    return list(islice(cycle(others), max(4, len(others))))


def pairs(clips):
    """Each pair's two captions, the references for each, and the sign of the votes for the first."""
    for clip in clips:
        for kind, pair in clip.items():
            if kind[:2] not in ("HC", "HI", "HM", "MM") or not pair or not sum(pair[-1]):
                continue
            first, second, references = *pair[:2], clip["references"]
            for_first = references if kind.startswith("MM") else without(references, first)
            for_second = without(references, second) if kind == "HC" else for_first
            yield first, second, for_first, for_second, np.sign(sum(pair[-1]))


def main(folder, metrics):
    for corpus in ("clotho", "audiocaps"):
        clips = json.loads(Path(folder, f"{corpus}_eval.json").read_bytes())
        first, second, for_first, for_second, votes = zip(*pairs(clips), strict=True)
        scores = score_captions(first + second, for_first + for_second, metrics)
        for name, values in scores.per_clip.items():
            agreement = np.mean(np.sign(np.subtract(*np.split(values, 2))) == votes)
            print(f"{corpus:10}{name:12}{agreement:6.1%} of {len(votes):,} pairs")
        for name, reason in scores.unavailable.items():
            print(f"{corpus:10}{name:12}unavailable: {reason}")


if __name__ == "__main__":
    main(*sys.argv[1:])
