import pytest
from counted_tables import detections, row_of, verdict, written
from sonar_cls import InputError, count, read_annotations
from sonar_cls.data.annotations.reviews import standing

ROWS = detections("north", 1, 4, 4)
CALL, MONDAY, TUESDAY = ROWS[0], "2024-07-01T10:00:00.000Z", "2024-07-02T09:00:00+02:00"
FIGURES = ("confirmed", "rejected", "unsure")


def figures(counts, label="upcall"):
    return tuple(row_of(counts, label=label)[name] for name in FIGURES)


def test_verdicts_add_up_over_files_and_reviewers_and_a_copy_adds_nothing(tmp_path):
    written(tmp_path / "old.csv", [*map(verdict, ROWS[:2])])
    for name in ("ann.csv", "copy/ann.csv"):
        written(tmp_path / name, [verdict(row, reviewer="Ann", time=MONDAY) for row in ROWS[1:6]])
    counts = count(written(tmp_path / "events.csv", ROWS), tmp_path)
    assert figures(counts) == (4, 2, 0)
    assert [(row["reviewer"], row["accepted"]) for row in counts.judged.reviewers] == [("", 2), ("Ann", 3)]
    assert counts.disagreements == []


@pytest.mark.parametrize(
    ("first", "second", "stands", "is_shown"),
    [
        ({"reviewer": "Ann", "time": MONDAY}, {"reviewer": "Bo", "time": TUESDAY}, (0, 0, 1), True),
        ({"reviewer": "Ann", "time": MONDAY}, {"reviewer": "Ann", "time": TUESDAY}, (0, 1, 0), False),
        ({"reviewer": "Ann", "time": TUESDAY}, {"reviewer": "ann ", "time": MONDAY}, (1, 0, 0), False),
        ({"time": MONDAY}, {"time": TUESDAY}, (0, 1, 0), True),
        ({}, {"reviewer": "Bo", "time": TUESDAY}, (0, 0, 1), True),
        ({}, {}, (0, 0, 1), True),
    ],
)
def test_only_a_reviewer_can_overrule_their_own_verdict(tmp_path, first, second, stands, is_shown):
    written(tmp_path / "a.csv", [verdict(CALL, "accepted", **first)])
    written(tmp_path / "b.csv", [verdict(CALL, "rejected", **second)])
    counts = count(ROWS, tmp_path)
    assert figures(counts) == stands
    assert len(counts.disagreements) == any("disagree on 1 detection" in each for each in counts.warnings) == is_shown


def test_of_two_files_that_an_older_page_saved_the_later_stands_and_the_change_is_shown(tmp_path):
    written(tmp_path / "review-decisions-20240702-090000-000.csv", [verdict(CALL, "accepted")])
    written(tmp_path / "review-decisions-20240701-090000-000.csv", [verdict(CALL, "rejected")])
    counts = count(ROWS, tmp_path)
    assert figures(counts) == (1, 0, 0)
    assert counts.disagreements[0]["verdicts"] == "unnamed: rejected; unnamed: accepted"


def test_a_relabelled_call_is_false_for_its_class_and_confirms_the_other_until_that_is_taken_back():
    relabelled = verdict(CALL, label="gunshot", original_label="upcall", time=MONDAY)
    counts = count(ROWS, [relabelled])
    assert figures(counts) == (0, 1, 0)
    other = row_of(counts, "north", "2024-06-01", "gunshot")
    assert [other[name] for name in ("detections", "high", "relabelled", "presence")] == [0, 0, 1, "confirmed"]
    assert not any("Left out" in each for each in counts.warnings)
    for table in ROWS, [*ROWS, CALL | {"label": "gunshot"}]:
        undone = count(table, [relabelled, verdict(CALL, original_label="upcall", time=TUESDAY)])
        assert {row["label"] for row in undone if row["presence"] == "confirmed"} == {"upcall"}


def test_a_class_called_unknown_is_counted_like_any_other():
    rows = [*ROWS, *detections("north", 2, 1, 1, "unknown")]
    counts = count(rows, [verdict(row, original_label="unknown") for row in rows[-2:]])
    assert figures(counts, "unknown") == (1, 1, 0)


@pytest.mark.parametrize(
    ("judged", "needed", "presence"), [(2, 2, "confirmed"), (2, 3, "possible"), (0, 1, "possible")]
)
def test_presence_is_confirmed_by_enough_accepted_calls(judged, needed, presence):
    counts = count(ROWS, [*map(verdict, ROWS[:judged])], calls_to_confirm=needed)
    assert row_of(counts, "north", "2024-06-01")["presence"] == presence


def test_a_day_whose_detections_are_all_rejected_has_none():
    assert row_of(count(ROWS[4:], [*map(verdict, ROWS[4:])]), "north", "2024-06-01")["presence"] == "not detected"


def test_verdicts_follow_a_moved_folder_but_not_to_another_sites_namesake():
    for path in (
        "E:\\disk\\audio\\NORTH_20240601_000000.flac",
        "north_20240601_000000.wav",
        "/x/north_20240601_000000.wav",
    ):
        assert figures(count(ROWS, [verdict(CALL, path=path)])) == (1, 0, 0)
    elsewhere = verdict(CALL, path="/survey/south/north_20240601_000000.wav", score=0.2)
    with pytest.raises(InputError, match="No verdict matches a detection"):
        count(ROWS, [elsewhere])
    counts = count(ROWS, [elsewhere, verdict(ROWS[1])])
    assert figures(counts) == (1, 0, 0)
    assert any(each.startswith("Left out 1 verdict with no detection") for each in counts.warnings)


def test_a_verdict_on_one_of_several_overlapping_windows_is_on_that_one_alone():
    rows = [CALL | {"start": start, "end": start + 3} for start in (0, 1, 2)]
    assert count(rows, [verdict(rows[1], "accepted")]).judged.status.tolist() == [0, 1, 0]


def test_what_is_not_a_review_or_cannot_be_read_is_refused_by_name(tmp_path):
    table = written(tmp_path / "events.csv", ROWS)
    with pytest.raises(InputError, match=r"events\.csv has no column decision"):
        count(table, table)
    with pytest.raises(InputError, match="holds no decisions"):
        count(table, tmp_path)
    review = written(tmp_path / "typed.csv", [verdict(CALL, "perhaps")])
    with pytest.raises(InputError, match=r"typed\.csv, line 2: the decision is 'perhaps'"):
        count(table, tmp_path)
    with pytest.raises(InputError, match="holds verdicts"):
        count(written(review, [verdict(CALL)]))


@pytest.mark.parametrize(
    ("later", "learnt"),
    [
        (verdict(CALL, "rejected", reviewer="Ann"), {("upcall", "absent")}),
        (verdict(CALL, "accepted", reviewer="Bo"), {("upcall", "unknown"), ("gunshot", "unknown")}),
        (verdict(CALL, reviewer="Bo", label="gunshot"), {("upcall", "absent"), ("gunshot", "present")}),
    ],
)
def test_training_follows_a_change_of_mind_and_learns_nothing_from_a_disagreement(tmp_path, later, learnt):
    rows = verdict(CALL, label="gunshot", reviewer="Ann"), later
    files = (written(tmp_path / f"{n}.csv", [row | {"original_label": "upcall"}]) for n, row in enumerate(rows))
    decisions = standing([*map(read_annotations, files)])
    assert sorted((each.label, each.status) for each in decisions) == sorted(learnt)
