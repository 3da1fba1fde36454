import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as oracle
from sonar_cls.results.class_scores import report
from sonar_cls.results.predictions import Predictions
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
    assert interval(1) == pytest.approx([0.402, 0.598], abs=0.015)  # The normal approximation for 50 of 100.


def test_a_recordings_verdict_averages_probabilities_rather_than_counting_votes():
    scores = report(predictions([[0.45, 0.55], [0.45, 0.55], [0.99, 0.01]], [0, 0, 0], [0, 0, 0]))
    assert (scores["accuracy"], scores["per_recording"]["accuracy"]) == (pytest.approx(1 / 3), 1)
    assert scores["intervals"]["accuracy"] is None
