"""A family of tasks: a target plant, its sources, its controllers and their datasets."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

import adaptlam
from experiments.plants.plant import Controller, Outcomes, Plant, noisy, outcomes, simulate
from experiments.plants.unrelated import Unrelated

if TYPE_CHECKING:
    from adaptlam import Transitions

REFERENCES = Path(__file__).parents[1] / "results/plants.json"
SOURCE_ROWS = 20_000
SOURCE_NOISE = 0.6
LEARNING = {"algo": "iql", "steps": 1000, "batch_size": 128, "gamma": 0.9, "learning_rate": 3e-3}
# Logs, sources and scoring never share disturbances, whatever seeds they are given.
_LOG, _SOURCE, _SCORE = range(3)


class Gain(NamedTuple):
    """One parameter of a feedback controller: its range, and two settings of it."""

    low: float
    high: float
    bad: float
    logged: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    name: str
    plant: Callable[[float], Plant]
    """The plant at a gap from −1 to 1. At 0 it is the target."""
    observation_names: tuple[str, ...]
    action_names: tuple[str, ...]
    law: Callable[..., np.ndarray]
    """The controller: observations `[n, D]` and each gain `[n]`, by name, to actions."""
    gains: dict[str, Gain]
    log_noise: float
    """The logging controller's exploration, as `noisy` takes it."""
    halves: tuple[str, float]
    """A column, and the value of it that divides the states in two."""
    settings: dict[str, Any]
    """Options of `adaptlam.train` that learn this task."""

    @property
    def target(self) -> Plant:
        return self.plant(0)

    @property
    def env_id(self) -> str:
        return f"experiments.plants.env:{self.name.title()}-v0"

    @cached_property
    def references(self) -> dict[str, Any]:
        """What `python -m experiments.plants.references` stored."""
        return json.loads(REFERENCES.read_text())[self.name]

    def normalised(self, returns: Any) -> Any:
        """0 for random actions, and 1 for the tuned feedback controller."""
        floor, ceiling = (self.references[key]["return"] for key in ("floor", "ceiling"))
        return (returns - floor) / (ceiling - floor)

    def score(self, controller: Controller, episodes: int = 50, seed: int = 0) -> Outcomes:
        """True returns and costs on the target. Calls with one seed and size are paired."""
        return outcomes(self.target, controller, episodes, 3 * seed + _SCORE)

    def with_gains(self, gains: np.ndarray) -> Controller:
        """`gains` is `[G]` in the order of `self.gains`, or `[n, G]` with a row an episode."""

        def act(observations: np.ndarray) -> np.ndarray:
            columns = np.broadcast_to(gains, (len(observations), len(self.gains))).T
            actions = self.law(observations, **dict(zip(self.gains, columns, strict=True)))
            space = self.target.action_space
            return actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions

        return act

    def controller(self, skill: float) -> Controller:
        """Gains from bad at 0, through the logging controller's at 0.5, to the tuned ones at 1."""
        tuned = self.references["gains"]
        knots = [(gain.bad, gain.logged, tuned[name]) for name, gain in self.gains.items()]
        return self.with_gains(np.array([np.interp(skill, (0, 0.5, 1), k) for k in knots]))

    def random_gains(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """`[n, G]`, uniform over their ranges."""
        low, high, _, _ = np.transpose(list(self.gains.values()))
        return rng.uniform(low, high, (n, len(self.gains)))

    def logging_controller(self, seed: int = 0) -> Controller:
        """With its exploration noise, as it ran when the logs were made."""
        gains = np.array([gain.logged for gain in self.gains.values()])
        return noisy(self.target, self.with_gains(gains), self.log_noise, seed)

    def log(self, rows: int, seed: int = 0) -> "Transitions":
        """The target's dataset: the logging controller on the target."""
        arrays = _record(self.target, lambda n, s: self.logging_controller(s), rows, seed, _LOG)
        return self._dataset(arrays, f"{self.name} log")

    def source(
        self, gap: float, rows: int = SOURCE_ROWS, seed: int = 0, half: int | None = None
    ) -> "Transitions":
        """Widely varied control of the plant at `gap`.

        With `half` 0 or 1, only steps that start below, or not below, the value in `halves`.
        """
        if not -1 <= gap <= 1 or half not in (None, 0, 1):
            raise ValueError("The gap must be from -1 to 1, and the half None, 0 or 1.")
        column, middle = self.observation_names.index(self.halves[0]), self.halves[1]
        keep = None if half is None else lambda seen: (seen[:, column] >= middle) == half
        arrays = _record(self.plant(gap), self._exploring, rows, seed, _SOURCE, keep)
        return self._dataset(arrays, f"gap {gap:g}" + ("" if half is None else f", half {half}"))

    def useless_source(self, rows: int = SOURCE_ROWS, seed: int = 0) -> "Transitions":
        like = _record(self.target, self._exploring, 4000, 0, _SOURCE)
        plant = Unrelated(self.target, like, self.observation_names)
        return self._dataset(_record(plant, self._exploring, rows, seed, _SOURCE), "useless")

    def _exploring(self, n: int, seed: int) -> Controller:
        """A simulator is free to run, so each episode has random gains and strong noise."""
        gains = self.random_gains(n, np.random.default_rng([seed, 2]))
        return noisy(self.target, self.with_gains(gains), SOURCE_NOISE, seed)

    def _dataset(self, arrays: dict[str, np.ndarray], name: str) -> "Transitions":
        space = self.target.action_space
        if isinstance(space, spaces.Box):
            declared = {"action_bounds": np.stack([space.low, space.high])}
        else:
            declared = {"action_size": int(space.n)}
        names = {"observation_names": self.observation_names, "action_names": self.action_names}
        return replace(adaptlam.load(arrays), name=name, **names, **declared)


def _record(
    plant: Plant,
    behaviour: Callable[[int, int], Controller],
    rows: int,
    seed: int,
    purpose: int,
    keep: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Exactly `rows` rows. `behaviour` makes a controller for a number of episodes and a seed."""
    rng, n = np.random.default_rng([seed, purpose]), rows // plant.horizon + 1
    parts: list[dict[str, np.ndarray]] = []
    while sum(len(part["rewards"]) for part in parts) < rows:
        drawn = 3 * int(rng.integers(2**60)) + purpose
        part = simulate(plant, behaviour(n, drawn), n, drawn).rows()
        if keep:
            kept = keep(part["observations"])
            part["timeouts"][:-1] |= ~kept[1:] & ~part["terminals"][:-1]
            part = {name: array[kept] for name, array in part.items()}
        parts.append(part)
    arrays = {name: np.concatenate([part[name] for part in parts])[:rows] for name in parts[0]}
    arrays["timeouts"][-1] = not arrays["terminals"][-1]
    return arrays
