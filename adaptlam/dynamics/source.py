"""What the source's rows say about rewards, moves and endings. It never sees the target."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.columns import censoring, find_walls, uncensored
from adaptlam.dynamics.network import Network
from adaptlam.dynamics.storing import Storable
from adaptlam.errors import InputError

# Steps for a source of USUAL_ROWS. They follow the square root of its size.
STEPS, USUAL_ROWS = 1200, 20_000
MOST_ROWS = 200_000
SAMPLE_ROWS = 1000
# Observation columns plus action columns or choices. The difference costs their cube to fit.
MOST_INPUTS = 256
# One row in this many is kept from the networks, to tell what they learnt from what they memorised.
CHECK_EVERY = 10
# Below this share of a column's size, a variation is float32 rounding.
ROUNDING = 1e-6
WALL_ROUNDS = 20
# Of the noise's variance.
MIN_STRUCTURE = 0.05
NEVER_ENDS = -20.0


def can_model(layout: Layout) -> bool:
    vector = layout.observation_kind == "vector"
    return vector and layout.observation_shape[0] + layout.action_size <= MOST_INPUTS


def check_can_model(layout: Layout) -> None:
    if layout.observation_kind != "vector":
        kind = "images" if layout.observation_kind == "image" else "state ids"
        raise InputError(
            f"A source can be modelled and corrected only when observations are vectors, and "
            f"these are {kind}. Use --method plain."
        )
    if not can_model(layout):
        inputs = layout.observation_shape[0] + layout.action_size
        raise InputError(
            f"A source can be modelled and corrected with at most {MOST_INPUTS} observation "
            f"columns and actions together, and these have {inputs:,}. Use --method plain."
        )


def effects(data: Transitions) -> np.ndarray:
    """`[N, 1 + D]`: each row's reward, then its change of observation.

    Where that is unknown it is the others' mean, which leaves their mean as it is.
    """
    changes, known = data.next_observations.astype(np.float64) - data.observations, data.next_known
    changes[~known] = changes[known].sum(axis=0) / max(known.sum(), 1)
    return np.column_stack([data.rewards, changes])


def measured(data: Transitions) -> np.ndarray:
    """`[N, 1 + D]`: which of `effects` were logged."""
    return data.next_known[:, None] | (np.arange(1 + data.observation_shape[0]) == 0)


def spread(table: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, and exactly 0 where it is constant."""
    deviation = table.std(axis=0, dtype=np.float64)
    return np.where(deviation > ROUNDING * np.abs(table).max(axis=0), deviation, 0)


def extent(table: np.ndarray) -> np.ndarray:
    """`[2, ...]`: each column's lowest and highest value."""
    return np.stack([table.min(axis=0), table.max(axis=0)])


def inverse(scale: np.ndarray) -> np.ndarray:
    """1 / scale, and 0 for a constant column, which so drops out whatever its units."""
    return np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)


class Fitted(NamedTuple):
    effects: np.ndarray
    """`[N, K]`"""
    hidden: np.ndarray
    """The network's last hidden layer `[N, width]`."""


@dataclass(frozen=True, eq=False)
class Regression:
    """A linear fit, and a network for what that leaves. Only the linear part extrapolates."""

    centre: np.ndarray
    scale: np.ndarray
    limits: np.ndarray
    """The lowest and highest standardised inputs `[2, I]`."""
    mean: np.ndarray
    slopes: np.ndarray
    """`[I, K]`, for standardised inputs."""
    network: Network
    gain: np.ndarray
    """Turns the network's outputs into the columns' units."""

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        outputs: np.ndarray,
        width: int,
        steps: int,
        rng: np.random.Generator,
        device: str,
        sides: np.ndarray | None = None,
    ) -> "Regression":
        """Fit `outputs` `[N, K]` from `inputs` `[N, I]`. `sides` is from `censoring`."""
        centre, scale = inputs.mean(axis=0), spread(inputs)
        x = (inputs - centre) * inverse(scale)
        sides = np.zeros(outputs.shape, np.int8) if sides is None else sides
        covariance = np.linalg.inv(x.T @ x + 1e-5 * len(x) * np.eye(x.shape[1]))
        varies, filled = spread(outputs) > 0, outputs
        for _ in range(WALL_ROUNDS if sides.any() else 1):
            mean = filled.mean(axis=0)
            slopes = covariance @ (x.T @ (filled - mean)) * varies
            linear = mean + x @ slopes
            filled = uncensored(outputs, linear, sides)
        # A column that is all but linear must not have its rounding learnt.
        size = np.maximum((filled - linear).std(axis=0), 0.01 * spread(outputs)) * varies
        y = (outputs - linear) * inverse(size)
        check = np.arange(len(x)) % CHECK_EVERY == CHECK_EVERY - 1
        steps = steps if size.any() else 0
        censored = sides[~check] if sides.any() else None
        network = Network.fit(x[~check], y[~check], width, steps, rng, device, censored)
        guess = network(x[check])
        trust = (guess * uncensored(y[check], guess, sides[check])).sum(axis=0) * inverse(
            np.square(guess).sum(axis=0)
        )
        return cls(centre, scale, extent(x), mean, slopes, network, size * trust.clip(0, 1))

    def __call__(self, inputs: np.ndarray) -> Fitted:
        x = (inputs - self.centre) * inverse(self.scale)
        hidden = self.network.hidden(x.clip(*self.limits))
        return Fitted(self.mean + x @ self.slopes + self.gain * self.network.read(hidden), hidden)

    def gradient(self, inputs: np.ndarray) -> np.ndarray:
        """`[N, I]`: of the first output."""
        x = (inputs - self.centre) * inverse(self.scale)
        inside = x.clip(*self.limits)
        bent = self.gain[0] * self.network.gradient(inside) * (inside == x)
        return (self.slopes[:, 0] + bent) * inverse(self.scale)


@dataclass(frozen=True, eq=False)
class SourceModel(Storable):
    """Observations are `[N, D]`. `inputs` are those with the actions beside them, `[N, I]`."""

    choices: int
    """How many discrete actions there are, or 0 when they are continuous."""
    forward: Regression
    """(s, a) to the reward and the change of observation, as if there were no walls."""
    arrival_reward: Regression
    """(s′, a) to the reward."""
    step_reward: Regression
    """(s, a, s′ − s) to the reward."""
    ending: Network
    """Standardised s′ to the log odds that it ends the episode."""
    noise: np.ndarray
    """`[1 + D]`: the usual size of what `forward` leaves, whatever a few rows do."""
    reward_errors: np.ndarray
    """`[3]`: the median size of what each view of `reward` misses in the source itself."""
    bounds: np.ndarray
    """The lowest and highest observation `[2, D]`."""
    walls: np.ndarray
    """As `find_walls` gives them."""
    sample: np.ndarray
    """The inputs of some rows."""
    seed: int

    @classmethod
    def fit(
        cls,
        source: Transitions,
        layout: Layout,
        seed: int = 0,
        device: str = "cpu",
        effort: float = 1.0,
    ) -> "SourceModel":
        """Train the networks on `device`. `effort` scales their steps, and so the time taken."""
        check_can_model(layout)
        rng = np.random.default_rng([seed, 0xD1])
        rows = rng.permutation(len(source))[:MOST_ROWS]
        data, tripped = source.take(rows), source.tripped[rows]
        steps = round(effort * STEPS * np.sqrt(len(data) / USUAL_ROWS))
        choices = layout.action_size if layout.discrete else 0
        inputs, outputs = _inputs(data.observations, data.actions, choices), effects(data)
        after, size = data.next_observations, layout.observation_shape[0]
        known, width = data.next_known, 96 if size <= 16 else 160
        walls = find_walls(after[known] if known.any() else data.observations)
        sides = censoring(after, known, walls)
        forward = Regression.fit(inputs, outputs, width, steps, rng, device, sides)
        # Rewards and endings depend on where a step arrives, so an unknown arrival is predicted.
        after[~known] = data.observations[~known] + forward(inputs[~known]).effects[:, 1:]
        arrival, step = (
            Regression.fit(seen, outputs[:, :1], 48, 2 * steps // 3, rng, device)
            for seen in _reward_inputs(inputs, after)
        )
        ending = Network.fit(
            (after - forward.centre[:size]) * inverse(forward.scale[:size]),
            tripped[:, None],
            *(48, 2 * steps // 3 if tripped.any() else 0, rng, device),
        )
        if not tripped.any():
            ending.last[-1] = NEVER_ENDS
        expected = forward(inputs[:USUAL_ROWS]).effects
        left = uncensored(outputs[:USUAL_ROWS], expected, sides[:USUAL_ROWS]) - expected
        # For normal noise this is the standard deviation.
        noise = np.median(np.abs(left), axis=0) / 0.6745
        bounds = extent(np.vstack([source.visited, after]))
        sample = inputs[:SAMPLE_ROWS].astype(np.float32)
        views = zip((arrival, step), _reward_inputs(inputs, after), strict=True)
        misses = [f(x[:SAMPLE_ROWS]).effects[:, 0] - outputs[:SAMPLE_ROWS, 0] for f, x in views]
        errors = np.median(np.abs([*misses, left[:SAMPLE_ROWS, 0]]), axis=1)
        networks = forward, arrival, step, ending
        return cls(choices, *networks, noise, errors, bounds, walls, sample, seed)

    @property
    def size(self) -> int:
        """D, the number of observation columns."""
        return self.bounds.shape[1]

    def inputs(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _inputs(observations, actions, self.choices)

    def predict(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """`[N, 1 + D]`: the reward and the change of observation."""
        found = self.forward(self.inputs(observations, actions)).effects
        found[:, 1:] = found[:, 1:].clip(*(wall - observations for wall in self.walls))
        return found

    def reward(self, view: int, inputs: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`[N]`: by `arrival_reward` if `view` is 0, `step_reward` if 1, and `forward` if 2."""
        function, seen = self.reward_view(view, inputs, after)
        return function(seen).effects[:, 0]

    def reward_view(
        self, view: int, inputs: np.ndarray, after: np.ndarray
    ) -> tuple[Regression, np.ndarray]:
        """The regression that `reward` calls, and its inputs."""
        functions = self.arrival_reward, self.step_reward, self.forward
        return functions[view], (*_reward_inputs(inputs, after), inputs)[view]

    def structure(self) -> np.ndarray:
        """`[D]`: whether a column's moves depend on the action or on another column."""
        changes = self.forward(self.sample).effects[:, 1:]
        changes -= changes.mean(axis=0)
        own = self.standardised(self.sample[:, : self.size])
        own -= own.mean(axis=0)
        changes -= own * (own * changes).sum(axis=0) * inverse(np.square(own).sum(axis=0))
        by_chance = 3 * self.sample.shape[1] / len(self.sample)
        return changes.var(axis=0) > (MIN_STRUCTURE + by_chance) * np.square(self.noise[1:])

    def standardised(self, observations: np.ndarray) -> np.ndarray:
        centre, scale = self.forward.centre[: self.size], self.forward.scale[: self.size]
        return (observations - centre) * inverse(scale)


def _inputs(observations: np.ndarray, actions: np.ndarray, choices: int) -> np.ndarray:
    coded = actions[:, None] == np.arange(choices) if choices else actions
    return np.hstack([observations, coded], dtype=np.float64)


def _reward_inputs(inputs: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    before, actions = np.hsplit(inputs, [after.shape[1]])
    return np.hstack([after, actions]), np.hstack([inputs, after - before])
