import numpy as np
import pytest
from aac_caption import score_captions, unavailable_metrics
from aac_caption.metrics import METRICS
from aac_caption.metrics.scoring import FAST_METRICS
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.errors import InputError
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

CANDIDATES = ["a dog barks at a car", "rain falls on a roof", "a man speaks softly"]
REFERENCES = [
    ["a dog barks at a passing car", "a dog is barking"],
    ["heavy rain falls on a roof"],
    ["a man speaks and a door shuts", "someone talks softly", "a voice"],
]


def sentences(min_size):
    return st.lists(st.sampled_from(["a", "dog", "barks", "rain", "falls"]), min_size=min_size, max_size=9).map(
        " ".join
    )


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(sentences(0), st.lists(sentences(1), min_size=1, max_size=4)), min_size=2, max_size=6))
def test_the_java_free_metrics_equal_pycocoevalcaps(clips):
    candidates, references = zip(*clips, strict=True)
    theirs = dict(enumerate(references)), {index: [text] for index, text in enumerate(candidates)}
    bleus = zip(*Bleu(4).compute_score(*theirs, verbose=0), strict=True)
    expected = {f"bleu_{order}": scores for order, scores in enumerate(bleus, 1)}
    expected |= {"rouge_l": Rouge().compute_score(*theirs), "cider_d": Cider().compute_score(*theirs)}
    scores = score_captions(candidates, references, list(expected))
    for name, (corpus, per_clip) in expected.items():
        assert scores.corpus[name] == pytest.approx(corpus, abs=1e-12)
        np.testing.assert_allclose(scores.per_clip[name], per_clip, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("name", ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "rouge_l", "cider_d"])
def test_the_published_scores_are_reproduced(name, golden):
    scores = score_captions(golden.candidates, golden.references, name)
    assert scores.corpus[name] == pytest.approx(golden.corpus[name], abs=1e-9)
    np.testing.assert_allclose(scores.per_clip[name], golden.per_clip[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_gives_a_score_or_a_fix_and_never_both(name):
    scores = score_captions(CANDIDATES, REFERENCES, name)
    assert scores.unavailable == unavailable_metrics(name)
    if name in FAST_METRICS:
        assert scores.corpus[name] > 0
        assert (scores.per_clip[name].shape, scores.unavailable) == ((3,), {})
    else:
        assert "aac-caption fetch" in scores.unavailable[name]
        assert scores.corpus == scores.per_clip == {}


@pytest.mark.parametrize("name", FAST_METRICS)
@pytest.mark.parametrize("separator", ["\r", "\n", "\r\n", "\u2028", "\x0c"])
def test_a_line_break_in_a_caption_moves_no_score(name, separator):
    candidates = [CANDIDATES[0].replace(" ", separator), *CANDIDATES[1:]]
    references = [[text.replace(" ", separator) for text in REFERENCES[0]], *REFERENCES[1:]]
    expected = score_captions(CANDIDATES, REFERENCES, name).per_clip[name]
    assert score_captions(candidates, references, name).per_clip[name].tolist() == expected.tolist()


def test_cider_d_on_one_clip_is_a_message_and_the_others_survive():
    scores = score_captions(CANDIDATES[:1], REFERENCES[:1], "CIDEr-D, bleu_1")
    assert scores.corpus == {"bleu_1": pytest.approx(np.exp(1 - 7 / 6))}
    assert "one clip" in scores.unavailable["cider_d"]


def test_vocabulary_counts_distinct_words_after_tokenizing():
    scores = score_captions(["A dog, a Dog.", "a cat"], [["x"], ["y"]], "vocabulary")
    assert (scores.corpus["vocabulary"], scores.per_clip["vocabulary"].tolist()) == (3, [2, 2])


def test_a_resample_scores_as_the_clips_that_it_draws():
    drawn = [0, 0, 2]
    expected = score_captions([CANDIDATES[i] for i in drawn], [REFERENCES[i] for i in drawn], "bleu,rouge_l").corpus
    resampled = score_captions(CANDIDATES, REFERENCES, "bleu,rouge_l,vocabulary").resampled(np.array([[2, 0, 1]]))
    assert {name: samples.item() for name, samples in resampled.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "0 candidates"),
        ((["a", "b"], [["a"]]), "2 candidates for 1 clips"),
        ((["a"], ["a dog"]), "list of references"),
        ((["a"], [[]]), "no references"),
        ((["a"], [["dog", "..."]]), "without words"),
        (([None], [["a"]]), "must be text"),
        ((["a" * 2001], [["a"]]), "at most 2,000"),
        ((["a"], [["a"]], "cider"), '"cider" is no metric.*cider_d'),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        score_captions(*arguments)
