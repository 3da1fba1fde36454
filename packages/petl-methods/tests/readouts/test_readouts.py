import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.readouts import POOLINGS, fit_ridge, held_out_scores, pooled


def least_squares(features, targets, penalty):
    """Ridge with a free intercept, as an augmented least-squares problem."""
    rows, width = features.shape
    design = np.block([[features, np.ones((rows, 1))], [penalty**0.5 * np.eye(width), np.zeros((width, 1))]])
    solution = np.linalg.lstsq(design, np.vstack([targets, np.zeros((width, targets.shape[1]))]), rcond=None)[0]
    return lambda new: new @ solution[:-1] + solution[-1]


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(items=st.integers(12, 60), width=st.integers(2, 50), penalty=st.sampled_from([0.01, 1.0]))
def test_scores_are_those_of_a_least_squares_fit_that_never_saw_the_fold(items, width, penalty):
    random = np.random.default_rng(items)
    vectors = torch.from_numpy(random.normal(5, 1, (items, width)) * random.uniform(0.5, 4, width)).float()
    targets, folds = torch.from_numpy(random.random((items, 3))).float(), np.arange(items) % 4 - 1
    learns = np.arange(items) % 7 != 0
    ridge = fit_ridge(vectors.__getitem__, targets, folds, learns, penalty)

    seen = vectors[learns].double().numpy()
    features = (vectors.numpy() - seen.mean(0)) / seen.std(0) / width**0.5
    for fold in range(-1, 3):
        kept = learns & ((folds != fold) | (fold < 0))
        expected = least_squares(features[kept], targets.numpy()[kept], penalty)(features[folds == fold])
        np.testing.assert_allclose(ridge.scores[folds == fold], expected, atol=2e-3)
    torch.testing.assert_close(ridge.head(vectors[folds < 0]).detach(), ridge.scores[folds < 0])

    everything = fit_ridge(vectors.__getitem__, targets, folds + 1, np.ones(items, bool), penalty)
    quick = held_out_scores(vectors, targets, folds + 1, [7.0, penalty])[1]
    torch.testing.assert_close(quick, everything.scores, atol=2e-3, rtol=0)


def test_many_items_are_read_a_block_at_a_time():
    vectors, asked = torch.randn(5000, 4, generator=torch.Generator().manual_seed(0)), []
    ridge = fit_ridge(
        lambda rows: asked.append(len(rows)) or vectors[rows],
        vectors[:, :1] * 3 + 1,
        np.arange(5000) % 2,
        np.ones(5000, bool),
        1e-3,
    )
    assert max(asked) <= 1024
    torch.testing.assert_close(ridge.scores, vectors[:, :1] * 3 + 1, atol=1e-3, rtol=0)


def test_a_constant_feature_gets_no_say():
    vectors = torch.cat([torch.arange(8.0)[:, None], torch.full((8, 1), 3.0)], dim=1)
    head = fit_ridge(vectors.__getitem__, vectors[:, :1], np.full(8, -1), np.ones(8, bool), 1e-6).head
    assert head(torch.tensor([[2.0, 9.0]])).item() == pytest.approx(2, abs=1e-3)


def test_pooling_goes_block_by_block():
    first, second = torch.tensor([[[1.0, 0], [3, 0]]]), torch.tensor([[[5.0], [5], [8]]])
    expected = [2, 0, 1, 0, 3, 0, 6, 2**0.5, 8]
    assert pooled([first, second], list(POOLINGS))[0].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", POOLINGS)
def test_a_pooling_ignores_order_and_other_items_and_has_finite_gradients(name):
    tokens = torch.randn(3, 5, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(pooled([tokens[:1].flip(1)], [name]), pooled([tokens], [name])[:1])
    pooled([constant := torch.ones(1, 5, 4, requires_grad=True)], [name]).sum().backward()
    assert constant.grad.isfinite().all()
