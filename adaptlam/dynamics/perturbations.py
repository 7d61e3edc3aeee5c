"""Errors that the model may have and that the logs cannot rule out.

Refitting on other episodes does not reveal them. If one controller made the logs and hardly moved
a valve, every fit keeps the source's gain for that valve, right or wrong. So the error is given a
Gaussian process, conditioned on being small at the logs. Its prior is as wide as the source has
proved wrong where it could be checked.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.columns import inverse, lasting_variance
from adaptlam.dynamics.difference import WAVES
from adaptlam.dynamics.model import PlantModel

# The prior's size, as a share of a column's usual effect: for a source with no bias in sight, and
# for each unit of the bias seen in that column and in the average column.
MIN_PRIOR, PER_BIAS = 0.05, 0.5
# The curved part of an error, beside its offset and its slope.
WAVE_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Perturbations:
    """Of the weights of the model's S smooth features, for each of the `1 + D` effects."""

    model: PlantModel
    axes: np.ndarray
    """`[S, S]`: the directions in which the logs inform independently, each of the prior's size."""
    information: np.ndarray
    """`[1 + D, S]`: the precision that the logs add along each, over the prior's."""
    prior: np.ndarray
    """`[1 + D]`: a standard deviation, in the columns' units."""
    bias: float
    """How large the correction is, as a share of the average column's usual effect."""

    @classmethod
    def of(cls, model: PlantModel) -> "Perturbations":
        count = model.inputs.shape[1]
        sizes = np.repeat([1, count**-0.5, WAVE_SHARE * np.sqrt(2 / WAVES)], [1, count, WAVES])
        x = model.features.smooth(model.inputs) * sizes
        spectrum, axes = np.linalg.eigh(x.T @ x)
        usual, biases = _biases(model)
        bias = float(biases[model.plant.fitted].mean())
        prior = usual * (MIN_PRIOR + PER_BIAS * (biases + bias)) * model.plant.fitted
        signal = np.square(prior) * inverse(lasting_variance(model.errors))
        information = signal[:, None] * spectrum.clip(0)
        return cls(model, sizes[:, None] * axes, information, prior, bias)

    def deviations(self, times: float = 1) -> np.ndarray:
        """`[1 + D, S]`: along the axes, given `times` as many such logs."""
        return self.prior[:, None] / np.sqrt(1 + times * self.information)

    def along_axes(self, inputs: Tensor) -> np.ndarray:
        """`[N, S]`: the features of some steps."""
        return self.model.features.smooth(inputs) @ self.axes

    def draw(self, pairs: int, rng: np.random.Generator) -> Tensor:
        """`[2 * pairs, 1 + D, F]`, for `PlantModel.reset`: each draw, then its opposite."""
        drawn = rng.standard_normal((pairs, 1, *self.information.shape)) * self.deviations()
        both = torch.tensor(np.concatenate([drawn, -drawn], axis=1) @ self.axes.T).flatten(0, 1)
        return torch.nn.functional.pad(both, (0, self.model.weights.shape[2] - len(self.axes)))


def _biases(model: PlantModel) -> np.ndarray:
    """`[2, 1 + D]`: each effect's usual size, and its correction's size over that."""
    sizes, biases = [], []
    for inputs in (model.inputs, model.source.sample):
        given, corrected = model.source.predict(inputs).numpy(), model.predict(inputs).numpy()
        sizes += [given.std(axis=0), corrected.std(axis=0)]
        biases.append(np.sqrt(np.square(corrected - given).mean(axis=0)))
    usual = np.max(sizes, axis=0)
    return np.stack([usual, (np.max(biases, axis=0) * inverse(usual)).clip(max=2)])
