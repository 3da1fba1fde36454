import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from petl_methods.readouts import Familiarity, fit_familiarity


def grouped(random, groups, size=5, features=40):
    """Items that vary in six directions, and hardly at all within a group."""
    directions = np.random.default_rng(0).normal(size=(6, features))
    centres = random.normal(size=(groups, 6)) @ directions + 0.3 * random.normal(size=(groups, features))
    items = centres.repeat(size, axis=0) + 0.01 * random.normal(size=(groups * size, features))
    return torch.tensor(items).float(), np.arange(groups).repeat(size)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(4, 30), st.integers(2, 60))
def test_it_is_the_mahalanobis_distance_with_a_tenth_added_to_each_variance(seed, items, features):
    random = np.random.default_rng(seed)
    vectors, others = (random.normal(size=(count, features)) * np.linspace(1, 9, features) for count in (items, 7))
    familiarity = fit_familiarity(torch.tensor(vectors), np.arange(items) % 2)
    own, theirs = ((each - vectors.mean(axis=0)) / vectors.std(axis=0) for each in (vectors, others))
    inverse = np.linalg.inv(own.T @ own / items + 0.1 * np.eye(features))
    expected = np.sqrt(np.einsum("ij,jk,ik->i", theirs, inverse, theirs) * 0.1 / features)
    assert (familiarity(torch.tensor(others)) * familiarity.cut).numpy() == pytest.approx(expected, rel=2e-3)


def test_few_items_of_new_groups_are_refused_and_items_of_another_kind_all_are():
    random = np.random.default_rng(1)
    vectors, groups = grouped(random, 120)
    familiarity = Familiarity(**fit_familiarity(vectors, groups % 5).state_dict())
    assert 0.01 < (familiarity(grouped(random, 2000, size=1)[0]) > 1).float().mean() < 0.08
    assert (familiarity(torch.tensor(random.normal(size=(200, 40))) * vectors.std(dim=0)) > 1).all()


def test_items_that_a_network_learnt_from_do_not_set_the_cut():
    random = np.random.default_rng(2)
    vectors, groups = grouped(random, 400, size=1)
    untrained = groups < 12
    vectors[untrained] += torch.tensor(random.normal(size=(12, 40)))
    new = grouped(random, 300, size=1)[0] + torch.tensor(random.normal(size=(300, 40)))
    assert (fit_familiarity(vectors, groups % 5)(new) > 1).float().mean() > 0.9
    assert (fit_familiarity(vectors, groups % 5, untrained)(new) > 1).float().mean() < 0.3
