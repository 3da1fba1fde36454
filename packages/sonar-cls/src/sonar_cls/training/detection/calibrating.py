"""From a fitted head's heights to probabilities, by how its peaks fared on audio that it had not learnt from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sonar_cls.data.corpora.event import Event
from sonar_cls.models.centres.blocks import Layout
from sonar_cls.models.centres.decoder import FOUND, LOWEST_LOGIT, TERMS, Rule
from sonar_cls.models.centres.head import CentreHead, Part
from sonar_cls.results.event_scores import average_precision
from sonar_cls.results.matching import Stretch, match
from sonar_cls.training.detection.fitting import EVERY_FOLD, Fit, fitted
from sonar_cls.training.detection.takes import Take, as_if_reviewed
from sonar_cls.training.detection.unjudged import with_likely_events

# Candidates are the peaks above this share of the height of a class's own events, and only so many for each event.
_LEAST_SHARE, _CANDIDATES_PER_EVENT, _FEWEST_CANDIDATES = 0.03, 20, 500
# Weak priors on the weights of the height and the context, each per deviation, and on the bias. Without them, scores
# that part a few events perfectly would be called certain.
_PRIOR_MEANS, _PRIOR_DEVIATIONS, _LEAST_WEIGHTS = np.array([2, 0.5, 0]), np.array([2, 1.5, 10]), [0.3, 0, -np.inf]
# A context that hardly varies must not be magnified until its rounding decides.
_LEAST_DEVIATIONS = (1e-6, 0.02)
# A height of 0 counts as this many false alarms, and the height of a class's own events as one hit.
_ALARMS_AT_ZERO = 20
# A class whose longest event is this many times its usual one may be found better by runs.
_VARIED = 3
# A low peak that nobody judged counts as this much of a false alarm, so that scores fall where peaks grow as common as
# noise. One that has this share of the usual hit's height may well be a call, and only verdicts speak of those.
_UNJUDGED_COUNT, _UNJUDGED_HEIGHT = 0.05, 0.5
# Where calls are dense, each head points out more of them to the next, until their number grows by less than this.
_LEAST_GROWTH, _MOST_REFITS = 1.15, 4


@dataclass(frozen=True)
class Calibrated:
    """Of some classes: the head to keep, and by take, the events that were found where they were held out."""

    classes: Sequence[str]
    head: CentreHead
    found: list[np.ndarray]


@dataclass(frozen=True)
class Judging:
    """`folds` is (takes, stretches). Those whose fold is negative are only learnt from."""

    takes: Sequence[Take]
    folds: np.ndarray
    layout: Layout

    def calibrated(self, rules: Mapping[str, Rule], penalty: float, has_context: bool) -> Calibrated:
        """Where every stretch has a fold, the head learns from them all. Otherwise it never learns from fold 0."""
        latest, learnt = self._calibrated(self.takes, rules, penalty, has_context), 0
        for _ in range(_MOST_REFITS):
            taught = with_likely_events(self.takes, latest.found, list(rules))
            if (count := sum(event.label in rules for t in taught for event in t.events())) <= _LEAST_GROWTH * learnt:
                break
            latest, learnt = self._calibrated(taught, rules, penalty, has_context), count
        return latest

    def _calibrated(
        self, taught: Sequence[Take], rules: Mapping[str, Rule], penalty: float, has_context: bool
    ) -> Calibrated:
        fits, classes = fitted(taught, self.folds, rules, penalty, has_context), list(rules)
        kept = fits.pop(EVERY_FOLD)
        kept = kept if (self.folds >= 0).all() else fits[0]
        tried = [self._tried(fits, kept, classes, by_runs=False)]
        if any(rule.lengths[1] > _VARIED * rule.length for rule in rules.values()):
            tried.append(self._tried(fits, kept, classes, by_runs=True))
        best = [
            max(each[: 1 + (rule.lengths[1] > _VARIED * rule.length)], key=lambda own: own[0])[1]
            for rule, each in zip(rules.values(), zip(*tried, strict=True), strict=True)
        ]

        def head(fit: Fit) -> CentreHead:
            own = [replace(rule, **chosen) for rule, chosen in zip(fit.rules, best, strict=True)]
            return CentreHead("", self.layout, fit.parts, own)

        return Calibrated(classes, head(kept), self._found({fold: head(fit) for fold, fit in fits.items()}))

    def _found(self, heads: Mapping[int, CentreHead]) -> list[np.ndarray]:
        found = []
        heads = {f: replace(e, rules=[replace(rule, is_measured=False) for rule in e.rules]) for f, e in heads.items()}
        for take, folds in zip(self.takes, self.folds, strict=True):
            own = [np.empty(0, FOUND)]
            for fold in np.unique(folds[folds >= 0]).tolist():
                events = heads[fold].events([take.rows], round(self.layout.step / take.token_seconds))
                centres = (events["start"] + events["end"]) / 2 / take.token_seconds
                own.append(events[folds[take.stretch_of(centres)] == fold])
            found.append(np.concatenate(own))
        return found

    def _tried(
        self, fits: Mapping[int, Fit], kept: Fit, classes: Sequence[str], *, by_runs: bool
    ) -> list[tuple[float, dict[str, object]]]:
        """By class, the average precision of that kind of decoding, and what its rule is then."""
        usual = np.maximum(kept.heights[:, int(by_runs)], 1e-3).tolist()

        def candidates(fit: Fit) -> CentreHead:
            rules = [
                replace(rule, by_runs=by_runs, weights=(1 / own, 0, LOWEST_LOGIT - _LEAST_SHARE))
                for rule, own in zip(fit.rules, usual, strict=True)
            ]
            return CentreHead("", self.layout, fit.parts, rules)

        found = self._found({fold: candidates(fit) for fold, fit in fits.items()})
        owners, events = np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(found)
        results: list[tuple[float, dict[str, object]]] = []
        for index, label in enumerate(classes):
            most = _FEWEST_CANDIDATES + _CANDIDATES_PER_EVENT * sum(t.entry.labels.count(label) for t in self.takes)
            own = np.flatnonzero(events["label"] == index)
            own = own[np.argsort(-events["height"][own], kind="stable")[:most]]
            is_hit, counts, precision = self._outcomes(label, events[own], owners[own])
            weights = _logistic(events[own[counts > 0]], is_hit[counts > 0], counts[counts > 0], usual[index])
            results.append((precision, {"weights": weights, "by_runs": by_runs}))
        return results

    def _outcomes(self, label: str, events: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Whether each is a hit, how much that counts, and their average precision."""
        by_take: list[list[Event]] = [[] for _ in self.takes]
        numbers = {}
        for number, (owner, event) in enumerate(zip(owners, events[["start", "end", "height"]].tolist(), strict=True)):
            first = self.takes[owner].entry.start
            by_take[owner].append(Event(first + event[0], first + event[1], label, score=event[2]))
            numbers[id(by_take[owner][-1])] = number
        stretches = [
            Stretch(take.entry, take.group, take.entry.start, take.end, own)
            for take, own in zip(self.takes, by_take, strict=True)
        ]
        every = judged = match(stretches, [label])
        if not all(take.entry.is_reviewed for take in self.takes):
            every = match([replace(each, entry=as_if_reviewed(each.entry)) for each in stretches], [label])
        is_hit, counts = np.zeros((2, len(events)))
        for count, matches in ((_UNJUDGED_COUNT, every), (1, judged)):
            for each in (each for each in matches if each.outcome in ("hit", "false alarm")):
                number = numbers[id(each.event)]
                is_hit[number], counts[number] = each.outcome == "hit", count
        if is_hit.any():
            is_high = events["height"] >= _UNJUDGED_HEIGHT * np.median(events["height"][is_hit > 0])
            counts[is_high & (counts < 1)] = 0
        return is_hit, counts, average_precision(every)


def _logistic(events: np.ndarray, is_hit: np.ndarray, counts: np.ndarray, usual_height: float) -> list[float]:
    """The likeliest weights of the height and the context, and the bias, by Newton's method."""
    values = np.c_[events["height"], events["context"]].astype(float)
    contexts = [float(np.mean(values[is_hit == kind, 1])) if (is_hit == kind).any() else 0.0 for kind in (0, 1)]
    values = np.r_[values, [[0, contexts[0]], [usual_height, contexts[1]]]]
    truth, counts = np.r_[is_hit, 0, 1], np.r_[counts, _ALARMS_AT_ZERO, 1]
    means, deviations = values.mean(axis=0), np.maximum(values.std(axis=0), _LEAST_DEVIATIONS)
    inputs, weights = np.c_[(values - means) / deviations, np.ones(len(values))], np.zeros(3)
    for _ in range(100):
        said = 1 / (1 + np.exp(-np.clip(inputs @ weights, -30, 30)))
        slope = inputs.T @ (counts * (said - truth)) + (weights - _PRIOR_MEANS) / _PRIOR_DEVIATIONS**2
        curvature = (inputs.T * counts * said * (1 - said)) @ inputs + np.diag(_PRIOR_DEVIATIONS**-2.0)
        # A weight that is held at its least takes no part in the step.
        free = (weights > _LEAST_WEIGHTS) | (slope < 0)
        step = np.linalg.solve(curvature[free][:, free], slope[free])
        weights[free] -= step / max(1.0, np.abs(step).max())
        weights = np.maximum(weights, _LEAST_WEIGHTS)
    slopes = weights[:2] / deviations * (values.std(axis=0) > 1e-9)
    return [*slopes.tolist(), float(weights[2] - slopes @ means)]


def merged(groups: Sequence[Calibrated], classes: Sequence[str]) -> Calibrated:
    """One head for all the classes, in that order. Each is in one of the groups."""
    parts: list[Part] = []
    rules, found = dict[str, Rule](), []
    for group in groups:
        places = np.array([classes.index(label) for label in group.classes])
        rules |= dict(zip(group.classes, group.head.rules, strict=True))
        for part in group.head.parts:
            parts.append(replace(part, columns=places[part.columns // TERMS] * TERMS + part.columns % TERMS))
        found.append([each.copy() for each in group.found])
        for each in found[-1]:
            each["label"] = places[each["label"]]
    head = replace(groups[0].head, parts=parts, rules=[rules[label] for label in classes])
    return Calibrated(classes, head, [np.sort(np.concatenate(own), order="start") for own in zip(*found, strict=True)])
