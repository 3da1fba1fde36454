"""METEOR 1.5 (Denkowski and Lavie, 2014). Its jar aligns the words and counts the matches."""

import numpy as np

from aac_caption.metrics.downloads import from_pycocoevalcap
from aac_caption.metrics.java import JAVA
from aac_caption.metrics.metric import Captions, Measurement, Metric, MetricUnavailableError
from aac_caption.metrics.tools import Bundle, pinned

JAR = Bundle("meteor", pinned("meteor"), from_pycocoevalcap)

# The jar's English parameters. Its formula is here so that a bootstrap can pool the counts without Java.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase

# The columns that the jar prints. All but the chunks come in pairs: candidate, reference.
_WORDS, _FUNCTION_WORDS, _MATCHES_BY_STAGE, _CHUNKS, _MATCHED = np.s_[0:2], np.s_[2:4], np.s_[4:20], 20, np.s_[21:23]
_COLUMNS = 23


def meteor(captions: Captions) -> Measurement:
    # Tokens hold no line break and no run of "|", so no caption can break out of its field.
    requests = "".join(
        " ||| ".join(["SCORE", *map(" ".join, references), " ".join(candidate)]) + "\n"
        for candidate, references in zip(captions.candidate_words, captions.reference_words, strict=True)
    )
    arguments = ["-Xmx2G", "-jar", "meteor-1.5.jar", "-", "-", "-stdio", "-l", "en", "-norm", "-a", "paraphrase-en.gz"]
    answers = [line.split() for line in JAVA.run("METEOR", arguments, folder=JAR.folder, stdin=requests).splitlines()]
    if [len(answer) for answer in answers] != [_COLUMNS] * len(captions.candidates):
        raise MetricUnavailableError("METEOR did not answer once for each clip. Check its files: `aac-caption fetch`.")
    counts = np.array(answers, dtype=np.float64)
    whole_match = (counts[:, _MATCHED] == counts[:, _WORDS]).all(axis=1) & (counts[:, _CHUNKS] == 1)
    counts[whole_match, _CHUNKS] = 0
    return Measurement.pooled(counts, _from_counts)


def _from_counts(counts: np.ndarray) -> np.ndarray:
    kind_weights = np.array([_DELTA, 1 - _DELTA])  # content words, function words
    matches = np.einsum("nskw,s,k->nw", counts[:, _MATCHES_BY_STAGE].reshape(-1, 4, 2, 2), _STAGE_WEIGHTS, kind_weights)
    lengths = _DELTA * (counts[:, _WORDS] - counts[:, _FUNCTION_WORDS]) + (1 - _DELTA) * counts[:, _FUNCTION_WORDS]
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = (matches / lengths).T
        f_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = counts[:, _CHUNKS] / counts[:, _MATCHED].mean(axis=1)
    return np.nan_to_num(f_mean * (1 - _GAMMA * fragmentation**_BETA))


METRICS = [Metric("meteor", meteor, tools=(JAVA, JAR))]
