"""The neural families: a target environment, and sources at several gaps from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.envs.factory import EnvFactory, env_factory
from adaptlam.envs.record import Behaviour, behaviour_steps, keep, noisy_behaviour, random_behaviour
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.training.pack import Member, Pack
from experiments.benchmark.family import Case, Family
from experiments.benchmark.worlds import Boat

SOURCE_ROWS = 20_000
SETTINGS = {"steps": 1000, "batch_size": 128, "gamma": 0.9, "learning_rate": 3e-3, "seeds": 2}
# The benchmark tests the paper's formula, so it trains as the paper does.
PROTOCOL = {"algo": "cql", "method": "plain", "average_last": 0}


@dataclass(frozen=True, eq=False, kw_only=True)
class Control(Family):
    env_id: str
    source_args: Callable[[float], dict[str, Any]]
    """The source's environment arguments at a gap."""
    env_args: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    recorded_steps: int = 20
    """The longest episode in a dataset."""
    pilot: Callable[[np.ndarray], int] | None = None
    """Acts in the target's data on half of the steps. All other actions are random."""
    lambdas: tuple[float, ...] = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)

    def spec(self, case: Case) -> Spec:
        scored = {"env": self.env_id, "env_args": self.env_args, "seed": 100 * case.draw}
        return make_spec(SETTINGS | PROTOCOL | scored | self.settings)

    def env(self, **changes: Any) -> EnvFactory:
        return env_factory(self.env_id, self.env_args | changes, 1000)

    def pair(self, case: Case) -> Pair:
        env = self.env(max_episode_steps=self.recorded_steps)
        behaviour = self.pilot and noisy_behaviour(self.pilot, env.adapter, 0.5)
        return Pair(_record(env, behaviour, case.size, case.data_seed), _source(self, case.gap))

    def curve(self, case: Case) -> list[float]:
        spec = self.spec(case)
        members = [Member(lam, seed) for lam in self.lambdas for seed in spec.training_seeds]
        pack = Pack(self.pair(case), members, spec)
        pack.train(spec.steps)
        starts = np.array([episode_seeds(s, Purpose.SCORE, spec.episodes) for s in pack.seeds])
        returns = rollouts(pack.actors(), self.env(), starts)
        return returns.reshape(len(self.lambdas), -1).mean(axis=1).tolist()

    def floor(self) -> float:
        return float(_record(self.env(), None, SOURCE_ROWS, 0).returns()[:-1].mean())


@cache
def _source(family: Control, gap: float) -> Transitions:
    env = family.env(max_episode_steps=family.recorded_steps, **family.source_args(gap))
    return _record(env, None, SOURCE_ROWS, 1)


def _record(env: EnvFactory, behaviour: Behaviour | None, rows: int, seed: int) -> Transitions:
    return keep(env, behaviour_steps(env, behaviour or random_behaviour(env.adapter), seed), rows)


def _toward_harbour(place: np.ndarray) -> int:
    east, north = np.subtract(Boat.HARBOUR, place)
    return round(math.atan2(north, east) / (math.pi / 4)) % 8


_WORLDS = "experiments.benchmark.worlds"
FAMILIES = (
    Control(
        name="pendulum",
        # Pendulum with five torques, CQL; the source has less gravity and mass.
        env_id="Pendulum-v1",
        env_args={"action_bins": 5},
        source_args=lambda gap: {"g": 10 - 8 * gap, "m": 1 - 0.6 * gap},
        settings={"gamma": 0.95, "cql_alpha": 0.05, "episodes": 10},
    ),
    Control(
        name="cartpole",
        # CartPole, IQL; the source has a longer pole and a weaker motor.
        env_id="CartPole-v1",
        env_args={"max_episode_steps": 200},
        source_args=lambda gap: {"length": 0.5 + 2 * gap, "force_mag": 10 - 8 * gap},
        settings={"algo": "iql", "gamma": 0.95, "episodes": 10},
        recorded_steps=100,
    ),
    Control(
        name="shop",
        # Stock control with random demand, CQL; the source has more demand.
        env_id=f"{_WORLDS}:Shop-v0",
        source_args=lambda gap: {"demand": 2.5 + 3 * gap},
        settings={"cql_alpha": 0.05},
    ),
    Control(
        name="boat",
        # Navigation, CQL; the target's data is steered, the source's is random in a current.
        env_id=f"{_WORLDS}:Boat-v0",
        source_args=lambda gap: {"current": 1.2 * gap, "anywhere": True},
        pilot=_toward_harbour,
    ),
    Control(
        name="puck",
        # A sliding puck with continuous thrust, IQL; the source's thrust is misaligned.
        env_id=f"{_WORLDS}:Puck-v0",
        source_args=lambda gap: {"turn": 90 * gap},
        settings={"algo": "iql"},
    ),
    Control(
        name="oven",
        # A continuous heater, CQL; the source leaks heat.
        env_id=f"{_WORLDS}:Oven-v0",
        source_args=lambda gap: {"leak": 0.2 * gap},
        settings={"cql_samples": 1, "steps": 600},
    ),
)
