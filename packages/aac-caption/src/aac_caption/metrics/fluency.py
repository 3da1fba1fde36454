"""FENSE (Zhou et al., 2022) and SPIDEr-FL: a score cut to a tenth where a detector finds the caption disfluent."""

from functools import partial

import numpy as np

from aac_caption.metrics.downloads import from_hub, from_url
from aac_caption.metrics.metric import Captions, Measurement, Metric
from aac_caption.metrics.tools import Bundle, pinned

_CHECKPOINT_URL = "https://github.com/blmoistawinde/fense/releases/download/V0.1/echecker_clotho_audiocaps_base.ckpt"
_BERT_FILES = pinned("bert-base-uncased")

DETECTOR = Bundle("fluency", pinned("fluency"), partial(from_url, _CHECKPOINT_URL))
# The checkpoint has the weights, but only names its architecture and vocabulary.
BERT = Bundle(
    "bert-base-uncased",
    _BERT_FILES,
    partial(from_hub, "google-bert/bert-base-uncased", list(_BERT_FILES), "86b5e0934494bd15c9632b12f734a8a67f723594"),
)

_THRESHOLD = 0.9
_KEPT = 0.1


def fluency_errors(captions: Captions) -> Measurement:
    from aac_caption.metrics.bert import error_probabilities

    return Measurement.mean(error_probabilities(DETECTOR.files[0], BERT.folder, captions.candidates) > _THRESHOLD)


def penalised(captions: Captions, score: Measurement, errors: Measurement) -> Measurement:
    return Measurement.mean(score.per_clip * np.where(errors.per_clip, _KEPT, 1))


METRICS = [
    Metric("fluency_errors", fluency_errors, tools=(DETECTOR, BERT)),
    Metric("fense", penalised, parts=("sbert_sim", "fluency_errors")),
    Metric("spider_fl", penalised, parts=("spider", "fluency_errors")),
]
