"""The held-out estimator of λ*. docs/prediction.md explains the method."""

import time

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.estimate import counts, decomposition
from adaptlam.estimate.density import density
from adaptlam.estimate.regressions import held_out_fits, pilot_backups
from adaptlam.progress import Progress
from adaptlam.results import Cost, Prediction
from adaptlam.spec import Spec
from adaptlam.theory.bounds import optimal_lambda

DEFAULT_PILOT_STEPS = 1000
# The regressions see at most 128 rows a step, so more source rows would only cost backups.
MOST_SOURCE_ROWS = 200_000
LOW_OVERLAP = 0.25
WIDE = 0.5


def pilot_steps(spec: Spec) -> int:
    return spec.pilot_steps or min(spec.steps, DEFAULT_PILOT_STEPS)


def predict_lambda(pair: Pair, spec: Spec, progress: Progress) -> Prediction:
    started, rng = time.process_time(), np.random.default_rng(spec.seed)
    steps = pilot_steps(spec)
    groups, fold = splits.split(pair.target, spec.folds, spec.seed)
    if len(pair.source) > MOST_SOURCE_ROWS:
        pair = Pair(pair.target, splits.cut(pair.source, MOST_SOURCE_ROWS, spec.seed))

    tabular = spec.algo == "tabular"
    member_steps = steps if tabular else steps * (2 + 2 * spec.folds)
    with progress.stage("Predicting λ", member_steps) as advance:
        backups = pilot_backups(pair, spec, steps, advance)
        if tabular:
            fits = counts.held_out_means(pair, backups, fold)
            beta, overlap = counts.count_ratios(pair)
        else:
            fits = held_out_fits(pair, backups, fold, spec, steps, advance)
            beta, overlap = density(pair, groups, fold, rng)

    terms = np.stack(
        [
            decomposition.error_terms(fits.y, fits.source, from_target, spec.folds)
            for from_target in fits.targets
        ]
    )
    rewarded = pair.target.rewards.any() or pair.source.rewards.any()
    if not rewarded or np.ptp(np.concatenate(backups)) == 0:
        # With nothing to learn, the fits differ only by the noise of their initial weights.
        terms[:] = 0
    varsigma, xi = decomposition.blend(terms.mean(axis=-1), beta)
    lam = float(optimal_lambda(varsigma, xi, beta))
    low, high = decomposition.bootstrap(terms, groups, beta, rng)

    warnings = []
    if varsigma == xi == 0:
        low, high = 0.0, 1.0
        warnings.append(
            "ς and ξ are both 0, so the data cannot tell which λ is best; 0.5 is a placeholder."
        )
    elif high - low > WIDE:
        warnings.append("The predicted λ is very uncertain. More target episodes would narrow it.")
    if overlap < LOW_OVERLAP:
        warnings.append(
            f"The datasets barely overlap ({overlap:.0%}): the source rarely visits the target's "
            "states and actions, so β and the predicted λ are rough."
        )
    if groups.max() + 1 > pair.target.episodes:
        warnings.append(
            f"The target's episodes are too few or too uneven for {spec.folds} folds, so blocks of "
            "steps were held out instead. The interval is probably too narrow."
        )
    return Prediction(
        lam=lam,
        interval=(min(low, lam), max(high, lam)),
        varsigma=varsigma,
        xi=xi,
        beta=beta,
        method="held-out",
        warnings=tuple(warnings),
        cost=Cost(gradient_steps=member_steps, cpu_seconds=time.process_time() - started),
    )
