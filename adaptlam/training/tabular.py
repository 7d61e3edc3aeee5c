"""Equation 13 iterated exactly on a table, behind the same methods as a pack."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.numpy import load, save

from adaptlam import files
from adaptlam.data.pair import Layout, Pair
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.networks.layers import Init
from adaptlam.networks.moments import Mixture
from adaptlam.networks.nets import Architecture, Net
from adaptlam.networks.scaler import Scaler
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, draws_by_rule

MAX_PAIRS = 1_000_000
# Once no entry moves by this share of the largest, further iterations are skipped.
SETTLED = 1e-12


def check_tabular(layout: Layout) -> None:
    if layout.observation_kind != "state" or not layout.discrete:
        raise InputError(
            f"tabular needs integer observations and discrete actions, but the data has "
            f"{layout.observation_kind} observations and {layout.action_kind} actions. "
            "Use --algo cql or iql."
        )
    if layout.states * layout.action_size > MAX_PAIRS:
        raise InputError(f"The table would have over {MAX_PAIRS:,} entries. Use --algo cql or iql.")


def source_share(lam: ArrayLike, in_target: np.ndarray, in_source: np.ndarray) -> np.ndarray:
    """Proposition 1: the source's weight in equation 13, given each dataset's frequencies.

    The new Q is (1 − share) × the target's mean backup + share × the source's. At a pair that
    neither weights, the share is 1, its limit as λ falls to 0.
    """
    source = np.multiply(lam, in_source)
    total = np.multiply(np.subtract(1, lam), in_target) + source
    return np.divide(source, total, out=np.ones_like(total), where=total > 0)


def pair_ids(data: Transitions, layout: Layout) -> np.ndarray:
    """Each row's place in a flattened table."""
    return data.observations * layout.action_size + data.actions


class _Model:
    """A dataset's frequencies, mean rewards and transitions."""

    def __init__(self, data: Transitions, layout: Layout) -> None:
        ids, self._size = pair_ids(data, layout), layout.states * layout.action_size
        weights = np.ones(len(data)) if data.weights is None else data.weights.astype(np.float64)
        counts = np.bincount(ids, weights, self._size)
        self.frequencies = counts / len(data)
        counts[counts == 0] = 1
        self._rewards = np.bincount(ids, weights * data.rewards, self._size) / counts
        moves = (ids * layout.states + data.next_observations)[~data.terminated]
        distinct, places = np.unique(moves, return_inverse=True)
        self._origins, self._destinations = np.divmod(distinct, layout.states)
        self._chances = np.bincount(places, weights[~data.terminated]) / counts[self._origins]

    def backup(self, values: np.ndarray, gamma: float) -> np.ndarray:
        """The mean of r + γ(1 − terminated)·V(s') at each pair, `[K, S]` to `[K, S·A]`."""
        weighted = values[:, self._destinations] * self._chances
        ahead = np.array([np.bincount(self._origins, row, self._size) for row in weighted])
        return self._rewards + gamma * ahead


class TabularPack:
    """A step is one iteration over all the data, so seeds make no difference to training."""

    def __init__(self, pair: Pair, members: Sequence[Member], settings: LearnerSettings) -> None:
        self.pair, self.settings, self._layout = pair, settings, pair.layout
        check_tabular(self._layout)
        self.seeds, self.step = [member.seed for member in members], 0
        self._sources = [member.source or pair.source for member in members]
        distinct = dict.fromkeys([pair.target, *self._sources])
        self._models = {data: _Model(data, self._layout) for data in distinct}
        self.q = np.zeros((len(members), self._layout.states, self._layout.action_size))
        self.set_lambdas([member.lam for member in members])

    def __len__(self) -> int:
        return len(self.seeds)

    def set_lambdas(self, lambdas: Sequence[float]) -> None:
        self.lambdas = [float(lam) for lam in lambdas]
        lam, in_target = np.array(self.lambdas)[:, None], self._models[self.pair.target].frequencies
        in_source = np.stack([self._models[source].frequencies for source in self._sources])
        self._share = source_share(lam, in_target, in_source)
        self._known = (1 - lam) * in_target + lam * in_source > 0
        # Equation 13 leaves a pair with no data undefined. It gets the worst possible return.
        mixture = Mixture(self.pair, self.lambdas, self._sources)
        loss = mixture.largest(lambda data: -float(data.rewards.min()))
        self._worst = -np.maximum(loss, 0) / (1 - self.settings.gamma)

    def train(
        self,
        steps: int,
        advance: Callable[[int], object] | None = None,
        deadline: float | None = None,
    ) -> dict[str, np.ndarray]:
        """Iterate, and return the mean squared Bellman residual `[K]` of the last iteration."""
        settled, change = False, np.zeros_like(self._share)
        for _ in range(steps):
            if not settled:
                values, gamma = self.q.max(axis=2), self.settings.gamma
                backups = {data: m.backup(values, gamma) for data, m in self._models.items()}
                target = backups[self.pair.target]
                source = np.stack([backups[data][k] for k, data in enumerate(self._sources)])
                mixed = (1 - self._share) * target + self._share * source
                new = np.where(self._known, mixed, self._worst)
                change, self.q = new - self.q.reshape(new.shape), new.reshape(self.q.shape)
                settled = np.abs(change).max() <= SETTLED * np.abs(new).max()
            self.step += 1
            if advance:
                advance(1)
            if deadline is not None and time.monotonic() >= deadline:
                break
        return {"td": np.mean(change**2, axis=1)}

    def divergence(self) -> list[str | None]:
        """The iteration is a contraction, so there is none."""
        return [None] * len(self)

    def values(self, frames: np.ndarray) -> np.ndarray:
        return self.q.max(axis=2)[:, frames]

    def actors(self) -> Actors:
        """On one-hot states, a table is a network with no hidden layer."""
        shape = Architecture(self._layout, (), self.settings.encoder, layer_norm=False)
        net = Net(Init(self.seeds), shape, self._layout.action_size).requires_grad_(False)
        net.head.last.weight.copy_(torch.from_numpy(self._preferences()))
        net.head.last.bias.zero_()
        return Actors(Scaler(shape, len(self)), net, draws_by_rule(self.settings.act, self._layout))

    def greedy(self) -> np.ndarray:
        """Each member's action in each state, `[K, S]`."""
        return self._preferences().argmax(axis=2)

    def _preferences(self) -> np.ndarray:
        # Advantages keep their order in float32, and a known action wins a tie with an unknown.
        advantage = self.q - self.q.max(axis=2, keepdims=True)
        return np.where(self._known.reshape(self.q.shape), advantage, advantage - 1)

    def save(self, path: Path) -> None:
        files.write(path, self.state())

    def load(self, path: Path) -> None:
        self.restore(path.read_bytes())

    def state(self) -> bytes:
        return save({"q": self.q, "step": np.array([self.step])}, {"format": "1"})

    def restore(self, state: bytes) -> None:
        stored = load(state)
        self.q, self.step = stored["q"], int(stored["step"][0])
