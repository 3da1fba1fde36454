"""Event matching against SciPy's bipartite matching, and the scores against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from sklearn.metrics import average_precision_score, precision_recall_fscore_support
from sonar_cls.cli.terminal import results_text
from sonar_cls.data.corpora.event import Event
from sonar_cls.data.corpora.manifest import Entry
from sonar_cls.results.event_scores import event_caveats, event_report
from sonar_cls.results.matching import Stretch, match
from sonar_cls.results.tables import figure

CLASSES = ("moan", "upcall")
SECONDS = 1200
quick = settings(max_examples=60, derandomize=True, deadline=None)


def stretch(events, detections, group="day", is_reviewed=True, start=0):
    entry = Entry(group, group, "", group, group, events=tuple(events), is_reviewed=is_reviewed)
    return Stretch(entry, group, start, SECONDS, detections)


def crowded(scores):
    """Whole seconds and few scores, so that overlaps, touching ends and ties are all common."""
    one = st.builds(
        lambda start, length, label, score: Event(start, start + length, label, score=score),
        *(st.integers(0, 20), st.integers(1, 6), st.sampled_from(CLASSES), scores),
    )
    return st.lists(one, max_size=12)


SCORES = st.sampled_from([0.1, 0.3, 0.5, 0.7, 0.9])
PASSAGES = st.lists(st.tuples(crowded(st.none()), crowded(SCORES)), min_size=1, max_size=3).map(
    lambda drawn: [stretch(*each, group=f"day {index}") for index, each in enumerate(drawn)]
)


def fits(detection, event):
    first, second = (set(range(each.start, each.end)) for each in (detection, event))
    return 10 * len(first & second) > 3 * len(first | second)


def counts(stretches, label, threshold):
    """Hits, false alarms and misses, matched afresh at this threshold."""
    hits = found = marked = 0
    for each in stretches:
        events = [event for event in each.entry.events if event.label == label]
        kept = [event for event in each.detections if event.label == label and event.score >= threshold]
        if events and kept:
            overlaps = csr_array([[int(fits(a, b)) for b in events] for a in kept])
            hits += int((maximum_bipartite_matching(overlaps) >= 0).sum())
        found, marked = found + len(kept), marked + len(events)
    return hits, found - hits, marked - hits


def report(stretches, threshold=0.5):
    return event_report(stretches, match(stretches, CLASSES), dict.fromkeys(CLASSES, threshold))


@quick
@given(PASSAGES, SCORES)
def test_at_any_threshold_the_hits_are_a_maximum_matching_and_give_its_scores(stretches, threshold):
    for label, scores in report(stretches, threshold)["classes"].items():
        hits, alarms, misses = counts(stretches, label, threshold)
        assert (scores["hits"], scores["false_alarms"], scores["events"]) == (hits, alarms, hits + misses)
        assert scores["false_alarms_per_hour"] == pytest.approx(alarms * 3600 / (SECONDS * len(stretches)))
        if hits + alarms and hits + misses:
            truth, said = [1] * hits + [0] * alarms + [1] * misses, [1] * (hits + alarms) + [0] * misses
            expected = precision_recall_fscore_support(truth, said, average="binary")[:3]
            assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx(expected)


@quick
@given(PASSAGES)
def test_average_precision_and_recall_at_a_rate_follow_from_matching_at_every_threshold(stretches):
    thresholds, hours = [1.0, 0.9, 0.7, 0.5, 0.3, 0.1], len(stretches) * SECONDS / 3600
    for label, scores in report(stretches)["classes"].items():
        hits, alarms, misses = np.array([counts(stretches, label, each) for each in thresholds]).T
        if not (events := misses[0]):
            assert scores["average_precision"] is None
            continue
        ranked = [np.repeat(thresholds[1:], np.diff(each)) for each in (hits, alarms)]
        truth = [1] * hits[-1] + [0] * alarms[-1]
        # scikit-learn knows only the events that were hit.
        expected = average_precision_score(truth, np.concatenate(ranked)) * hits[-1] / events if hits[-1] else 0
        assert scores["average_precision"] == pytest.approx(expected)
        for rate in (1, 5):
            allowed = alarms <= rate * hours + 1e-9
            assert scores[f"recall_at_{rate}_per_hour"] == pytest.approx(hits[allowed].max() / events)


@quick
@given(PASSAGES, st.randoms(use_true_random=False))
def test_the_order_of_events_and_detections_changes_no_score(stretches, random):
    def mixed(items):
        return random.sample(list(items), len(items))

    assert report([stretch(mixed(p.entry.events), mixed(p.detections), p.group) for p in stretches]) == report(
        stretches
    )


def outcomes(*arguments, **options):
    return [each.outcome for each in match([stretch(*arguments, **options)], CLASSES)]


def test_a_second_detection_of_one_event_is_a_false_alarm():
    found = [Event(1, 2, "moan", score=0.9), Event(2, 3, "moan", score=0.8)]
    assert outcomes([Event(1, 3, "moan")], found) == ["hit", "false alarm"]


@pytest.mark.parametrize("call_seconds", [1, 0])
def test_flagging_every_minute_hits_no_call(call_seconds):
    calls = [Event(at + 30, at + 30 + call_seconds, "moan") for at in range(0, SECONDS, 60)]
    flags = [Event(at, at + 60, "moan", score=0.9) for at in range(0, SECONDS, 60)]
    scores = report([stretch(calls, flags)])
    assert (scores["average_precision"], scores["hits"], scores["false_alarms"]) == (0, 0, 20)


@pytest.mark.parametrize(
    ("mark", "detection", "is_hit"),
    [
        ((100.1, 100.4), (100, 101), False),  # Exactly 0.3.
        ((100.1, 100.41), (100, 101), True),
        ((0, 20), (5, 6), False),
        ((2, 2), (1, 2), True),
        ((2, 2), (2.2, 2.4), True),
        ((2, 2), (2.3, 2.4), False),
        ((2, 2), (0.1, 5.1), True),
        ((2, 2), (0, 6), False),
        ((2, 2), (1.9, 1.9), True),
        ((0, 20), (5, 5), True),
        ((0, 20), (21, 21), False),
    ],
)
def test_a_hit_overlaps_by_more_than_three_tenths_or_is_brief_and_reaches_a_point(mark, detection, is_hit):
    expected = ["hit"] if is_hit else ["false alarm", "missed"]
    assert outcomes([Event(*mark, "moan")], [Event(*detection, "moan", score=0.9)]) == expected


@pytest.mark.parametrize(
    ("spans", "outcome"),
    [
        ([(30, 31)], "false alarm"),
        ([(0, 15)] * 2, "false alarm"),
        ([(0, 15), (20, 35)], "ignored"),
        ([(0, 600)], "ignored"),
    ],
)
def test_a_moment_of_unknown_time_does_not_excuse_a_long_detection(spans, outcome):
    unknown = [Event(*span, "", status="unknown") for span in spans]
    assert outcomes(unknown, [Event(0, 60, "moan", score=0.9)]) == [outcome]


def test_unknown_time_is_no_part_of_the_hours():
    unknown = [Event(*span, "", status="unknown") for span in [(0, 200), (100, 300), (900, 5000)]]
    assert report([stretch(unknown, [Event(400, 401, "moan")])])["false_alarms_per_hour"] == pytest.approx(6)


def test_a_verdict_on_one_second_says_nothing_of_a_minute_that_nobody_heard():
    verdicts = [Event(1, 2, "moan", status="absent"), Event(5, 6, "moan")]
    assert outcomes(verdicts, [Event(0, 60, "moan", score=0.9)], is_reviewed=False) == ["ignored", "missed"]


@pytest.mark.parametrize(("label", "outcome"), [("", "ignored"), ("moan", "ignored"), ("upcall", "false alarm")])
def test_unknown_time_excuses_only_the_classes_that_it_could_be(label, outcome):
    assert outcomes([Event(1, 2, label, status="unknown")], [Event(1, 2, "moan", score=0.9)]) == [outcome]


def test_an_event_of_a_class_that_is_not_sought_excuses_nothing():
    found = [Event(1, 2, "moan", score=0.9)]
    assert outcomes([Event(1, 2, "ship", status="unknown")], found) == ["false alarm"]
    # It is centred before the stretch, as a long one may be.
    assert outcomes([Event(0, 1.5, "ship")], found, start=1) == ["false alarm"]


def test_where_only_detections_were_reviewed_only_a_rejected_one_is_false():
    found = [Event(1, 2, "moan", score=0.9), Event(5, 6, "moan", score=0.8)]
    assert outcomes([Event(1, 2, "moan", status="absent")], found, is_reviewed=False) == ["false alarm", "ignored"]


def test_a_rejected_detection_is_false_though_the_time_is_marked_unknown():
    marked = [Event(1, 2, "", status="unknown"), Event(1, 2, "moan", status="absent")]
    assert outcomes(marked, [Event(1, 2, "moan", score=0.9)]) == ["false alarm"]


def test_alarms_in_audio_that_adds_no_hours_are_not_in_the_rate_per_hour():
    found = [Event(1, 2, "moan", score=0.9)]
    stretches = [stretch([], found), stretch([Event(1, 2, "moan", status="absent")], found, "other", False)]
    moan = report(stretches)["classes"]["moan"]
    assert (moan["false_alarms"], moan["false_alarms_per_hour"]) == (2, pytest.approx(3))


def test_a_detection_with_no_score_is_certain_when_matched_as_when_scored():
    found = [Event(1, 2, "moan", score=0.2), Event(1, 2, "moan")]
    moan = report([stretch([Event(1, 2, "moan")], found)])["classes"]["moan"]
    assert (moan["hits"], moan["false_alarms"]) == (1, 0)


def test_an_event_on_the_border_of_two_passages_counts_once():
    entry = stretch([Event(9, 11, "moan")], []).entry
    halves = [Stretch(entry, "day", 0, 10, []), Stretch(entry, "day", 10, 20, [])]
    assert report(halves)["events"] == 1


def test_exactly_one_false_alarm_an_hour_is_within_that_rate():
    found = [Event(5, 6, "moan", score=0.9), Event(1, 2, "moan", score=0.8)]
    marked, quiet = stretch([Event(1, 2, "moan")], []).entry, stretch([], []).entry
    stretches = [Stretch(marked, "day", 0, 360, found), *[Stretch(quiet, "day", 0, 360, [])] * 9]
    assert report(stretches)["classes"]["moan"]["recall_at_1_per_hour"] == 1


def day(name, hits=0, misses=0, alarms=0, seconds=900):
    """So many moans found, missed and made up."""
    slots = [Event(index, index + 0.5, "moan", score=0.9) for index in range(hits + misses + alarms)]
    entry = stretch(slots[: hits + misses], [], name).entry
    return Stretch(entry, name, 0, seconds, slots[:hits] + slots[hits + misses :])


def poisson(count, hours):
    return [
        stats.chi2.ppf(0.025, 2 * count) / 2 / hours if count else 0,
        stats.chi2.ppf(0.975, 2 * count + 2) / 2 / hours,
    ]


def text_of(stretches, **more):
    return results_text(
        {"task": "detect", "synthetic": False, "notes": [], "leaks": [], "split": {"description": ""}}
        | {"test": report(stretches)}
        | more
    )


def test_three_false_alarms_in_an_hour_and_a_quarter_are_half_to_seven_an_hour():
    assert "2.4 (0.5 to 7.0)" in text_of([day(f"day {index}", 2, alarms=index < 3) for index in range(5)])
    assert "2.4 (0.5 to 7.0)" in text_of([day("day", 2, alarms=3, seconds=4500)])


@pytest.mark.parametrize("days", [1, 2, 8])
def test_with_no_mistakes_every_interval_is_the_exact_one_for_the_count(days):
    intervals = report([day(f"day {index}", 8 // days) for index in range(days)])["intervals"]
    assert intervals.pop("false_alarms_per_hour") == pytest.approx(poisson(0, days / 4))
    assert list(intervals.values()) == [pytest.approx(stats.binomtest(8, 8).proportion_ci())] * 6


@quick
@given(st.lists(st.tuples(*[st.integers(0, 12)] * 3), min_size=1, max_size=7))
def test_no_interval_is_narrower_than_the_exact_one(days):
    scores, (hits, misses, alarms) = report([day(f"day {i}", *each) for i, each in enumerate(days)]), np.sum(days, 0)
    exact = {"false_alarms_per_hour": poisson(alarms, len(days) / 4)}
    for name, trials in (("recall", hits + misses), ("precision", hits + alarms)):
        exact |= {name: stats.binomtest(hits, trials).proportion_ci()} if trials else {}
    for level in (scores, scores["classes"]["moan"]):
        for name, (low, high) in exact.items():
            assert level["intervals"][name][0] <= low + 1e-9
            assert level["intervals"][name][1] >= high - 1e-9


def test_intervals_hold_the_truth_though_days_differ():
    random, held = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        hits, alarms = random.binomial(20, random.beta(3.5, 1.5, 6)), random.poisson(random.gamma(2, 3, 6))
        days = [day(f"day {index}", hits[index], 20 - hits[index], alarms[index]) for index in range(6)]
        intervals = report(days)["intervals"]
        held += [
            intervals[n][0] <= truth <= intervals[n][1] for n, truth in (("recall", 0.7), ("false_alarms_per_hour", 24))
        ]
    assert min(held) >= 54


def test_too_few_days_to_compare_are_named():
    days = [day(f"day {index}", 2) for index in range(4)]
    assert event_caveats(report(days), "day") == []
    assert "only 3 days" in event_caveats(report(days[:3]), "day")[0]
    assert "events of moan" in event_caveats(report([*days[:3], day("quiet")]), "day")[0]


def test_the_count_and_the_rate_of_false_alarms_say_why_they_differ():
    found = [Event(index, index + 1, "moan", score=0.9) for index in range(3)]
    rejected = stretch([replace(each, status="absent") for each in found], found, "other", False)
    text = text_of([day("day", 2, alarms=10, seconds=4500), rejected])
    assert "8.0 (" in text
    assert "Of the 13 false alarms, the rate an hour counts the 10 in those 1.25 h." in text


def test_the_average_precision_of_a_cut_table_is_shown_as_a_lower_bound():
    text = text_of([day("day", 2)], cut_at=0.354)
    assert "no detection below a score of 0.354" in text
    assert "average precision, at least" in text
    assert "at least" not in text_of([day("day", 2)])


def test_a_narrow_interval_is_printed_with_the_digits_that_show_its_width():
    assert figure(1, [0.9982, 1]) == "100.00 (99.82 to 100.00)"
    assert figure(0, [0, 0.0369], is_share=False) == "0.000 (0.000 to 0.037)"
    assert figure(0.875, [0.473, 0.997]) == "87.5 (47 to 100)"


def test_thinning_the_thresholds_of_many_events_leaves_the_scores_and_their_intervals(monkeypatch):
    random = np.random.default_rng(0)
    days = [day(f"day {index}", 600, 100, 50 * index) for index in range(5)]
    days = [replace(each, detections=[replace(one, score=random.random()) for one in each.detections]) for each in days]
    thinned = report(days)
    monkeypatch.setattr("sonar_cls.results.event_scores._MOST_CUTS", 10**6)
    whole = report(days)
    for name, interval in whole["intervals"].items():
        assert (thinned[name], thinned["intervals"][name]) == (whole[name], pytest.approx(interval, abs=0.002))
