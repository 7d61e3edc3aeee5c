"""What assessing a policy would probably give with twice as many logs of the same controller."""

import numpy as np
import torch
from scipy.special import ndtr, stdtrit

from adaptlam.assessment.estimates import LEVEL, NORMAL, Estimate
from adaptlam.assessment.trial import Trial
from adaptlam.assessment.verdict import MARGIN
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.runs.assessment import Forecast


def forecast(
    perturbations: Perturbations, trial: Trial, estimate: Estimate, gain: Estimate
) -> Forecast:
    """The model's part narrows only as far as more logs inform about where the policy goes."""
    inputs, alive = (part[:, trial.plain] for part in (trial.paths.inputs, trial.paths.alive))
    x = perturbations.along_axes(torch.tensor(inputs).flatten(0, 1))
    usual = np.square(np.average(x, axis=0, weights=alive.ravel()))
    now, then = (np.square(perturbations.deviations(times)) @ usual for times in (1, 2))
    model = np.sqrt((then[now > 0] / now[now > 0]).mean()) if now.any() else 1
    count = max(trial.episodes, 4)
    before, after = stdtrit([count - 1, 2 * count - 1], (1 + LEVEL) / 2)
    sampling = after / before / np.sqrt(2)
    later, later_gain = (
        e._replace(sampling=e.sampling * sampling, model=e.model * model) for e in (estimate, gain)
    )
    # New rows move the estimate by as much as they take from its variance.
    shift = np.sqrt(max(gain.half_width**2 - later_gain.half_width**2, 1e-30)) / NORMAL
    return Forecast(
        transitions=2 * len(perturbations.model.logs),
        interval_width=2 * later.half_width,
        chance_better=float(ndtr((gain.mean - MARGIN * later_gain.half_width) / shift)),
    )
