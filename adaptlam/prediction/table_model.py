"""What a target with state ids most likely is, given its own rows and the source's.

The source is the prior, and the target's rows decide how far to trust it (empirical Bayes). A
policy that follows the target's noise gains nothing here, because the model discounts that noise.
docs/methods.md explains the method.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.special import gammaln, softmax

from adaptlam.data.pair import Layout, Pair
from adaptlam.data.transitions import Transitions
from adaptlam.training.tabular import pair_ids

# How many of the target's rows the prior at one pair may be worth.
STRENGTHS = np.array([0.5, 2, 8, 32, 128, np.inf])
SHARPENING = 3
EM_STEPS, LEAST_SQUARES_STEPS = 30, 100
# In rows: how firmly rewards are held to the source's while the target's do not fit any better.
REWARD_PENALTY = 20
# Logs may hold few episodes, so this share of the starts is spread over the target's rows.
LATER_STARTS = 0.3


class Moves:
    """A dataset's distinct (pair, outcome), with the count and mean reward of each.

    An outcome is the next state, plus the number of states if the step was terminal.
    """

    def __init__(self, data: Transitions, layout: Layout) -> None:
        self.shape = layout.states * layout.action_size, 2 * layout.states
        outcomes = data.next_observations + layout.states * data.terminated
        ids = pair_ids(data, layout) * self.shape[1] + outcomes
        distinct, self.of_row, self.counts = np.unique(ids, return_inverse=True, return_counts=True)
        self.pairs, self.outcomes = np.divmod(distinct, self.shape[1])
        self.states = self.pairs // layout.action_size
        self.rewards = np.bincount(self.of_row, data.rewards) / self.counts
        self.visits = self.by_pair(self.counts)

    def by_pair(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.pairs, values, self.shape[0])

    def mean_by_pair(self, values: np.ndarray) -> np.ndarray:
        return self.by_pair(self.counts * values) / np.maximum(self.visits, 1)

    def chances(self, power: int = 1) -> sparse.csr_array:
        """`[pairs, outcomes]`, in proportion to a power of the counts."""
        weights = self.counts.astype(float) ** power
        shares = weights / self.by_pair(weights)[self.pairs]
        return sparse.csr_array((shares, (self.pairs, self.outcomes)), self.shape)


class TableModel:
    """The posterior mean of the target's transitions and rewards."""

    def __init__(self, pair: Pair, target: Moves, source: Moves) -> None:
        self._states, self._actions = pair.layout.states, pair.layout.action_size
        self._state_of = np.arange(target.shape[0]) // self._actions
        self._fit_transitions(target, source)
        of_pair, of_outcome = _rewards(pair.target, target, source, self._state_of)
        self._rewards = of_pair + self._expected(of_outcome[:, None])[:, 0]
        first, later = (
            np.bincount(states, minlength=self._states) / len(states)
            for states in (pair.target.first_observations(), pair.target.observations)
        )
        self._starts = (1 - LATER_STARTS) * first + LATER_STARTS * later

    def returns(self, policies: np.ndarray, gamma: float, steps: int) -> np.ndarray:
        """The discounted returns `[K]` over `steps` steps of the actions `[K, S]`."""
        chosen = policies.T + np.arange(self._states)[:, None] * self._actions
        members, rewards = np.arange(len(policies)), self._rewards[chosen]
        values = np.zeros((2 * self._states, len(policies)))
        for _ in range(steps):
            values[: self._states] = rewards + gamma * self._expected(values)[chosen, members]
        return self._starts @ values[: self._states]

    def _expected(self, values: np.ndarray) -> np.ndarray:
        """The mean at each pair of a value for each outcome, `[2S, K]` to `[S·A, K]`."""
        anywhere = self._anywhere @ values
        nearby = self._by_state @ values + self._unseen[:, None] * anywhere
        return (
            self._by_pair @ values
            + self._state_share[:, None] * nearby[self._state_of]
            + self._anywhere_share[:, None] * anywhere
        )

    def _fit_transitions(self, target: Moves, source: Moves) -> None:
        """The prior mixes four guesses at a pair's outcomes, in the shares that fit the target.

        They are the source's outcomes, the same made more deterministic, the source's for any
        action in that state, and the target's from anywhere.
        """
        shared, given, sharp = source.visits > 0, source.chances(), source.chances(SHARPENING)
        tried = np.bincount(self._state_of, shared)
        shares = source.counts / source.visits[source.pairs] / tried[source.states]
        self._by_state = sparse.csr_array(
            (shares, (source.states, source.outcomes)), (self._states, source.shape[1])
        )
        self._unseen = tried == 0
        reached: np.ndarray = np.bincount(target.outcomes, target.counts, target.shape[1])
        reached[source.outcomes] += 0.5
        self._anywhere = reached / reached.sum()

        anywhere = self._anywhere[target.outcomes]
        nearby = self._by_state[target.states, target.outcomes]
        nearby += self._unseen[target.states] * anywhere
        own = [
            np.where(shared[target.pairs], chances[target.pairs, target.outcomes], nearby)
            for chances in (given, sharp)
        ]
        guesses = np.stack([*own, nearby, anywhere])
        weights = _mixture(guesses, target.counts, pseudo_counts=np.array([2, 0, 0, 0.1]))
        prior_weight = _prior_weight(target, source, weights @ guesses, self._state_of)

        from_source = weights[0] * given + weights[1] * sharp
        self._by_pair = (
            sparse.diags_array(prior_weight) @ from_source
            + sparse.diags_array(1 - prior_weight) @ target.chances()
        )
        self._state_share = prior_weight * np.where(shared, weights[2], weights[:3].sum())
        self._anywhere_share = prior_weight * weights[3]


def _mixture(likelihoods: np.ndarray, counts: np.ndarray, pseudo_counts: np.ndarray) -> np.ndarray:
    """The most probable weights `[C]` of components with likelihoods `[C, N]`, by EM."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(EM_STEPS):
        weights = weights * (likelihoods @ (counts / (weights @ likelihoods))) + pseudo_counts
        weights /= weights.sum()
    return weights


def _prior_weight(
    target: Moves, source: Moves, prior: np.ndarray, state_of: np.ndarray
) -> np.ndarray:
    """The prior's weight at each pair, given its chance `prior` of each of the target's moves.

    The prior is a Dirichlet of unknown strength. A source may be wrong in single pairs or in whole
    states, so the strength is inferred both ways, and the results are averaged.
    """
    # The prior cannot be worth more rows than the source has there.
    strengths = 1 / (1 / STRENGTHS[:, None] + 1 / np.maximum(source.visits, 1))
    expected = strengths[:, target.pairs] * prior
    of_moves = gammaln(expected + target.counts) - gammaln(expected)
    evidence = np.array([target.by_pair(row) for row in of_moves])
    evidence -= gammaln(strengths + target.visits) - gammaln(strengths)
    posteriors = []
    for groups in (np.arange(len(state_of)), state_of):
        likelihoods = softmax([np.bincount(groups, row) for row in evidence], axis=0)
        # One row is equally likely at every strength.
        telling = np.bincount(groups, target.visits) > 1
        joint = likelihoods * _mixture(likelihoods, telling, np.isinf(STRENGTHS) + 1e-6)[:, None]
        posteriors.append((joint / joint.sum(axis=0))[:, groups])
    return (np.mean(posteriors, axis=0) * strengths / (strengths + target.visits)).sum(axis=0)


def _reward_parts(moves: Moves) -> list[np.ndarray]:
    """Rewards as the sum of a term for the state, one for the outcome and one for the pair.

    The solution of least norm leaves to the pair only what the other two cannot explain.
    """
    pairs, states, weights = moves.shape[0], moves.shape[1] // 2, np.sqrt(moves.counts)
    columns = np.concatenate([moves.states, states + moves.outcomes, 3 * states + moves.pairs])
    design = sparse.csr_array(
        (np.tile(weights, 3), (np.tile(np.arange(len(weights)), 3), columns)),
        (len(weights), 3 * states + pairs),
    )
    level = np.average(moves.rewards, weights=moves.counts)
    terms = lsqr(design, weights * (moves.rewards - level), iter_lim=LEAST_SQUARES_STEPS)[0]
    of_state, of_outcome, _ = np.split(terms, [states, 3 * states])
    rest = moves.rewards - level - of_state[moves.states] - of_outcome[moves.outcomes]
    return [of_state + level, of_outcome, moves.mean_by_pair(rest)]


def _rewards(
    data: Transitions, target: Moves, source: Moves, state_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The target's rewards as a term for each pair `[S·A]` plus one for each outcome `[2S]`.

    They are regressed on the parts of the source's, taken at both ends of a step, which can undo
    an offset, a scale and potential-based shaping. What is left at a pair is shrunk by its noise.
    """
    of_state, of_outcome, rest = _reward_parts(source)
    before = np.stack([np.ones_like(rest), of_state[state_of], rest, of_outcome[state_of]], axis=1)
    after = np.stack([of_outcome, np.tile(of_state, 2)], axis=1)
    pairs, outcomes = target.pairs[target.of_row], target.outcomes[target.of_row]
    features, rewards = np.c_[before[pairs], after[outcomes]], data.rewards.astype(float)
    shared = source.visits[pairs] > 0
    unchanged = weights = np.array([0.0, 1, 1, 0, 1, 0])
    spread = max(rewards.var(), source.rewards.var()) or 1
    # Beside the constant, features in the rewards' own units could pass for rounding.
    units = np.array([1, *[np.abs(source.rewards).max() or 1] * 5])
    if shared.any():
        x, y = features[shared], rewards[shared]
        for _ in range(2):
            misfit = min(np.var(y - x @ weights) / (rewards.var() or spread), 1)
            penalty = (1e-3 + REWARD_PENALTY * misfit) * spread * np.diag([0, 1, 1, 1, 1, 1])
            # Rewards that are constant but for rounding make this singular.
            system = (x.T @ x + penalty) / np.outer(units, units)
            change = np.linalg.lstsq(system, x.T @ (y - x @ unchanged) / units)[0]
            weights = unchanged + change / units

    left, visits = rewards - features @ weights, target.visits
    means = np.bincount(pairs, left, len(visits)) / np.maximum(visits, 1)
    noise = np.square(left - means[pairs]).sum() / max((visits - 1).clip(0).sum(), 1)
    signal = max(np.mean(means[pairs] ** 2 - noise / visits[pairs]), 0) * visits
    kept = np.divide(
        signal, signal + noise, out=np.ones_like(signal), where=(signal + noise) * source.visits > 0
    )
    return before @ weights[:4] + kept * means, after @ weights[4:]
