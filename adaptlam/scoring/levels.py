"""Returns on Procgen, where a level and the actions settle the whole episode."""

import hashlib
from collections.abc import Callable, Iterable

import numpy as np

from adaptlam.envs.procgen import ProcgenEnv, Settings

Outputs = Callable[[np.ndarray], np.ndarray]
"""Frames `[B, 64, 64, 3]` to a policy's outputs `[B, A]`, always the same for the same frame."""
Game = tuple[int, int | None]
"""A level, and the seed of the draws. With none, the policy is greedy."""

# In these games nothing moves by the clock or by chance: the grid and the agent's place and facing
# decide both the frame and what each action does. Once they recur, a greedy policy circles until
# the time-out, and a lap earns nothing because every reward takes something off the grid.
CLOCKLESS_GAMES = ("maze", "miner")


def spread(levels: range, seeds: np.ndarray) -> list[int]:
    """A level for each of the episode seeds `[E]`: whole passes over the range, then a sample."""
    passes, extra = divmod(len(seeds), len(levels))
    sample = np.random.default_rng(seeds).choice(len(levels), extra, replace=False)
    return [level for _ in range(passes) for level in levels] + [levels[i] for i in sample]


def draws_of(episode_seed: int) -> np.random.Generator:
    return np.random.default_rng([episode_seed, 0xD4A])


def level_returns(
    outputs: Outputs, settings: Settings, games: Iterable[Game], max_open: int
) -> dict[Game, float]:
    """The return of one policy in each game, playing up to `max_open` of them side by side."""
    returns = dict.fromkeys(games, 0.0)
    waiting = list(returns)
    live: list[_Episode] = []
    while waiting or live:
        while waiting and len(live) < max_open:
            live.append(_Episode(settings, waiting.pop()))
        answers = outputs(np.stack([episode.frame for episode in live]))
        for episode, answer in zip(live, answers, strict=True):
            returns[episode.game] += episode.advance(answer)
        live = [episode for episode in live if not episode.over]
    return returns


class _Episode:
    def __init__(self, settings: Settings, game: Game) -> None:
        self._env = ProcgenEnv(settings)
        self.game, self.over = game, False
        self._rng = None if game[1] is None else draws_of(game[1])
        self.frame, _ = self._env.reset(options={"level": game[0]})
        self._key = _digest(self.frame)
        self._answers: dict[bytes, np.ndarray] = {}
        self._situations: set[tuple] = set()

    def advance(self, answer: np.ndarray) -> float:
        """Answer the present frame, and play on until one that the policy has not answered.

        A poor policy spends most of its steps on a few frames, and the network is the main cost.
        """
        self._answers[self._key] = answer
        earned = 0.0
        while not self.over and self._key in self._answers:
            noise = self._rng.gumbel(size=len(answer)) if self._rng else 0
            action = (self._answers[self._key] + noise).argmax()
            self.frame, reward, terminated, truncated, _ = self._env.step(action)
            earned += reward
            self._key = _digest(self.frame)
            self.over = terminated or truncated or (self._key in self._answers and self._circling())
        if self.over:
            self._env.close()
        return earned

    def _circling(self) -> bool:
        """A frame can hide a difference, such as a falling boulder, so the state has to agree."""
        if self._rng or self._env.settings.game not in CLOCKLESS_GAMES:
            return False
        state = self._env.hidden_state()
        situation = (state.cell, int(state.entities[0]["mirrored"]), _digest(state.grid))
        recurred = situation in self._situations
        self._situations.add(situation)
        return recurred


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
