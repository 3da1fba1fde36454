"""The sentences that a report opens with: its result, and what that was measured on."""

import numpy as np

from sonar_cls.results.event_scores import RATE
from sonar_cls.results.tables import Metrics, scored_part
from sonar_cls.wording import counted, duration, some


def detector_opening(metrics: Metrics) -> tuple[str, list[str]]:
    """The result, and the sentences that follow it."""
    scored = metrics[scored_part(metrics)]
    calls, found, false = (scored[name] for name in ("events", "hits", "false_alarms"))
    result = f"Found {found:,} of {counted(calls, 'call')} and missed {calls - found:,}; "
    if found + false:
        were = "were" if false > 1 else "was"
        result += f"{f'{false:,}' if false else 'none'} of its {counted(found + false, 'detection')} {were} false."
    else:
        result += "it made no detection."
    audio = f"{duration(scored['hours'])} of audio" if scored["hours"] else "the detections that were judged"
    more = [f"It was scored on {audio}{_held_out(metrics)}"]
    if scored[RATE] and (interval := scored["intervals"][RATE]):
        more.append(f"On more audio like this, expect {interval[0]:,.1f} to {interval[1]:,.1f} false alarms an hour.")
    classes = {label: each for label, each in scored["classes"].items() if each["events"]}
    worst = min(classes, key=lambda label: classes[label]["recall"], default="")
    if len(classes) > 1 and (own := classes[worst])["recall"] < 1:
        more.append(f"The hardest class was {some([worst])}: it found {own['hits']:,} of {own['events']:,}.")
    return result, more


def classifier_opening(metrics: Metrics) -> tuple[str, list[str]]:
    """The result, and the sentences that follow it."""
    test, classes = metrics["test"], metrics["classes"]
    counts, whole = np.array(test["confusion"]), test["per_recording"]
    right, total = int(counts.trace()), int(counts.sum())
    result = f"Named the right class for {right:,} of {counted(total, 'segment')}, and was wrong on {total - right:,}."
    guessed, tested = int(counts.sum(axis=1).max()), np.count_nonzero(counts.sum(axis=1))
    # A model that surely finds a rare class is of use, even if guessing the common one gets more right.
    least, _ = test["intervals"]["balanced_accuracy"] or (0, 1)
    is_no_better = right <= guessed < total and least <= 1 / tested
    more = [
        f"The segments were cut from {counted(whole['recordings'], 'recording')}{_held_out(metrics)}",
        f"That is no better than always guessing the commonest class, which would get {guessed:,} right. "
        "Do not rely on this model until a test with more recordings shows that it works."
        if is_no_better
        else f"Always guessing the commonest class would get {guessed:,} right.",
    ]
    if whole["items"] == whole["recordings"] < total:
        pooled = int(np.trace(whole["confusion"]))
        more.append(f"Judging each recording as a whole, it got {pooled:,} of {whole['items']:,} right.")
    if right < total:
        np.fill_diagonal(counts, 0)
        true, said = divmod(int(counts.argmax()), len(classes))
        more.append(
            f"Its commonest mistake was to take {some([classes[true]])} for {some([classes[said]])}, "
            f"in {counted(int(counts.max()), 'segment')}."
        )
    if (unknown := metrics.get("unknown") or {}).get("test") is not None:
        more.append(
            f'The scores are for its best guess. In use, it would answer "unknown" for {unknown["test"]:.0%} of these '
            f"segments. About {unknown['expected']:.0%} is usual, and much more means that they are unlike its "
            "training audio."
        )
    return result, more


def _held_out(metrics: Metrics) -> str:
    """A split with leaks cannot promise that the audio was new to the model."""
    if not metrics["test"]:
        return ", each part by a model that had not learned from it. This is called validation."
    return " that it did not learn from" * (not metrics["leaks"]) + ". This is called the test."
