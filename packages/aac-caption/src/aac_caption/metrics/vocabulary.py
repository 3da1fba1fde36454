"""How many different words a system uses."""

import numpy as np

from aac_caption.metrics.metric import Captions, Measurement, Metric


def vocabulary(captions: Captions) -> Measurement:
    words = [set(candidate) for candidate in captions.candidate_words]
    # No bootstrap: a resample can only lose words, so its interval would lie below the score.
    return Measurement(len(set().union(*words)), np.fromiter(map(len, words), float), resample=None)


METRICS = [Metric("vocabulary", vocabulary)]
