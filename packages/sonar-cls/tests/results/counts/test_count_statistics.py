import runpy
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from counted_tables import detections, row_of, verdict
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sonar_cls import count, sample
from sonar_cls.results.counts.best_finds import best_finds
from sonar_cls.results.counts.counts import counts_of
from sonar_cls.results.counts.detections import Detections, Recording
from sonar_cls.results.counts.intervals import highest_sum
from sonar_cls.results.counts.reading import read_detections
from sonar_cls.results.counts.verdicts import Judged, judge

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "count_coverage.py"))
ROWS = [*detections("north", 1, 300, 100), *detections("north", 2, 5, 5), *detections("south", 1, 0, 300)]


@pytest.mark.parametrize(
    "name",
    [
        "also the top 50 scores of each site",
        "one day's false alarms score highest",
        "every false alarm skipped",
    ],
)
def test_intervals_hold_the_truth_for_sites_and_for_days(name):
    means, by_site, simple = SIMULATION["measure"](SIMULATION["CASES"][name], 100, seed=3)
    assert min(means[level][0] for level in ("sites", "days", "no calls", "nearly all calls", "odd days")) >= 0.93
    assert by_site[1] == 1
    assert means["sites"][1] < 0.8 * simple["sites"] or "top 50" not in name
    assert means["days"][1] < 0.87 * simple["days"] or "top 50" not in name


@pytest.mark.parametrize(("calls", "false_on_top", "true_below"), [(180, 36, 0), (270, 36, 0), (150, 0, 36)])
def test_a_days_interval_holds_where_its_scores_mislead(calls, false_on_top, true_below):
    rng, days, place = np.random.default_rng(0), 1000, np.arange(300)
    is_true = np.tile((false_on_top <= place) & (place < calls) | (place >= 300 - true_below), days)
    means = np.select([place < false_on_top, place < calls, place < 300 - true_below], [4, 3, 0], -1)
    score, start = special.expit(rng.normal(np.tile(means, days))), np.tile(place, days).astype(float)
    recordings = [Recording(f"{day}.wav", "a", datetime(2020, 1, 1) + timedelta(day)) for day in range(days)]
    d = Detections(recordings, ["x"], np.repeat(np.arange(days), 300), start, start + 1, 0 * start.astype(int), score)
    status = SIMULATION["reviewed"](SIMULATION["Case"](days=days, verdicts=20 * days, top=0), d, is_true, rng)
    assert SIMULATION["scored"](d, status, is_true)["days"][:, 0].mean() >= 0.93


@pytest.mark.parametrize("trials", [5, 20, 100])
def test_limits_of_one_share_lie_within_the_exact_ones_and_cover_it(trials):
    seen = np.arange(trials + 1)
    high = highest_sum(seen, np.ones(len(seen)), seen / trials, np.full(len(seen), trials), len(seen))
    assert (high[:-1] <= stats.beta.ppf(0.98, seen + 1, trials - seen)[:-1]).all()
    shares = np.linspace(0.001, 0.999, 500)[:, None]
    covers = (stats.binom.pmf(seen, trials, shares) * ((1 - high[::-1] <= shares) & (shares <= high))).sum(axis=1)
    assert covers.mean() > 0.95
    assert covers.min() > 0.9


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 80), st.floats(0, 1), st.sampled_from(["hour", "day", "week", "month"]))
def test_no_figure_lies_outside_what_the_verdicts_allow(seed, size, share, per):
    rng, case = np.random.default_rng(seed), SIMULATION["Case"](((30, 50), (0, 25), (2, 5)), 3, size + 1, top=size % 4)
    d, is_true = SIMULATION["survey"](case, rng)
    status = np.where(
        rng.random(len(d)) < share**4, rng.integers(4, size=len(d)), SIMULATION["reviewed"](case, d, is_true, rng)
    )
    rows = list(counts_of(Judged(d, status.astype(np.int8), np.zeros(len(d), bool)), per))
    for row in rows:
        assert row["confirmed"] <= row["low"] <= row["high"] - row["unsure"]
        assert row["high"] <= row["detections"] - row["rejected"]
        assert row["estimate"] is None or row["low"] <= row["estimate"] <= row["high"]
        if row["confirmed"] + row["rejected"] == row["detections"]:
            assert row["low"] == row["estimate"] == row["high"] == row["confirmed"]
    assert sum(row["detections"] for row in rows if "all" not in (row["recorder"], row[per])) == len(d)


def test_a_sample_is_spread_grows_only_at_its_end_and_ignores_the_order_and_place_of_the_table():
    drawn = sample(ROWS, 60)
    assert drawn[:25] == sample(ROWS, 25)
    by_day = Counter(Path(each.path).name for each in drawn)
    assert len(by_day) == 3
    assert min(each.score for each in drawn) < 0.3 < 0.9 < max(each.score for each in drawn)
    moved = [row | {"path": row["path"].replace("/survey", "D:/old").replace(".wav", ".flac")} for row in ROWS[::-1]]
    assert [(each.start, each.score) for each in sample(moved, 60)] == [(each.start, each.score) for each in drawn]
    assert len(set(sample(ROWS, 10_000))) == len(ROWS)


def test_the_order_is_the_one_that_saved_reviews_were_drawn_in():
    rows = [{"path": "a.wav", "start": n, "end": n + 1, "label": "x", "score": n / 20} for n in range(20)]
    assert [each.start for each in sample(rows, 8)] == [10, 12, 3, 16, 18, 7, 2, 19]


@pytest.mark.parametrize("size", [12, 50, 200])
def test_wherever_the_reviewer_stops_is_a_whole_sample(size):
    counts = count(ROWS, [*map(verdict, sample(ROWS, size))])
    assert counts.sample_size == size
    assert not any("no verdict" in each for each in counts.warnings)


def test_top_scores_alone_are_known_and_say_nothing_of_the_rest():
    top = [verdict(row) for row in sorted(ROWS[:400], key=lambda row: -row["score"])[:150]]
    counts, accepted = count(ROWS[:400], top), sum(row["decision"] == "accepted" for row in top)
    assert [row_of(counts)[name] for name in ("estimate", "low", "high")] == [None, accepted, 250 + accepted]
    assert any("no estimate for upcall at north" in each for each in counts.warnings)


def test_new_days_leave_the_old_ones_as_they_were_and_get_no_interval_from_them():
    verdicts = [*map(verdict, sample(ROWS, 50))]
    before, after = count(ROWS, verdicts), count([*ROWS, *detections("north", 3, 0, 200)], verdicts)
    for name in ("south", "2024-06-01"), ("north", "2024-06-02"):
        assert row_of(after, *name) == row_of(before, *name)
    assert [row_of(after, "north", "2024-06-03")[name] for name in ("sampled", "low", "high")] == [0, 0, 200]
    assert row_of(after, "north")["low"] <= 305 <= row_of(after, "north")["high"]
    assert row_of(after, "north")["high"] - row_of(after, "north")["low"] >= 200


@pytest.mark.parametrize("decision", ["unsure", ""])
def test_an_unsure_or_skipped_card_widens_the_interval_and_loses_no_other(decision):
    verdicts = [*map(verdict, sample(ROWS[:400], 80))]
    sure = row_of(count(ROWS[:400], verdicts))
    doubted = count(
        ROWS[:400], [row | {"decision": decision} if n in (2, 9, 30) else row for n, row in enumerate(verdicts)]
    )
    row = row_of(doubted)
    assert row["low"] <= sure["low"] < sure["high"] <= row["high"]
    assert 5 < (row["high"] - row["low"]) - (sure["high"] - sure["low"]) < 30
    assert any("no verdict on 3 detections" in each for each in doubted.warnings) == (not decision)
    assert (doubted.next_sample() == ("fill the sample's gaps", 31)) == (not decision)


def test_a_detector_that_learnt_from_a_sample_is_not_judged_by_it():
    verdicts = [*map(verdict, sample(ROWS[:400], 100))]
    rejected = {row["start"] for row in verdicts if row["decision"] == "rejected"}
    cleaned = [row for row in ROWS[:400] if row["start"] not in rejected]
    retrained = [row | {"score": row["score"] ** 1.2} for row in cleaned]
    for table, cause in (cleaned, "lacks every rejected detection"), (retrained, "another table"):
        counts = count(table, verdicts)
        assert row_of(counts)["estimate"] is None
        assert row_of(counts)["low"] <= 300
        assert any(cause in each for each in counts.warnings)
    anew = row_of(count(retrained, [*verdicts, *map(verdict, sample(retrained, 100))]))
    assert 220 < anew["low"] <= 300 <= anew["high"] < 345


def test_calls_below_a_threshold_are_estimated_apart():
    counts = count(ROWS[:400], [*map(verdict, sample(ROWS[:400], 200))], threshold=0.7)
    above, (below, _) = row_of(counts), counts.below_threshold()
    missed = sum(row["score"] < 0.7 for row in ROWS[:300])
    assert above["detections"] + below["detections"] == 400
    assert below["low"] <= missed <= below["high"] < 80
    assert above["low"] <= 300 - missed <= above["high"]


def test_a_sites_threshold_gives_the_precision_that_was_asked_for():
    precisions = []
    for seed in range(20):
        rows = [*detections("north", 1, 200, 100, seed=seed), *detections("south", 1, 0, 30, seed=seed)]
        north, south = count(rows, [*map(verdict, sample(rows, 100))]).thresholds(0.9)
        precisions.append(np.mean([row["start"] % 2 == 0 for row in rows[:300] if row["score"] >= north["threshold"]]))
        assert south["threshold"] > max(row["score"] for row in rows[300:])
    assert 0.89 < np.mean(precisions) < 0.95


def test_halving_an_interval_takes_about_as_many_verdicts_as_is_said():
    rows = detections("north", 1, 1000, 1000)
    before = count(rows, [*map(verdict, sample(rows, 100))]).totals()[0]
    after = row_of(count(rows, [*map(verdict, sample(rows, 100 + before["verdicts_to_halve"]))]))
    assert (after["high"] - after["low"]) / (before["high"] - before["low"]) == pytest.approx(0.5, abs=0.1)


def test_best_finds_come_round_by_round_and_stop_once_a_period_is_confirmed():
    d = read_detections(ROWS)
    best = {path: max(row["score"] for row in ROWS if row["path"] == path) for path in {row["path"] for row in ROWS}}
    first = d.events(best_finds(judge(d, []), each=2))
    assert {each.path: each.score for each in first[:3]} == best
    judged = judge(d, first[:1])
    assert d.events(best_finds(judged)) == first[1:3]
    assert len(best_finds(judged, calls_to_confirm=2)) == 3
