"""A useless source: a plant's columns and ranges, with dynamics that have nothing to do with it."""

import numpy as np
from gymnasium import spaces
from scipy.special import ndtr
from scipy.stats import ortho_group

from experiments.plants.plant import Plant, Step


class Unrelated:
    """A random stable linear system, whose outputs take the values that `rows` of `like` have.

    Each column keeps its range and its whole numbers, and columns named `group=k` stay one-hot, so
    looking at one column at a time does not give the source away. It never terminates.
    """

    def __init__(self, like: Plant, rows: dict[str, np.ndarray], names: tuple[str, ...]) -> None:
        self.action_space, self.horizon = like.action_space, like.horizon
        self._seen = np.sort(rows["observations"], axis=0)
        self._paid = np.sort(np.column_stack([rows["rewards"], rows["costs"]]), axis=0)
        groups = {name.partition("=")[0] + "=" for name in names if "=" in name}
        self._one_hot = [np.flatnonzero(np.char.startswith(names, group)) for group in groups]
        rng, size = np.random.default_rng(0), len(names)
        inputs = self._inputs(rows["actions"]).shape[1]
        self._dynamics = 0.8 * ortho_group.rvs(size, random_state=rng)
        self._drive = rng.normal(0, 0.8 / np.sqrt(inputs), (inputs, size))
        self._pay = rng.normal(0, 1 / np.sqrt(size), (size, 2))

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(n, len(self._dynamics)))

    def observe(self, state: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        seen = _quantiles(self._seen, state)
        for columns in self._one_hot:
            seen[:, columns] = np.eye(len(columns))[state[:, columns].argmax(axis=1)]
        return seen

    def step(self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator) -> Step:
        state = state @ self._dynamics + self._inputs(action) @ self._drive
        state += rng.normal(0, 0.2, state.shape)
        reward, cost = _quantiles(self._paid, state @ self._pay).T
        return Step(state, reward, cost, np.zeros(len(state), dtype=bool))

    def _inputs(self, actions: np.ndarray) -> np.ndarray:
        """`[n, A]` within ±1."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return 2 * actions[:, None] / (space.n - 1) - 1
        return 2 * (actions - space.low) / (space.high - space.low) - 1


def _quantiles(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each column's value at the quantile of a standard normal score."""
    return np.take_along_axis(ordered, (ndtr(scores) * (len(ordered) - 1)).astype(int), axis=0)
