"""How a count was made, so that a reader can repeat it: as a list of facts, and as a paragraph for a report."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from sonar_cls.results.counts.counts import Counts
from sonar_cls.results.counts.detections import ALL
from sonar_cls.results.counts.periods import period_name
from sonar_cls.results.counts.sampling import DESIGN_VERSION
from sonar_cls.results.counts.verdicts import ACCEPTED, REJECTED, UNJUDGED, UNSURE
from sonar_cls.wording import counted, duration, some

_NOT_STATED = "The table does not say."
_MOST_NAMED = 40


def record_of(counts: Counts) -> list[tuple[str, str]]:
    d, survey = counts.judged.detections, counts.judged.detections.record
    digest = f" (SHA-256 {survey['table_digest']})" if "table_digest" in survey else ""
    reviewers = [
        f"{each['reviewer'] or 'Unnamed'}: {each['accepted']:,} accepted, {each['rejected']:,} rejected and "
        f"{each['unsure']:,} unsure."
        for each in counts.judged.reviewers
    ]
    facts = {
        "Detections": f"{len(d):,} in {survey.get('table', 'a survey')}{digest}.",
        d.tool.capitalize(): f"The run in the folder {survey['run']} ({survey['digest']})." if "run" in survey else "",
        "Thresholds": _thresholds(counts),
        "Effort": _effort(counts) and f"{_effort(counts)}.",
        "Dates": _dates(counts) and f"Recorded {_dates(counts)}.",
        "New recorders": _new_recorders(survey, d.tool),
        "Sample": (
            f"{counted(counts.sample_size, 'verdict')}, on detections drawn at random across classes, recorders and "
            f"days, with the weakest scores drawn less often (version {DESIGN_VERSION} of the sampling method)."
            if counts.sample_size
            else "None."
        ),
        "Verdicts": " ".join(reviewers) or "None.",
        "Disagreements": f"On {counted(len(rows), 'detection')}." if (rows := counts.disagreements) else "None.",
        "Presence": f"Confirmed by {counted(counts.calls_to_confirm, f'accepted {d.sound}')} in the {counts.per}.",
        f"Missed {d.sound}s": " ".join(misses_of(counts)),
        "Counted with": f"sonar-cls {version('sonar-cls')} and NumPy {np.__version__}.",
    }
    return [(name, text or _NOT_STATED) for name, text in facts.items()]


def methods_paragraph(counts: Counts) -> str:
    return " ".join(filter(None, _methods(counts)))


def _methods(counts: Counts) -> Iterator[str]:
    d, survey = counts.judged.detections, counts.judged.detections.record
    tally = np.bincount(counts.judged.status, minlength=4).tolist()
    tool = f"A {d.tool} ({survey['digest']}), run with {survey['made_by']}," if "run" in survey else f"A {d.tool}"
    audio = _effort(counts) or f"recordings from {counted(len(d.recorders), 'recorder')}"
    yield f"{tool} made {counted(len(d), 'detection')} of {_listed(d.classes) or 'any class'} in {audio}."
    yield _dates(counts) and f"The audio was recorded {_dates(counts)}."
    yield "The audio was synthetic." * bool(survey.get("is_synthetic"))
    yield _thresholds(counts)
    if not (judged := len(d) - tally[UNJUDGED]):
        yield "No detection was checked by a person, so the counts include false alarms."
    else:
        names = [each["reviewer"] for each in counts.judged.reviewers]
        who = counted(len(names), "reviewer") if all(names) else "one or more reviewers"
        yield (
            f"Of the detections, {judged:,} {'was' if judged == 1 else 'were'} judged by {who}: {tally[ACCEPTED]:,} "
            f"accepted, {tally[REJECTED]:,} rejected and {tally[UNSURE]:,} unsure."
        )
    if counts.disagreements:
        yield (
            f"Verdicts disagreed on {counted(len(counts.disagreements), 'detection')}. A reviewer's latest verdict "
            "stood, and any disagreement that remained was counted as unsure."
        )
    if counts.sample_size and judged < len(d):
        yield (
            f"Of those verdicts, {counts.sample_size:,} formed a random sample, stratified by class, recorder and day. "
            f"For each class, recorder and {counts.per}, the true {d.sound}s among the detections were estimated from "
            "a logistic regression of its own verdicts on the scores, in each band of scores, weighted by each "
            "detection's chance of being drawn. The 95% intervals were found by inverting likelihood-ratio and "
            "power-divergence tests that let every score depart from that curve, with a correction for the finite "
            "number of detections. Verdicts outside the sample were used only as known cases."
        )
    elif 0 < judged < len(d):
        yield "The verdicts were not a random sample, so only the lowest and highest counts that they allow are given."
    if tally[UNSURE] or (counts.judged.status[counts.tallies.sample.drawn] == UNJUDGED).any():
        yield (
            "A verdict that was unsure, or missing from the sample, counted as false for the lower limit, as true for "
            f"the upper limit, and as half a {d.sound} in the estimate."
        )
    yield (
        f"Presence in {'an' if counts.per == 'hour' else 'a'} {counts.per} was confirmed by at least "
        f"{counted(counts.calls_to_confirm, f'accepted {d.sound}')}."
    )
    if counts.rows["carried_over"].any():
        yield (
            f"A {d.sound} was counted in the {counts.per} in which it began, and showed presence in every {counts.per} "
            "that it covered."
        )
    yield from misses_of(counts)
    yield f"Counts were made with sonar-cls {version('sonar-cls')}."


def _listed(names: Sequence[str]) -> str:
    if 1 < len(names) <= _MOST_NAMED:
        return f"{some(names[:-1], _MOST_NAMED)} and {some(names[-1:])}"
    return some(names, _MOST_NAMED)


def _effort(counts: Counts) -> str:
    d = counts.judged.detections
    if not (searched := [each for each in d.recordings if each.hours]):
        return ""
    hours = sum(float(each.recorded.max(axis=1).sum()) for each in d.efforts.values())
    hours += sum(each.hours or 0 for each in searched if not each.clock)
    recorders = counted(len({each.recorder for each in searched}), "recorder")
    lost = [f"{duration(dead)} with no signal"] if (dead := d.record.get("dead_hours")) else []
    lost += (
        [f"{counted(bad, 'recording')} that could not be searched"]
        if (bad := len(d.recordings) - len(searched))
        else []
    )
    left_out = f", leaving out {' and '.join(lost)}" * bool(lost)
    return f"{duration(hours)} of audio ({counted(len(searched), 'recording')} from {recorders}){left_out}"


def _dates(counts: Counts) -> str:
    """Only from the effort: the first and last detections do not show when recording began and ended."""
    hours = np.concatenate([[], *(e.hours[e.recorded.any(axis=1)] for e in counts.judged.detections.efforts.values())])
    if not len(hours):
        return ""
    first, last = (period_name(int(hour), "day") for hour in (hours.min(), hours.max()))
    return f"on {first}" if first == last else f"between {first} and {last}"


def _thresholds(counts: Counts) -> str:
    d, sentences = counts.judged.detections, []
    if usual := d.record.get("thresholds"):
        each_class = _listed([f"{value:.4g} for {label}" for label, value in usual.items()])
        sentences.append(f"The threshold was {each_class}.")
    elif not np.isnan(d.score).all():
        sentences.append(f"The lowest score was {np.nanmin(d.score):.4g}.")
    if own := d.record.get("site_thresholds"):
        each_site = _listed([f"{value:.4g} for {label} at {site or 'an unnamed one'}" for site, label, value in own])
        sentences.append(f"Some recorders had their own: {each_site}.")
    if counts.threshold is not None:
        sentences.append(f"Only scores of {counts.threshold:g} or more were counted.")
    return " ".join(sentences)


def _new_recorders(survey: Mapping[str, Any], tool: str) -> str:
    if "new_recorders" not in survey:
        return ""
    names = _listed([name or "an unnamed recorder" for name in survey["new_recorders"]])
    return f"The {tool} had not learnt from {names}." if names else f"None: the {tool} had learnt from each."


def misses_of(counts: Counts) -> Iterator[str]:
    sound, tool = counts.judged.detections.sound, counts.judged.detections.tool
    below = [row for row in counts.below_threshold() if row["recorder"] == ALL and row["estimate"] is not None]
    if below:
        found = (f"{r['estimate']:,} of {r['label']} (95% interval {r['low']:,} to {r['high']:,})" for r in below)
        yield (
            f"The detections below the threshold held more true {sound}s, which are not in the counts: "
            f"{some(found, 10)}."
        )
    if counts.missed:
        calls, missed = (sum(row[name] for row in counts.missed) for name in ("calls", "missed"))
        yield (
            f"In audio that a person went through whole, the {tool} missed {missed:,} of {counted(calls, sound)}. "
            "The counts are not corrected for this."
        )
    else:
        yield f"{sound.capitalize()}s that the {tool} missed{' altogether' * bool(below)} are not counted."
