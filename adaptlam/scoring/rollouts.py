"""Returns of a whole pack of policies in the target environment."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import repeat
from typing import Self

import gymnasium as gym
import numpy as np
import torch

from adaptlam.data.formula import formula_of, steps_of
from adaptlam.data.pair import Layout
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.procgen import Settings
from adaptlam.envs.spaces import Adapter
from adaptlam.networks.memory import as_tensor
from adaptlam.runs.results import Cost, Score
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.scoring.levels import draws_of, level_returns, spread
from adaptlam.settings.groups import ScoringSettings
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
    both_ways: bool = False
    """Play each policy greedy and drawn, and score it by the way that it is to keep."""

    @classmethod
    def objection(cls, setup: ScorerSetup) -> str | None:
        return None if setup.env else "it needs the target environment, named with --env"

    @classmethod
    def build(cls, setup: ScorerSetup) -> Self:
        assert setup.env
        settings = setup.settings
        return cls(setup.env, settings.episodes, both_ways=tries_both(settings, setup.pair.layout))

    @property
    def cost(self) -> Cost:
        return Cost(target_episodes=self.episodes * (1 + self.both_ways))

    def score(
        self, actors: Actors, members: Sequence[Member], skip: Sequence[bool]
    ) -> list[Score | None]:
        starts = np.array([episode_seeds(m.seed, self.purpose, self.episodes) for m in members])
        usual = rollouts(actors, self.env, starts, skip)
        if not self.both_ways:
            return finite_scores(usual.mean(axis=1), self.episodes)
        gains = rollouts(actors.acting(list(~actors.drawn)), self.env, starts, skip) - usual
        # The one-standard-error rule, so that the luckier of two equal ways is seldom taken.
        changes = gains.mean(axis=1) > gains.std(axis=1) / np.sqrt(max(self.episodes - 1, 1))
        values = np.where(changes[:, None], usual + gains, usual).mean(axis=1)
        both = zip(finite_scores(values, self.episodes), actors.drawn ^ changes, strict=True)
        return [score and score.model_copy(update={"drawn": bool(drawn)}) for score, drawn in both]


def tries_both(settings: ScoringSettings, layout: Layout) -> bool:
    """A job that is short of episodes spends none on choosing how to act."""
    return layout.discrete and settings.act == "auto" and not settings.max_episodes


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
        returns[playing] = _play_levels(actors, playing, factory.procgen, seeds)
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


def _play_levels(
    actors: Actors, members: list[int], settings: Settings, seeds: np.ndarray
) -> list[list[float]]:
    """Members play apart: their frames soon differ, and each may have its own encoder."""
    found, device = [], actors.scaler.reward_scale.device
    for k in members:
        alone = actors_of(actors.policy(k, lam=0.0, seed=0)).to(device)
        levels = spread(settings.levels, seeds[k])
        # A greedy policy plays a level in the same way every time.
        games = list(
            zip(levels, seeds[k].tolist() if alone.drawn[0] else repeat(None), strict=False)
        )
        returns = level_returns(partial(_outputs, alone), settings, games, MAX_OPEN)
        found.append([returns[game] for game in games])
    return found


@torch.inference_mode()
def _outputs(alone: Actors, frames: np.ndarray) -> np.ndarray:
    seen = as_tensor(frames[None], alone.scaler.reward_scale.device)
    return alone.outputs(seen)[0].cpu().numpy()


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
    # Each episode has its own draws, so that none depends on what else is played beside it.
    rngs = {slot: draws_of(int(seeds[slot])) for slot in envs if actors.drawn[slot[0]]}
    gumbel = np.zeros((*seeds.shape, actors.net.outputs)) if rngs else None
    while slots := list(live):
        for slot in rngs.keys() & live.keys():
            assert gumbel is not None
            gumbel[slot] = rngs[slot].gumbel(size=actors.net.outputs)
        actions, places = adapter.clip(act(seen, gumbel)), tuple(zip(*slots, strict=True))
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
