"""Errors that the model may have and that the logs cannot rule out.

Refitting on other episodes does not reveal them. If one controller made the logs and hardly moved
a valve, every fit keeps the source's gain for that valve, right or wrong. So the error is given a
Gaussian process, conditioned on being small at the logs. Its prior is as wide as the source has
proved wrong where it could be checked. With memory, it is the one of `dynamics.prior`.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.difference import WAVES
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.prior import priors
from adaptlam.dynamics.sizes import inverse, lasting_variance

# The prior's size, as a share of a column's usual effect: for a source with no bias in sight, and
# for each unit of the bias seen in that column and in the average column.
MIN_PRIOR, PER_BIAS = 0.05, 0.5
# With memory: the prior's limits are taken to lie two standard deviations out.
OF_LARGEST = 0.5
# The curved part of an error, beside its offset and its slope.
WAVE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Perturbations:
    """Of the difference's F weights, for each of the `1 + D` effects."""

    model: PlantModel
    axes: np.ndarray
    """`[1 + D, F, S]`: directions that the logs inform independently, at the prior's size."""
    information: np.ndarray
    """`[1 + D, S]`: the precision that the logs add along each, over the prior's."""
    prior: np.ndarray
    """`[1 + D]`: what the axes are multiplied by."""
    bias: float
    """How large the correction is, as a share of the average column's usual effect."""

    @classmethod
    def of(cls, model: PlantModel) -> "Perturbations":
        (usual, biases), x = _biases(model), model.features(model.inputs).numpy()
        bias = float(biases[model.plant.fitted].mean())
        if model.plant.layout.memory:
            roots, prior = _roots_with_memory(model), np.full(len(biases), OF_LARGEST)
        else:
            count = model.inputs.shape[1]
            sizes = np.repeat([1, count**-0.5, WAVE_SHARE * np.sqrt(2 / WAVES)], [1, count, WAVES])
            roots = np.eye(x.shape[1], len(sizes))[None] * sizes
            prior = usual * (MIN_PRIOR + PER_BIAS * (biases + bias))
        spectrum, axes = np.linalg.eigh(roots.mT @ (x.T @ x) @ roots)
        prior *= model.plant.fitted
        signal = np.square(prior) * inverse(lasting_variance(model.errors))
        return cls(model, roots @ axes, signal[:, None] * spectrum.clip(0), prior, bias)

    def deviations(self, times: float = 1) -> np.ndarray:
        """`[1 + D, S]`: along the axes, given `times` as many such logs."""
        return self.prior[:, None] / np.sqrt(1 + times * self.information)

    def along_axes(self, inputs: Tensor, weights: np.ndarray) -> np.ndarray:
        """`[1 + D, S]`: the features of some steps, averaged with `weights` `[N]`."""
        return np.average(self.model.features(inputs).numpy(), axis=0, weights=weights) @ self.axes

    def draw(self, pairs: int, rng: np.random.Generator) -> Tensor:
        """`[2 * pairs, 1 + D, F]`, for `PlantModel.reset`: each draw, then its opposite."""
        drawn = rng.standard_normal((pairs, 1, *self.information.shape)) * self.deviations()
        both = np.concatenate([drawn, -drawn], axis=1).reshape(2 * pairs, *drawn.shape[2:])
        return torch.tensor((both.swapaxes(0, 1) @ self.axes.mT).swapaxes(0, 1))


def _roots_with_memory(model: PlantModel) -> np.ndarray:
    """`[1 + D, F, W]`: of the covariance that the difference was fitted with, before the logs."""
    found = []
    for basis, groups, largest in priors(model.features, model.source, model.inputs):
        # The logs settle the constant, whose own limit is infinite.
        sizes = np.where(np.isfinite(largest), largest, np.sort(largest)[-2])
        found.append(basis * (sizes / np.sqrt(groups.sum(axis=1).clip(1)) @ groups))
    return np.stack(found)


def _biases(model: PlantModel) -> np.ndarray:
    """`[2, 1 + D]`: each effect's usual size, and its correction's size over that."""
    sizes, biases = [], []
    for inputs in (model.inputs, model.source.sample):
        given, corrected = model.source.predict(inputs).numpy(), model.predict(inputs).numpy()
        sizes += [given.std(axis=0), corrected.std(axis=0)]
        biases.append(np.sqrt(np.square(corrected - given).mean(axis=0)))
    usual = np.max(sizes, axis=0)
    return np.stack([usual, (np.max(biases, axis=0) * inverse(usual)).clip(max=2)])
