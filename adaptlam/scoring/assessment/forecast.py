"""What assessing a policy would probably give with twice as many logs of the same controller."""

import numpy as np
from scipy.special import ndtr, stdtrit

from adaptlam.runs.assessment import Forecast
from adaptlam.scoring.assessment.ensemble import Ensemble
from adaptlam.scoring.assessment.estimates import LEVEL, NORMAL, Estimate
from adaptlam.scoring.assessment.trial import Trial
from adaptlam.scoring.assessment.verdict import least_gain


def forecast(ensemble: Ensemble, trial: Trial, estimate: Estimate, gain: Estimate) -> Forecast:
    """The model's part narrows only as far as more logs inform about where the policy goes."""
    perturbations, (seen, actions, alive) = ensemble.perturbations, trial.steps()
    x = perturbations.features(ensemble.members[0].source, seen, actions)
    usual = np.square(np.average(x, axis=0, weights=alive))
    now, then = (usual @ np.square(perturbations.deviations(times)) for times in (1, 2))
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
        transitions=2 * len(ensemble.held_out),
        interval_width=2 * later.half_width,
        chance_better=float(ndtr((gain.mean - least_gain(later_gain)) / shift)),
    )
