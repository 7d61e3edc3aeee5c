"""Returns on Procgen, where a greedy policy and a level settle the whole episode."""

import hashlib
from collections.abc import Callable, Iterable

import numpy as np

from adaptlam.envs.procgen import ProcgenEnv, Settings

Act = Callable[[np.ndarray], np.ndarray]
"""Frames `[B, 64, 64, 3]` to actions `[B]`. The same frame always gives the same action."""

# In these games nothing moves by the clock or by chance: the grid and the agent's place and facing
# decide both the frame and what each action does. Once they recur, the episode circles until its
# time-out, and a lap earns nothing because every reward takes something off the grid.
CLOCKLESS_GAMES = ("maze", "miner")


def spread(levels: range, seeds: np.ndarray) -> list[int]:
    """A level for each of the episode seeds `[E]`: whole passes over the range, then a sample."""
    passes, extra = divmod(len(seeds), len(levels))
    sample = np.random.default_rng(seeds).choice(len(levels), extra, replace=False)
    return [level for _ in range(passes) for level in levels] + [levels[i] for i in sample]


def level_returns(
    act: Act, settings: Settings, levels: Iterable[int], max_open: int
) -> dict[int, float]:
    """The return of one policy on each level, playing up to `max_open` of them side by side."""
    returns = dict.fromkeys(levels, 0.0)
    waiting = list(returns)
    live: list[_Episode] = []
    while waiting or live:
        while waiting and len(live) < max_open:
            live.append(_Episode(settings, waiting.pop()))
        actions = act(np.stack([episode.frame for episode in live]))
        for episode, action in zip(live, actions, strict=True):
            returns[episode.level] += episode.advance(int(action))
        live = [episode for episode in live if not episode.over]
    return returns


class _Episode:
    def __init__(self, settings: Settings, level: int) -> None:
        self._env = ProcgenEnv(settings)
        self.level, self.over = level, False
        self.frame, _ = self._env.reset(options={"level": level})
        self._key = _digest(self.frame)
        self._actions: dict[bytes, int] = {}
        self._situations: set[tuple] = set()

    def advance(self, action: int) -> float:
        """Answer the present frame, and play on until one that the policy has not answered.

        A poor policy spends most of its steps on a few frames, and the network is the main cost.
        """
        self._actions[self._key] = action
        earned = 0.0
        while not self.over and self._key in self._actions:
            self.frame, reward, terminated, truncated, _ = self._env.step(self._actions[self._key])
            earned += reward
            self._key = _digest(self.frame)
            self.over = terminated or truncated or (self._key in self._actions and self._circling())
        if self.over:
            self._env.close()
        return earned

    def _circling(self) -> bool:
        """A frame can hide a difference, such as a falling boulder, so the state has to agree."""
        if self._env.settings.game not in CLOCKLESS_GAMES:
            return False
        state = self._env.hidden_state()
        situation = (state.cell, int(state.entities[0]["mirrored"]), _digest(state.grid))
        recurred = situation in self._situations
        self._situations.add(situation)
        return recurred


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
