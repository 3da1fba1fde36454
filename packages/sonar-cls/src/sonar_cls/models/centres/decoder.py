"""From a head's terms to events, in memory that does not grow with the recording. It needs no torch.

The head is linear in means of tokens. So each token has a term for each mean that it can be part of, and the score at a
moment is the sum of the means of those terms. Positions and lengths here are in tokens.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sonar_cls.models.centres.measuring import measured
from sonar_cls.models.peaks import LOWEST_SCORE
from sonar_cls.models.window_scores import PEAK, Heard, Peaks
from sonar_cls.spans import covered

POOLS, CURVES = 6, ("centre", "inside", "log_length")
# A class's terms: each curve's for each pool, and then one for its context.
TERMS = POOLS * len(CURVES) + 1
CONTEXT_REACH = 50
_COLUMNS, _POOL_OF = np.arange(TERMS), np.r_[np.arange(POOLS).repeat(len(CURVES)), POOLS + 1]
LOWEST_LOGIT = math.log(LOWEST_SCORE / (1 - LOWEST_SCORE))
# A weaker peak within this many lengths of an event's centre is part of that event.
_APART = 0.6
_SECTION, _SHORTEST_BACKGROUND, _BACKGROUND_LENGTHS = 2**15, 1024, 8
# Less signal than this gets no answer.
FEWEST_TOKENS = 3
_UNMEASURED = (math.nan,) * 3
# `height` and `context` are what the score was made of.
FOUND = np.dtype([*PEAK.descr, ("height", "f4"), ("context", "f4")])


@dataclass(frozen=True)
class Rule:
    """How one class's terms become events.

    Attributes:
        length: Its usual one, which sets the pools.
        step: From one moment that is scored to the next.
        lengths: The shortest and the longest that an event can be given.
        band: In Hz, where its sound is looked for; None for anywhere.
        biases: Of each curve, and of the context.
        weights: A logit is the height and the context times the first two, plus the third.
        by_runs: Whether an event is a run of the curve "inside", and not a peak of the curve "centre".
        is_measured: Whether its band and level are wanted. Validation has no use for them.
    """

    length: float
    step: int
    lengths: Sequence[float]
    band: Sequence[float] | None
    biases: Sequence[float]
    weights: Sequence[float]
    by_runs: bool = False
    is_measured: bool = True

    @property
    def background(self) -> int:
        """The stretch over which an event's background is measured."""
        return max(_SHORTEST_BACKGROUND, round(_BACKGROUND_LENGTHS * self.length))


def pool_edges(length: float) -> np.ndarray:
    """(POOLS + 1,) from one length before a moment to one after it. Those nearest to it are the finest."""
    quarter = max(1, round(length / 4))
    half = max(quarter + 1, round(length / 2))
    whole = max(half + 1, round(length))
    return np.array([-whole, -half, -quarter, 0, quarter, half, whole])


def running_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, dtype=float, out=sums[1:])
    return sums


def decoded(rows: Iterable[tuple[np.ndarray, np.ndarray]], rules: Sequence[Rule], step: int, rate: int) -> np.ndarray:
    """Every event, however weak, in order of time and in seconds from the first token.

    Args:
        rows: Consecutive terms (tokens, classes * TERMS), each with its spectra (tokens, BANDS).
        rules: By class.
        step: Samples from one token to the next.
        rate: Of those samples.
    """
    margin = max(math.ceil(2 * rule.lengths[1] + rule.background + 2 * rule.step) for rule in rules)
    found = bytearray()  # One growing block, since small arrays kept between large ones fragment the heap.
    for offset, own, terms, spectra in _sections(rows, margin):
        is_live = spectra[:, 0] > 0
        for label, rule in enumerate(rules):
            at = np.arange(-offset % rule.step, len(terms) + 1, rule.step)
            curves = _curves(terms[:, label * TERMS : (label + 1) * TERMS], is_live, at, rule)
            places, events = _picked(curves, at, is_live, rule)
            events = events[(own[0] <= places) & (places < own[1])]
            events["label"] = label
            if len(events) and rule.is_measured:
                measured(events, spectra, offset, rule.background, rule.band, rate)
            for name in ("start", "end"):
                events[name] = (events[name] + offset) * step / rate
            found += events.tobytes()
    return np.sort(np.frombuffer(found, FOUND), order=["start", "label"])


def logits_of(terms: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """(tokens, classes) what a peak at each token would score, before any smoothing."""
    at, is_live, logits = np.arange(len(terms)), np.ones(len(terms), bool), []
    for label, rule in enumerate(rules):
        curves = _curves(terms[:, label * TERMS : (label + 1) * TERMS], is_live, at, rule)
        logits.append(curves[:, [int(rule.by_runs), 3]] @ rule.weights[:2] + rule.weights[2])
    return np.stack(logits, axis=1)


def _sections(
    rows: Iterable[tuple[np.ndarray, np.ndarray]], margin: int
) -> Iterator[tuple[int, tuple[int, float], np.ndarray, np.ndarray]]:
    """Each has its first token's number, the part that is its own, and the rows of that and of its margins."""
    held: list[tuple[np.ndarray, ...]] = []
    size, offset, begins = max(_SECTION, 2 * margin), 0, 0
    for each in rows:
        held.append(each)
        while sum(len(terms) for terms, _ in held) >= (stop := begins + size + margin):
            terms, spectra = map(np.concatenate, zip(*held, strict=True))
            yield offset, (begins, begins + size), terms[:stop], spectra[:stop]
            dropped = begins + size - margin
            held, offset, begins = [(terms[dropped:], spectra[dropped:])], offset + dropped, margin
    if held:
        terms, spectra = map(np.concatenate, zip(*held, strict=True))
        yield offset, (begins, math.inf), terms, spectra


def _curves(terms: np.ndarray, is_live: np.ndarray, at: np.ndarray, rule: Rule) -> np.ndarray:
    """(moments, 4): the curves and the context. Only tokens with a signal count."""
    sums, counts = running_sums(terms * is_live[:, None]), running_sums(is_live)

    cuts = (at[:, None] + [*pool_edges(rule.length), -CONTEXT_REACH, CONTEXT_REACH]).clip(0, len(terms))
    starts, ends = cuts[:, _POOL_OF], cuts[:, _POOL_OF + 1]
    means = (sums[ends, _COLUMNS] - sums[starts, _COLUMNS]) / np.maximum(counts[ends] - counts[starts], 1)
    return np.c_[means[:, :-1].reshape(-1, POOLS, len(CURVES)).sum(axis=1), means[:, -1]] + rule.biases


def _picked(curves: np.ndarray, at: np.ndarray, is_live: np.ndarray, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """The events, and where each one's peak is. No threshold takes part, so raising one only ever removes events."""
    heights = curves[:, int(rule.by_runs)]
    if len(heights) and rule.length >= 5 * rule.step:
        heights = np.convolve(np.pad(heights, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    logits = rule.weights[0] * heights + rule.weights[1] * curves[:, 3] + rule.weights[2]
    is_heard = np.r_[is_live, False][at] | np.r_[False, is_live][at]
    bounded = np.r_[-np.inf, np.where(is_heard, heights, -np.inf), -np.inf]
    is_peak = (heights > bounded[:-2]) & (heights >= bounded[2:]) & (heights > 0)
    peaks = np.flatnonzero(is_peak & is_heard & (logits >= LOWEST_LOGIT))
    is_taken, events, places = np.zeros(len(at), bool), [], []
    for peak in peaks[np.argsort(-heights[peaks], kind="stable")].tolist():
        if is_taken[peak]:
            continue
        if rule.by_runs:
            first, last = _run(bounded, is_taken, peak, round(rule.lengths[1] / rule.step))
            # A ripple on the flank of a stronger event is part of that one.
            is_flank = is_taken[max(0, first - 1) : last + 2].any()
            is_taken[first : last + 1] = True
            if is_flank:
                continue
            start, end = at[first] - rule.step / 2, at[last] + rule.step / 2
        else:
            length = min(max(rule.length * math.exp(min(curves[peak, 2], 20)), rule.lengths[0]), rule.lengths[1])
            reach = int(_APART * length / rule.step)
            is_taken[max(0, peak - reach) : peak + reach + 1] = True
            start, end = at[peak] - length / 2, at[peak] + length / 2
        score = 1 / (1 + math.exp(-min(logits[peak], 30)))
        events.append((max(0, start), min(end, len(is_live)), score, 0, *_UNMEASURED, heights[peak], curves[peak, 3]))
        places.append(at[peak])
    return np.array(places), np.array(events, FOUND)


def _run(bounded: np.ndarray, is_taken: np.ndarray, peak: int, reach: int) -> tuple[int, int]:
    """The free moments around a peak that are at least half as high. `bounded` has one more at each end."""
    first = last = peak
    half = bounded[peak + 1] / 2
    while first > peak - reach and bounded[first] >= half and not is_taken[first - 1]:
        first -= 1
    while last < peak + reach and bounded[last + 2] >= half and not is_taken[last + 1]:
        last += 1
    return first, last


def peaks_of(found: np.ndarray, heard: Heard, rules: Sequence[Rule], token_seconds: float) -> Peaks:
    """What `decoded` found in a whole recording, within its length and its band, and where it has enough signal."""
    least = max(FEWEST_TOKENS, min(rule.length for rule in rules) / 2) * token_seconds
    scores = Peaks(**vars(heard), window=least, peaks=found[list(PEAK.names or ())].astype(PEAK))
    peaks = scores.peaks
    peaks["start"], peaks["end"] = peaks["start"].round(6), np.minimum(peaks["end"], heard.seconds).round(6)
    peaks["high"] = np.minimum(peaks["high"], heard.sample_rate / 2)
    is_unmeasured = ~(peaks["low"] < peaks["high"])
    peaks["low"][is_unmeasured] = peaks["high"][is_unmeasured] = np.nan
    return replace(scores, peaks=peaks[covered(scores.live, peaks["start"], peaks["end"]) > 1e-6])
