"""The shapes that a difference between two domains may take, as features of (s, a)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adaptlam.dynamics.evidence import Prior
from adaptlam.dynamics.source import SourceModel, inverse, spread

WAVES, COMPONENTS, RAMPS = 32, 24, 6
# Cautions, as in `Prior`. A small group, or one among many, more often fits by chance.
WIDE, NARROW, LIKELY_INPUT, OTHER_INPUT = 2.0, 3.0, 4.0, 8.0


class Design(NamedTuple):
    """The features of some rows, for K = 1 + D outputs."""

    given: np.ndarray
    """`[N, K]`: the source model's effects, in the columns' units."""
    shared: np.ndarray
    """`[N, S]`, for every output: a constant, the inputs, random waves, the source network's
    hidden layer, and ramps along each continuous action, for dead zones and saturation."""
    own: np.ndarray
    """`[K, N, 2 + RAMPS]`: for one output: the source's effect on it, the actions' part of that
    effect, and ramps along the column itself."""

    def times(self, weights: np.ndarray) -> np.ndarray:
        """`[N, K]`, for weights `[K, F]` on the shared features and then on the own."""
        shared, own = np.hsplit(weights, [self.shared.shape[1]])
        return self.shared @ shared.T + (self.own @ own[:, :, None])[:, :, 0].T


@dataclass(frozen=True, eq=False)
class Features:
    """Each is near unit size over the source's rows. Only the linear ones grow without limit."""

    centre: np.ndarray
    scale: np.ndarray
    knots: np.ndarray
    """`[I, RAMPS + 1]`: quantiles of the target's standardised inputs."""
    waves: np.ndarray
    """`[I + 1, WAVES]`: random frequencies, then phases."""
    components: np.ndarray
    """`[width + 1, COMPONENTS]`: the main directions of the source network's hidden layer."""
    effect_scale: np.ndarray
    shared_mean: np.ndarray
    own_mean: np.ndarray
    """Less their means in the target, no feature but the constant can explain an offset. In narrow
    logs many others could, and each would extrapolate in a way of its own."""

    @classmethod
    def fit(cls, source: SourceModel, inputs: np.ndarray, alone: bool) -> "Features":
        """For the target's `inputs` `[N, I]`. If `alone`, they owe nothing to the source."""
        rng, count = np.random.default_rng([source.seed, 0xFEA]), inputs.shape[1]
        centre, scale = inputs.mean(axis=0), spread(inputs)
        if not alone:
            scale = np.maximum(scale, source.forward.scale)
        x = (inputs - centre) * inverse(scale)
        frequencies = rng.normal(0, 1.5 / np.sqrt(count), (count, WAVES))
        waves = np.vstack([frequencies, rng.uniform(0, 2 * np.pi, WAVES)])
        effects, hidden = source.forward(source.sample)
        mean = hidden.mean(axis=0, dtype=np.float64)
        sizes, axes = np.linalg.eigh(np.cov(hidden.T, bias=True))
        axes = axes[:, -COMPONENTS:] * inverse(
            np.sqrt(sizes[-COMPONENTS:].clip(0).mean(keepdims=True))
        )
        uncentred = cls(
            centre,
            scale,
            np.quantile(x, np.linspace(0.02, 0.98, RAMPS + 1), axis=0).T,
            waves,
            np.vstack([axes, -mean @ axes]) * (not alone),
            spread(effects) * (not alone),
            *np.zeros((2, 1)),
        )
        _, shared, own = uncentred(source, inputs)
        shared_mean = np.append(0, shared[:, 1:].mean(axis=0))
        return replace(uncentred, shared_mean=shared_mean, own_mean=own.mean(axis=1, keepdims=True))

    def __call__(self, source: SourceModel, inputs: np.ndarray) -> Design:
        size, rows = source.size, len(inputs)
        x = (inputs - self.centre) * inverse(self.scale)
        given, hidden = source.forward(inputs)
        resting = np.hstack([inputs[:, :size], np.tile(source.forward.centre[size:], (rows, 1))])
        forced = given - source.forward(resting).effects
        rises = np.diff(self.knots)
        steep = inverse(np.where(rises > 1e-3, rises, 0))
        ramps = ((x[:, :, None] - self.knots[:, :-1]) * steep).clip(0, 1)
        shared = [
            np.ones((rows, 1)),
            x,
            np.cos(x @ self.waves[:-1] + self.waves[-1]),
            hidden @ self.components[:-1] + self.components[-1],
            ramps[:, size : size if source.choices else None].reshape(rows, -1),
        ]
        own = np.zeros((1 + size, rows, 2 + RAMPS))
        own[:, :, 0] = (given * inverse(self.effect_scale)).T
        own[:, :, 1] = (forced * inverse(self.effect_scale)).T
        own[1:, :, 2:] = ramps[:, :size].transpose(1, 0, 2)
        return Design(given, np.hstack(shared) - self.shared_mean, own - self.own_mean)

    @property
    def smooth(self) -> int:
        """How many of the shared features come first: the constant, the inputs and the waves."""
        return 1 + len(self.centre) + WAVES

    def prior(self, source: SourceModel, output: int) -> Prior:
        """Which of an output's features are switched on and off together."""
        size, count = source.size, len(self.centre)
        levers = 0 if source.choices else count - size
        shared = [(1, NARROW), (size, NARROW), (count - size, WIDE), (WAVES, WIDE)]
        shared += [(COMPONENTS, WIDE), *[(RAMPS, WIDE)] * levers]
        widths, cautions = zip(*shared, (1, NARROW), (1, NARROW), (RAMPS, WIDE), strict=True)
        blocks = np.repeat(np.eye(len(widths)), widths, axis=1)
        singles = np.eye(count, blocks.shape[1], 1)
        likely = (np.arange(count) >= size) | (np.arange(count) == output - 1)
        # A simulator tends to have the right couplings, with the wrong strengths.
        slopes = source.forward.slopes[:, output] * inverse(self.effect_scale)[output]
        return Prior(
            np.vstack([blocks, np.square(slopes) @ singles, singles]),
            np.array([*cautions, WIDE, *np.where(likely, LIKELY_INPUT, OTHER_INPUT)]),
        )
