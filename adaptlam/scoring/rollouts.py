"""Returns of a whole pack of policies in the target environment."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import gymnasium as gym
import numpy as np

from adaptlam.data.formula import formula_of, steps_of
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.procgen import Settings
from adaptlam.envs.spaces import Adapter
from adaptlam.runs.results import Cost, Score
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.scoring.levels import level_returns, spread
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Actors, Running, actors_of

# Environments open at once. More make larger batches for the policies, and cost memory.
MAX_OPEN = 128


class Purpose(IntEnum):
    """Each purpose has episodes of its own, so that no choice is judged on what made it."""

    SCORE = 1
    CURVE = 2
    CONFIRM = 3
    RACE = 4


@dataclass(frozen=True)
class Rollouts(Scorer):
    """The mean undiscounted return of episodes in the target environment."""

    kind = "rollouts"
    env: EnvFactory
    episodes: int
    purpose: Purpose = Purpose.SCORE

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        return None if setup.env else "it needs the target environment, named with --env"

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        assert setup.env
        return cls(setup.env, setup.settings.episodes)

    @property
    def cost(self) -> Cost:
        return Cost(target_episodes=self.episodes)

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        starts = np.array([episode_seeds(m.seed, self.purpose, self.episodes) for m in members])
        return finite_scores(rollouts(actors, self.env, starts, skip).mean(axis=1), self.episodes)


def episode_seeds(seed: int, purpose: Purpose, episodes: int) -> np.ndarray:
    """Members that share a training seed meet the same episodes, which pairs their scores."""
    return np.random.default_rng([seed, 0xE915, purpose]).integers(2**31, size=episodes)


def rollouts(
    actors: Actors, factory: EnvFactory, seeds: np.ndarray, skip: Sequence[bool] | None = None
) -> np.ndarray:
    """Undiscounted returns `[K, E]` of the episodes that `seeds` `[K, E]` start.

    Members marked in `skip` do not act, and get NaN. On Procgen a row of seeds chooses levels
    together, so that they cover the range evenly.
    """
    members, episodes = seeds.shape
    playing = [k for k in range(members) if not (skip and skip[k])]
    returns = np.full(seeds.shape, np.nan)
    if not playing:
        return returns
    if factory.procgen:
        for k in playing:
            returns[k] = _play_levels(actors, k, factory.procgen, seeds[k])
        return returns
    width = min(episodes, max(1, MAX_OPEN // len(playing)))
    with ExitStack() as stack:
        envs = {(k, e): stack.enter_context(factory()) for k in playing for e in range(width)}
        for start in range(0, episodes, width):
            wave = seeds[:, start : start + width]
            chosen = {slot: env for slot, env in envs.items() if slot[1] < wave.shape[1]}
            totals = _play(actors, factory.adapter, chosen, wave)
            returns[playing, start : start + width] = totals[playing]
    return returns


def _play_levels(actors: Actors, member: int, settings: Settings, seeds: np.ndarray) -> list[float]:
    """Members play apart, since their episodes end at different times and images are costly."""
    alone = actors_of(actors.policy(member, lam=0.0, seed=0)).to(actors.scaler.reward_scale.device)
    levels = spread(settings.levels, seeds)
    returns = level_returns(lambda frames: alone.act(frames[None])[0], settings, levels, MAX_OPEN)
    return [returns[level] for level in levels]


def _play(
    actors: Actors, adapter: Adapter, envs: dict[tuple[int, int], gym.Env], seeds: np.ndarray
) -> np.ndarray:
    """Each step earns what the policies' formula gives, or with none, what the environment does."""
    live = {slot: env.reset(seed=int(seeds[slot]))[0] for slot, env in envs.items()}
    totals, act = np.zeros(seeds.shape), Running(actors)
    formula, previous = formula_of("reward", actors.scaler.layout), None
    first = adapter.observations(list(live.values()))
    seen = np.zeros(seeds.shape + first.shape[1:], dtype=first.dtype)
    seen[tuple(zip(*live, strict=True))] = first
    while slots := list(live):
        actions, places = adapter.clip(act(seen)), tuple(zip(*slots, strict=True))
        steps = [envs[slot].step(adapter.action(actions[slot])) for slot in slots]
        after = seen.copy()
        after[places] = adapter.observations([step[0] for step in steps])
        if formula:
            parts = seen, actions, after, *(previous or (seen, actions))
            totals[places] += formula(steps_of(*(part[places] for part in parts)))
        else:
            totals[places] += [float(step[1]) for step in steps]
        live = dict.fromkeys(s for s, step in zip(slots, steps, strict=True) if not any(step[2:4]))
        previous, seen = (seen, actions), after
    return totals
