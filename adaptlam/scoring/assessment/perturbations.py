"""Errors that the model may have and that the logs cannot rule out.

Refitting on other episodes does not reveal them. If one controller made the logs and hardly moved
a valve, every fit keeps the source's gain for that valve, right or wrong. So the error is given a
Gaussian process, conditioned on being small at the logs. Its prior is as wide as the source has
proved wrong where it could be checked.
"""

from dataclasses import dataclass

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.excitation import lasting_variance
from adaptlam.dynamics.source import SourceModel, inverse, spread
from adaptlam.dynamics.target import TargetModel

WAVES, WAVE_SHARE = 24, 0.5
# The prior's size, as a share of a column's usual effect: for a source with no fault in sight,
# and for each unit of the fault seen in that column and in the average column.
LEAST, PER_OWN_FAULT, PER_MEAN_FAULT = 0.05, 0.5, 0.5
MOST_ROWS = 600


@dataclass(frozen=True, eq=False)
class Perturbations:
    """Linear in F features of (s, a), for each of the `1 + D` effects."""

    centre: np.ndarray
    scale: np.ndarray
    waves: np.ndarray
    axes: np.ndarray
    """`[F, F]`: the directions in which the logs inform independently."""
    information: np.ndarray
    """`[F, 1 + D]`: the precision that the logs add along each, over the prior's."""
    prior: np.ndarray
    """`[1 + D]`: a standard deviation, in the columns' units."""
    fault: float
    """How large the correction is, as a share of the average column's usual effect."""

    @classmethod
    def fit(
        cls, model: TargetModel, target: Transitions, source: Transitions, residuals: np.ndarray
    ) -> "Perturbations":
        """`residuals` `[N, 1 + D]` are the model's errors on the target's rows, held out."""
        rng = np.random.default_rng(0x9E7)
        logs, some = sample(target), sample(source)
        inputs = model.source.inputs(target.observations, target.actions)
        wide = model.source.inputs(some.observations, some.actions)
        size = inputs.shape[1]
        waves = np.vstack(
            [rng.normal(0, 1.5 / np.sqrt(size), (size, WAVES)), rng.uniform(0, 2 * np.pi, WAVES)]
        )
        centre, scale = inputs.mean(axis=0), np.maximum(spread(inputs), spread(wide))
        features = _features((inputs - centre) * inverse(scale), waves)
        spectrum, axes = np.linalg.eigh(features.T @ features)
        usual, faults = _faults(model, logs, some)
        fault = float(faults.mean())
        prior = usual * (LEAST + PER_OWN_FAULT * faults + PER_MEAN_FAULT * fault)
        signal = np.square(prior) * inverse(lasting_variance(residuals))
        return cls(centre, scale, waves, axes, spectrum.clip(0)[:, None] * signal, prior, fault)

    def features(self, source: SourceModel, seen: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """`[N, F]`, for observations `[N, D]` and their actions."""
        x = (source.inputs(seen, actions) - self.centre) * inverse(self.scale)
        return _features(x, self.waves) @ self.axes

    def deviations(self, times: float = 1) -> np.ndarray:
        """`[F, 1 + D]`: of the features' weights, given `times` as many such logs."""
        return self.prior / np.sqrt(1 + times * self.information)

    def draw(self, pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Weights `[2 * pairs, F, 1 + D]`. Each draw is followed by its opposite."""
        drawn = rng.standard_normal((pairs, 1, *self.information.shape)) * self.deviations()
        return np.concatenate([drawn, -drawn], axis=1).reshape(-1, *self.information.shape)


def sample(data: Transitions) -> Transitions:
    return data.take(np.unique(np.linspace(0, len(data) - 1, MOST_ROWS).astype(int)))


def _features(x: np.ndarray, waves: np.ndarray) -> np.ndarray:
    bends = np.cos(x @ waves[:-1] + waves[-1]) * WAVE_SHARE * np.sqrt(2 / WAVES)
    return np.hstack([np.ones((len(x), 1)), x / np.sqrt(x.shape[1]), bends])


def _faults(model: TargetModel, logs: Transitions, source: Transitions) -> np.ndarray:
    """`[2, 1 + D]`: each effect's usual size, and its correction's size over that."""
    sizes, faults = [], []
    for data in (logs, source):
        seen, actions = data.observations, data.actions
        given = model.source.predict(seen, actions)
        corrected = model.mean_effects(seen, actions)
        sizes += [given.std(axis=0), corrected.std(axis=0)]
        faults.append(np.sqrt(np.square(corrected - given).mean(axis=0)))
    usual = np.max(sizes, axis=0)
    return np.stack([usual, (np.max(faults, axis=0) * inverse(usual)).clip(max=2)])
