"""Corollary 2 for several sources, against the one-source formula and an exact minimisation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from adaptlam.prediction.shares import predicted_shares
from adaptlam.prediction.theory.simplex import least_bias_shares, optimal_weights

POSITIVE = st.floats(1e-3, 1e3)


@given(POSITIVE, POSITIVE, POSITIVE)
def test_one_source_gives_corollary_2(varsigma, xi, beta):
    (weight,) = optimal_weights(varsigma, np.array([[xi]]), [beta])
    assert weight == pytest.approx(beta * varsigma / (beta * varsigma + xi))


def products(*biases):
    return np.array(biases) @ np.array(biases).T / len(biases[0])


def test_opposite_biases_cancel():
    weights = optimal_weights(0.01, products([1, 2], [-3, -6]), [1, 1])
    assert weights == pytest.approx([0.75, 0.25], abs=1e-5)


def test_a_copy_does_not_count_twice():
    one, other = [1.0, 0.0], [0.0, 2.0]
    first, second = optimal_weights(1, products(one, other), [1, 1])
    copied = optimal_weights(1, products(one, one, other), [1, 1, 1])
    assert (first, second) == pytest.approx((4 / 7, 1 / 7))
    assert copied == pytest.approx([first / 2, first / 2, second], abs=1e-4)


def test_noise_that_the_sources_share_changes_nothing():
    biases = products([1, 0, 2], [0, 1, 1], [3, 3, 3])
    assert least_bias_shares(biases + 7) == pytest.approx(least_bias_shares(biases), abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_it_is_the_exact_minimum_of_one_tabular_iteration(seed):
    """Each source has its own moves, and spends a part of its rows on pairs the target lacks."""
    rng, pairs, states, visits = np.random.default_rng(seed), 12, 6, 5
    values, moves = rng.normal(size=states), rng.dirichlet(np.ones(states), (4, pairs))
    truth, backups = moves[0] @ values, moves[1:] @ values
    noise = (moves[0] @ values**2 - truth**2) / visits
    betas = np.array([1, 1.5, 3])

    def excess_error(weights):
        """The expected squared error of the weighted least-squares Q, pair by pair."""
        mass = np.append(weights[0], weights[1:] / betas)
        share = mass / mass.sum()
        return np.mean(
            (share[0] * truth + share[1:] @ backups - truth) ** 2 + share[0] ** 2 * noise
        )

    exact = minimize(
        excess_error,
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-14,
    )
    found = optimal_weights(noise.mean(), products(*(backups - truth)), betas)
    assert found == pytest.approx(exact.x[1:], abs=1e-3)


def test_rows_that_a_source_lacks_are_neither_for_nor_against_it():
    misses = np.array([[1.0] * 40, [1.0] * 20 + [np.nan] * 20])[..., None]
    shares = predicted_shares(misses, np.ones(2), np.arange(40), np.random.default_rng(0))
    assert shares == pytest.approx([0.5, 0.5], abs=1e-3)
