import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle
from sonar_cls.results.class_scores import report, score
from sonar_cls.results.predictions import Predictions
from sonar_cls.results.window_precision import window_report
from torchmetrics.functional.classification import multiclass_calibration_error


def predictions(probabilities, labels, groups):
    groups = np.array(groups).astype(str)
    classes = np.array(list("abcdef")[: len(probabilities[0])])
    return Predictions(
        classes, np.array(probabilities), np.array(labels), groups, np.zeros(len(labels)), groups, groups
    )


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 6), st.integers(3, 80))
def test_scores_equal_scikit_learns_and_torchmetrics(seed, classes, items):
    random = np.random.default_rng(seed)
    probabilities, labels = random.dirichlet(np.ones(classes), items), random.integers(classes, size=items)
    ours = report(predictions(probabilities, labels, random.integers(5, size=items)))
    predicted, present = probabilities.argmax(axis=1), np.unique(labels)
    recalls = oracle.recall_score(labels, predicted, labels=present, average=None)
    assert ours["accuracy"] == pytest.approx(oracle.accuracy_score(labels, predicted))
    assert list(ours["recall"].values()) == pytest.approx(recalls)
    precisions = oracle.precision_score(labels, predicted, labels=np.unique(predicted), average=None)
    assert list(ours["precision"].values()) == pytest.approx(precisions)
    assert ours["balanced_accuracy"] == pytest.approx(recalls.mean())
    assert ours["macro_f1"] == pytest.approx(oracle.f1_score(labels, predicted, labels=present, average="macro"))
    assert ours["confusion"] == oracle.confusion_matrix(labels, predicted, labels=range(classes)).tolist()
    calibration = multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(labels), classes, n_bins=15)
    assert ours["calibration_error"] == pytest.approx(calibration.item(), abs=1e-5)


def test_more_segments_of_the_same_vessels_do_not_narrow_the_interval():
    def interval(copies):
        right = np.repeat(np.arange(100) < 50, copies)
        rows = np.where(right[:, None], [0.9, 0.1], [0.1, 0.9])
        return report(predictions(rows, np.zeros(len(rows), int), np.repeat(range(100), copies)))["intervals"][
            "accuracy"
        ]

    assert interval(20) == pytest.approx(interval(1))
    assert interval(1) == pytest.approx(stats.binomtest(50, 100).proportion_ci(), abs=0.005)


def test_a_recordings_verdict_averages_probabilities_rather_than_counting_votes():
    scores = report(predictions([[0.45, 0.55], [0.45, 0.55], [0.99, 0.01]], [0, 0, 0], [0, 0, 0]))
    assert (scores["accuracy"], scores["per_recording"]["accuracy"]) == (pytest.approx(1 / 3), 1)
    assert scores["per_recording"]["intervals"]["accuracy"] == pytest.approx([0.025, 1])


@pytest.mark.parametrize("segments", [1, 30])
def test_eight_sources_with_no_mistake_get_the_exact_interval_for_eight(segments):
    labels = np.repeat(np.arange(16) % 2, segments)
    intervals = report(predictions(np.eye(2)[labels], labels, np.repeat(range(16), segments)))["intervals"]
    for name in ("recall", "precision"):
        assert intervals[name]["a"] == pytest.approx(stats.binomtest(8, 8).proportion_ci())
    for name in ("accuracy", "balanced_accuracy", "macro_f1"):
        assert intervals[name] == pytest.approx(stats.binomtest(16, 16).proportion_ci())
    assert intervals["calibration_error"] == pytest.approx(stats.binomtest(0, 16).proportion_ci())


@pytest.mark.parametrize("vessels", [2, 5, 20])
def test_intervals_hold_the_true_accuracy_though_each_vessel_is_right_or_wrong_as_a_whole(vessels):
    random, held = np.random.default_rng(0), 0
    for _ in range(60):
        groups = np.repeat(range(vessels), random.integers(1, 30, vessels))
        said = (random.random(vessels) > 0.8).astype(int)[groups]
        low, high = score(predictions(np.eye(2)[said], 0 * said, groups))["accuracy"].interval
        held += low <= 0.8 <= high
    assert held >= 57


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_average_precision_per_window_is_scikit_learns_over_the_known_windows(kind):
    random = np.random.default_rng(0)
    logits, targets = 20.0 * random.integers(9, size=(200, 2)), random.choice([0, 1, np.nan], (200, 2))
    targets[:, 1], known = 0, ~np.isnan(targets[:, 0])
    expected = oracle.average_precision_score(targets[known, 0], logits[known, 0])
    assert window_report(kind(logits), kind(targets), "ab")["classes"] == {"a": pytest.approx(expected)}
