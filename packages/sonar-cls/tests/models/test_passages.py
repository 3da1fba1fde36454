from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sonar_cls import Timeline
from sonar_cls.models.passages import passages_of

# A capital is sure, a small letter leans, "n" is the class of background, "." is unknown and "_" has no signal.
SHARES = {"A": [0.99, 0.01, 0], "a": [0.7, 0.3, 0], "B": [0.01, 0.99, 0], "b": [0.3, 0.7, 0], "n": [0, 0, 1]}
SHARES |= {".": [1, 0, 0], "_": [np.nan] * 3}


def passages(text, levels=None, hop=5, known=0.5, unknown=2.0):
    starts, unfamiliarity = (
        hop * np.arange(len(text), dtype=float),
        np.array([unknown if each == "." else known for each in text]),
    )
    levels = np.zeros(len(text)) if levels is None else np.asarray(levels, float)
    shares = np.array([SHARES[each] for each in text])
    timeline = Timeline(Path("a.wav"), ("a", "b", "noise"), starts, starts + 5, shares, unfamiliarity, levels)
    return list(passages_of(timeline, np.array([False, False, True])))


def spans(*arguments, **options):
    return [(each.first, each.last, "ab"[each.label]) for each in passages(*arguments, **options)]


def hump(length, middle, width, height=15):
    return 10 * np.log10(1 + 10 ** (height / 10) / (1 + ((np.arange(length) - middle) / width) ** 4))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A", [(0, 0, "a")]),
        ("....A....", []),
        ("nnnn_...", []),
        ("..AAA.AABA_AA..", [(2, 12, "a")]),
        ("..AAAAA...AAAAA..", [(2, 14, "a")]),
        ("AAAnnnnnnAAA", [(0, 2, "a"), (9, 11, "a")]),
        ("AAAABBBB", [(0, 3, "a"), (4, 7, "b")]),
        ("aaaaaaabbbbbbbbbaaaaaaa", [(0, 22, "a")]),
    ],
)
def test_strays_neither_split_a_passage_nor_make_one(text, expected):
    assert spans(text) == expected


def test_one_stray_second_is_no_passage_however_much_the_segments_overlap():
    assert spans("." * 20 + "A" * 5 + "." * 20, hop=1) == []


@pytest.mark.parametrize(("middle", "label"), [("." * 20, 0), ("B" * 20, 1)])
def test_a_vessel_that_sounds_different_when_near_is_still_one(middle, label):
    (passage,) = passages("." * 30 + "A" * 15 + middle + "A" * 15 + "." * 30, hump(110, 55, 15))
    assert (passage.first, passage.last, passage.label) == (30, 79, label)
    assert abs(passage.closest - 55) <= 1


def test_a_loud_sound_between_two_vessels_does_not_join_them():
    assert len(spans("...AAAA......AAAA...", [0] * 3 + [10] * 4 + [20] * 6 + [10] * 4 + [0] * 3)) == 2


def test_a_lull_parts_two_vessels_of_a_class_and_a_bang_neither_parts_one_nor_is_its_approach():
    assert [each.closest for each in passages("A" * 100, np.maximum(hump(100, 25, 8), hump(100, 75, 8)))] == [25, 75]
    (passage,) = passages("A" * 100, hump(100, 60, 20) + 25 * np.isin(np.arange(100), [20, 21]))
    assert abs(passage.closest - 60) <= 1


def test_a_faint_vessel_beside_a_loud_one_is_its_own_and_a_slight_dip_at_the_closest_approach_is_none():
    assert len(spans("A" * 200, np.maximum(hump(200, 60, 10, 20), hump(200, 170, 10, 3.5)))) == 2
    assert len(spans("A" * 200, hump(200, 100, 60) - 4.5 * (abs(np.arange(200) - 100) < 15))) == 1


def test_the_class_is_the_one_heard_when_the_vessel_is_near():
    assert spans("B" * 40 + "A" * 20 + "B" * 40, hump(100, 50, 8)) == [(0, 99, "a")]


def test_background_that_is_barely_known_for_a_while_is_no_passage_unless_it_is_louder():
    text, barely = "." * 20 + "AAAA" + "." * 20, {"known": 0.95, "unknown": 1.05}
    assert spans(text, **barely) == []
    assert spans(text, hump(44, 22, 2), **barely) == spans(text) == [(20, 23, "a")]
    assert spans(".." + "A" * 20, **barely) == [(2, 21, "a")]


def test_scores_that_were_kept_without_levels_give_no_closest_approach():
    assert [each.closest for each in passages("AAA", [np.nan] * 3)] == [None]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(list(SHARES)), st.integers(1, 9), st.integers(-60, 0)), min_size=1, max_size=12)
)
def test_passages_are_in_order_and_apart_and_begin_and_end_on_a_vessel(runs):
    text = "".join(letter * count for letter, count, _ in runs)
    found = passages(text, np.repeat([run[2] for run in runs], [run[1] for run in runs]))
    assert all(each.first <= each.closest <= each.last for each in found)
    assert all(text[each.first] in "AaBb" and text[each.last] in "AaBb" for each in found)
    assert all(earlier.last < later.first for earlier, later in pairwise(found))
