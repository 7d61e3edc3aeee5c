"""The difference between the target's moves and the source's, as a Bayesian linear regression.

Its features come in groups, and the evidence switches off those that the logs do not support. So
equal systems get almost no correction.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor
from torch.nn.functional import hardtanh

from adaptlam.dynamics.columns import uncensored
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.dynamics.source import SourceModel

WAVES, RAMPS = 32, 6
# A group stays on only if it explains this many times what chance would.
THRESHOLD = 3.0
ROUGH_ROUNDS, ROUNDS, CENSORED_ROUNDS = 4, 12, 5
# Residuals that are more alike than this from step to step are no sensor's noise.
MAX_NOISE_CORRELATION = 0.1


@dataclass(frozen=True, eq=False)
class Features:
    """A constant, a step's inputs, random waves of them, and ramps along each continuous action.

    The ramps fit dead zones and saturation. Each feature is near unit size over the source's rows,
    and only the linear ones grow without limit.
    """

    plant: Plant
    centre: Tensor
    per_unit: Tensor
    waves: Tensor
    """`[I + 1, WAVES]`: random frequencies, then phases."""
    knots: Tensor
    """`[2, A, RAMPS]`: where each ramp starts, at a quantile of the logs, and its slope."""
    mean: Tensor | float = 0.0
    """Features are centred on the logs, so that an offset is fitted by the constant. In narrow logs
    many others could fit it, and each would extrapolate differently."""

    @classmethod
    def fit(cls, plant: Plant, source: SourceModel, inputs: Tensor) -> "Features":
        """For the target's `inputs`."""
        rng, logged = np.random.default_rng([source.seed, 0xFEA]), inputs.numpy()
        centre, count = logged.mean(axis=0), logged.shape[1]
        per_unit = inverse(np.maximum(spread(logged), source.forward.scale))
        frequencies = rng.normal(0, 1.5 / np.sqrt(count - plant.layout.past_size), (count, WAVES))
        # Spread over a long past too, the waves would be noise.
        frequencies[plant.past] = 0
        waves = np.vstack([frequencies, rng.uniform(0, 2 * np.pi, WAVES)])
        actions = ((logged - centre) * per_unit)[:, plant.actions]
        levels = np.linspace(0.02, 0.98, 1 if plant.layout.discrete else RAMPS + 1)
        quantiles = np.quantile(actions, levels, axis=0).T
        rises = np.diff(quantiles)
        knots = np.stack([quantiles[:, :-1], inverse(np.where(rises > 1e-3, rises, 0))])
        uncentred = cls(plant, *map(torch.tensor, (centre, per_unit, waves, knots)))
        mean = uncentred(inputs).mean(dim=0)
        mean[0] = 0
        return replace(uncentred, mean=mean)

    def __call__(self, inputs: Tensor) -> Tensor:
        """`[N, F]`"""
        x = (inputs - self.centre) * self.per_unit
        waves, ramps = (torch.addmm(offsets, x, slopes) for offsets, slopes in self._projections)
        return (
            torch.cat([x.new_ones(len(x), 1), x, waves.cos(), hardtanh(ramps, 0, 1)], 1) - self.mean
        )

    @cached_property
    def _projections(self) -> tuple[tuple[Tensor, Tensor], ...]:
        """The offsets and slopes of the waves' angles, and of the ramps."""
        starts, slopes = self.knots
        rising = self.waves.new_zeros(len(self.centre), slopes.numel())
        rising[self.plant.actions] = torch.block_diag(*slopes)
        return (self.waves[-1], self.waves[:-1]), (-(starts * slopes).flatten(), rising)

    def smooth(self, inputs: Tensor) -> np.ndarray:
        """`[N, S]`: those that come before the ramps."""
        return self(inputs)[:, : 1 + len(self.centre) + WAVES].numpy()

    @property
    def groups(self) -> np.ndarray:
        """`[G, F]`: 1 for the features that are switched on and off together."""
        size, actions = self.plant.size, self.plant.layout.action_size
        widths = [1, size, actions, len(self.centre) - size - actions, WAVES]
        widths += [self.knots.shape[2]] * actions
        group = np.repeat(np.arange(len(widths)), widths)
        # A dead time of another length shows in a few of the earlier actions.
        earlier = self.plant.action_places[1:]
        group[1 + earlier] = len(widths) + np.arange(len(earlier))[:, None]
        return 1.0 * (group == np.arange(len(widths) + len(earlier))[:, None])


class ColumnMisses(NamedTuple):
    """One column of the target's rows."""

    left: np.ndarray
    """`[N]`: what the source's model misses."""
    sides: np.ndarray
    """`[N]`: as `censoring` gives them."""
    follows: np.ndarray
    """`[N]`: whether the row before is the step before."""
    negligible: float
    """A difference of this size is not worth fitting."""


def fit_difference(
    x: np.ndarray, gram: np.ndarray, groups: np.ndarray, largest: np.ndarray, column: ColumnMisses
) -> np.ndarray:
    """The weights `[F]` of features `x` `[N, F]`, whose products are `gram`.

    `groups` and `largest` are as in `Prior`.
    """
    left, sides, follows, negligible = column
    y = uncensored(left, np.zeros(1), sides)
    if (size := np.sqrt(np.square(y).mean())) <= negligible:
        return np.zeros(x.shape[1])
    left, y, min_noise = left / size, y / size, max((negligible / size) ** 2, 1e-6)
    caps = (largest / size) ** 2 / groups.sum(axis=1).clip(1)
    variances = _variances(gram, y @ x, y, groups, THRESHOLD, min_noise, caps, ROUGH_ROUNDS)
    for _ in range(CENSORED_ROUNDS if sides.any() else 0):
        y = uncensored(left, x @ _weights(gram, y @ x, variances), sides)

    # A sensor's noise enters one step's change and leaves in the next, which looks like a pull
    # toward the logs' mean. The previous residual takes that up, and its weight is then dropped.
    residuals = y - x @ _weights(gram, y @ x, variances)
    previous = np.roll(residuals, 1) * follows
    previous *= previous @ residuals < MAX_NOISE_CORRELATION * (residuals @ residuals)
    gram, groups, cross = (
        np.pad(gram, (0, 1)),
        np.pad(groups, (0, 1)),
        np.append(y @ x, y @ previous),
    )
    gram[-1] = gram[:, -1] = np.append(previous @ x, previous @ previous)
    groups[-1, -1] = 1
    thresholds = np.append(np.full(len(groups) - 1, THRESHOLD), 0.5)
    variances = _variances(
        gram, cross, y, groups, thresholds, min_noise, np.append(caps, np.inf), ROUNDS
    )
    return size * _weights(gram, cross, variances)[:-1]


def _variances(
    gram: np.ndarray,
    cross: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray,
    thresholds: np.ndarray | float,
    min_noise: float,
    caps: np.ndarray,
    rounds: int,
) -> np.ndarray:
    """Each weight's prior variance `[F]`, over the noise's, by MacKay's fixed point.

    With thresholds of 1 that maximises the evidence. A variance that is negligible becomes 0.
    """
    sizes, square = gram.diagonal(), y @ y
    noise = max(square / len(y), min_noise)
    strengths = np.minimum(0.1 * square / np.maximum(groups @ sizes, 0.01 * len(y)), caps)
    for _ in range(rounds):
        relative = strengths @ groups / noise
        if not len(on := np.flatnonzero(relative * sizes > 0.01)):
            break
        root = np.sqrt(relative[on])
        system = gram[on][:, on] * root * root[:, None] + np.eye(len(on))
        factor = lapack.dtrtri(lapack.dpotrf(system, lower=1)[0], lower=1)[0]
        whitened = factor.T @ (factor @ (root * cross[on]))
        determined = (1 - np.square(factor).sum(axis=0)).clip(1e-12)
        explained, expected = (
            groups[:, on] @ np.square(whitened) / noise,
            groups[:, on] @ determined,
        )
        strengths = strengths * explained / np.maximum(thresholds * expected, 1e-300)
        strengths = np.minimum(strengths, caps)
        left = square - whitened @ (root * cross[on]) - whitened @ whitened
        noise = max(left / max(len(y) - determined.sum(), 1), min_noise)
    relative = strengths @ groups / noise
    return np.where(relative * sizes > 0.01, relative, 0)


def _weights(gram: np.ndarray, cross: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The posterior mean `[F]`."""
    found, on = np.zeros(len(cross)), np.flatnonzero(variances)
    found[on] = np.linalg.solve(gram[on][:, on] + np.diag(1 / variances[on]), cross[on])
    return found
