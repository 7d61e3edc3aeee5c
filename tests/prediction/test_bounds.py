import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptlam.prediction.theory.bounds import Ratios, optimal_lambda
from adaptlam.training.tabular import source_share
from tests.mdps import GAMMA, MDP
from tests.prediction import theorems
from tests.prediction.theorems import Iteration

sizes, weights, seeds = st.floats(0.01, 100), st.floats(0.001, 1), st.integers(0, 10**6)


class World:
    """Two small domains, a Q^k, and a target sample of pairs."""

    def __init__(self, seed, covered):
        self.rng = rng = np.random.default_rng(seed)
        self.target = MDP.random(rng, 4, 2)
        self.source = self.target.shifted(rng, rng.uniform())
        self.density, self.source_density = rng.dirichlet(np.full(8, 3), 2).reshape(2, 4, 2)
        drawn = rng.multinomial(rng.integers(3, 40), self.density.ravel()).reshape(4, 2)
        self.counts = drawn + covered
        self.q = rng.uniform(0, 1 / (1 - GAMMA), (4, 2))
        ahead = GAMMA * self.q.max(axis=1)
        variance = self.target.moves @ ahead**2 - (self.target.moves @ ahead) ** 2
        gap = self.source.backup(self.q) - self.target.backup(self.q)
        self.iteration = Iteration(self.counts, self.density, self.source_density, gap, variance)

    def sampled_moves(self, *draws):
        found = self.rng.multinomial(self.counts, self.target.moves, (*draws, 4, 2))
        return found / np.maximum(self.counts, 1)[..., None]

    def update(self, lam, moves, q):
        share = source_share(lam, self.counts / self.counts.sum(), self.source_density)
        return (1 - share) * MDP(moves, self.target.rewards).backup(q) + share * self.source.backup(
            q
        )

    def simulated_errors(self, lam, draws):
        errors = self.update(lam, self.sampled_moves(draws), self.q) - self.target.backup(self.q)
        return (self.density * errors**2).sum(axis=(1, 2))


def test_proposition_1_minimises_the_weighted_loss():
    # The pair has 2 of 10 target rows, with backups 1 and 3, and half the source, with backup 10.
    q = np.linspace(0, 10, 10001)
    loss = 0.75 * ((q - 1) ** 2 + (q - 3) ** 2) / 10 + 0.25 * 0.5 * (q - 10) ** 2
    share = source_share(0.25, np.array(0.2), np.array(0.5))
    assert (1 - share) * 2 + share * 10 == pytest.approx(q[loss.argmin()], abs=1e-3)


@given(seeds, weights)
def test_equation_66_is_the_simulated_error(seed, lam):
    world = World(seed, covered=False)
    errors = world.simulated_errors(lam, 2000)
    slack = 5 * errors.std() / 2000**0.5 + 0.02 * errors.mean()
    assert world.iteration.excess_error(lam) == pytest.approx(errors.mean(), abs=slack)


@given(seeds, weights, st.booleans())
def test_theorem_2_and_the_mended_theorem_1_always_hold(seed, lam, covered):
    it = World(seed, covered).iteration
    assert not (covered and it.unvisited)
    bound = theorems.expected_bound(lam, it.varsigma, it.xi, it.ratios, it.unvisited)
    assert it.excess_error(lam) <= bound + 1e-12


def test_theorem_2_is_attained_when_all_pairs_are_alike():
    half = np.full(2, 0.5)
    it = Iteration(np.array([4, 4]), half, half, gap=np.full(2, 3.0), variance=np.full(2, 8.0))
    expected = 0.75**2 * 2 + 0.25**2 * 9
    assert it.excess_error(0.25) == pytest.approx(expected)
    assert theorems.expected_bound(0.25, it.varsigma, it.xi, it.ratios) == pytest.approx(expected)


def theorem_1(it, lam):
    typical = theorems.typical_unvisited(it.counts.sum(), it.target_density.min())
    return theorems.expected_bound(lam, it.varsigma, it.xi, it.ratios, typical)


def test_theorem_1_fails_on_an_unlucky_dataset():
    half = np.full(2, 0.5)
    it = Iteration(np.array([10, 0]), half, half, gap=np.array([0, 1.0]), variance=np.zeros(2))
    assert (it.excess_error(0.05), theorem_1(it, 0.05)) == pytest.approx((0.5, 0.0074), abs=1e-4)


def test_theorem_1_fails_on_about_half_of_ordinary_datasets():
    even, rng = np.full(120, 1 / 120), np.random.default_rng(0)
    draws = [
        Iteration(c, even, even, np.ones(120), np.zeros(120))
        for c in rng.multinomial(300, even, 500)
    ]
    assert 0.35 < np.mean([it.excess_error(0.01) > theorem_1(it, 0.01) for it in draws]) < 0.65


def test_theorem_3_by_hand():
    # 1 · 6/2, times 3/1.5 · 2·0.5·0.5·2, times (0.5·4·4·2 + 2·0.5·3)/1.5.
    facts = {"true_ratio": 3, "samples": 4, "pairs": 6, "reward_bound": 1, "gamma": 0.5}
    slack = theorems.worst_case_slack(0.5, 9, Ratios(2, 4), delta=np.exp(-2), **facts)
    assert slack == pytest.approx(3 * 2 * 19 / 1.5)


@given(seeds, weights)
def test_theorem_3_holds_under_full_coverage(seed, lam):
    world = World(seed, covered=True)
    it, ratio = world.iteration, (world.density / world.source_density).max()
    facts = {"samples": it.counts.sum(), "pairs": 8, "reward_bound": 1, "gamma": GAMMA}
    slack = theorems.worst_case_slack(lam, it.xi, it.ratios, true_ratio=ratio, delta=0.1, **facts)
    assert (world.simulated_errors(lam, 200) > theorem_1(it, lam) + slack + 1e-9).mean() <= 0.1


def distances_and_bounds(world, lam, moves):
    optimum, iterates = world.target.optimal_q(), [world.q]
    for _ in range(80):
        iterates.append(world.update(lam, moves, iterates[-1]))
    sampled, true = MDP(moves, world.target.rewards), world.target.backup
    sigma = max(np.abs(sampled.backup(q) - true(q))[world.counts > 0].max() for q in iterates)
    xi = max(np.max((world.source.backup(q) - true(q)) ** 2) for q in iterates)
    radius = theorems.neighbourhood(lam, sigma, xi, world.iteration.ratios, GAMMA)
    distances = np.array([np.abs(q - optimum).max() for q in iterates])
    return distances, np.array(
        [theorems.convergence_bound(k, distances[0], radius, GAMMA) for k in range(81)]
    )


@given(seeds, weights)
def test_theorem_4_holds_under_full_coverage(seed, lam):
    world = World(seed, covered=True)
    distances, limits = distances_and_bounds(world, lam, world.sampled_moves())
    assert (distances <= limits + 1e-9).all()


def test_theorem_4_fails_when_a_pair_is_unvisited():
    world = World(0, covered=True)
    world.counts[0, 0] = 0
    # Even with a noiseless target, the unvisited pair keeps the source's bias.
    distances, limits = distances_and_bounds(world, 1e-4, world.target.moves)
    assert distances[-1] > 5 * limits[-1]


@given(sizes, sizes, sizes, st.just(1) | st.floats(1, 100))
def test_the_minimiser_beats_a_fine_grid(varsigma, xi, low, spread):
    beta = Ratios(low, low * spread)
    best = theorems.expected_bound(theorems.minimise_bound(varsigma, xi, beta), varsigma, xi, beta)
    assert best <= theorems.expected_bound(np.linspace(0, 1, 5001), varsigma, xi, beta).min() * (
        1 + 1e-9
    )


def test_the_corollaries():
    assert optimal_lambda([0, 2, 1, 0], [5, 0, 6, 0], 2).tolist() == [0, 1, 0.25, 0.5]
    assert theorems.minimise_bound(1, 6, Ratios(2, 2 + 1e-9)) == pytest.approx(0.25, abs=1e-4)
    assert abs(theorems.minimise_bound(1, 6, Ratios(2, 20)) - 0.25) > 0.05
