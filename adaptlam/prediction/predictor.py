"""Corollary 2's λ from the two datasets. docs/prediction.md explains the method."""

import time
from itertools import product

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.errors import RunError
from adaptlam.prediction import decomposition
from adaptlam.prediction.counts import Counts
from adaptlam.prediction.density import density
from adaptlam.prediction.regressions import Regressions
from adaptlam.prediction.shortfall import shortfall_lambda
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.progress import Progress
from adaptlam.runs.results import Cost, Estimate, Interval, Prediction
from adaptlam.settings.groups import PredictorSettings
from adaptlam.training.build import AnyPack, make_pack
from adaptlam.training.pack import Member

MOST_PILOT_STEPS = 1000
MOST_ROWS = 20_000
# Resampling shows the estimate's noise but not the formula's error, so the interval is widened.
# With these, nine in ten of the benchmark's tuning cases have a nearly best λ inside it.
MARGIN = {"tabular": 0.0, "neural": 0.15}
LOW_OVERLAP = 0.25
WIDE = 0.5


def pilot_steps(settings: PredictorSettings) -> int:
    wanted = settings.steps if settings.algo == "tabular" else max(settings.steps // 2, 1)
    return settings.pilot_steps or min(wanted, MOST_PILOT_STEPS)


class Predictor:
    """All that depends on the data alone, ready to be asked about any value function."""

    def __init__(self, pair: Pair, settings: PredictorSettings) -> None:
        table = pair.layout.observation_kind == "state" and pair.layout.discrete
        whole, self.settings = pair.target, settings
        cuts = (splits.at_most(data, MOST_ROWS, settings.seed) for data in (whole, pair.source))
        self.pair = pair if table else pair.replacing(*cuts)
        # The variance of a fit falls as one over its rows.
        self._scale = np.array([[len(self.pair.target) / len(whole)], [1]])
        self.groups, fold = splits.split(self.pair.target, settings.folds, settings.seed)
        self.fits = Counts(pair) if table else Regressions(self.pair, fold, settings.seed)
        if isinstance(self.fits, Counts):
            self.density = self.fits.density()
        else:
            self.density = density(
                self.pair, self.groups, fold, np.random.default_rng(settings.seed)
            )
        self.cells = {"mean": np.zeros_like(fold), "max": self.fits.cells()}

    def backups(self, pack: AnyPack) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each member, y = r + γ(1 − terminated)·V(s') in the target and in the source."""

        def of(data: Transitions) -> np.ndarray:
            values = pack.values(data.frames)[:, data.next_frame_index].astype(np.float64)
            return data.rewards + self.settings.gamma * ~data.terminated * np.nan_to_num(values)

        return list(zip(of(self.pair.target), of(self.pair.source), strict=True))

    def terms(self, backups: tuple[np.ndarray, np.ndarray], method: str) -> np.ndarray:
        rewarded = self.pair.target.rewards.any() or self.pair.source.rewards.any()
        if not rewarded or np.ptp(np.concatenate(backups)) == 0:
            # With nothing to learn, values are the noise of the initial weights.
            return np.zeros((2, len(self.groups)))
        if method == "literal":
            assert isinstance(self.fits, Counts)
            return self.fits.literal_terms(*backups)
        return self.fits.terms(*backups) * self._scale

    def estimate(self, terms: np.ndarray, method: str, form: str, given: float | None) -> Estimate:
        varsigma, xi = decomposition.errors(terms, self.cells[form])
        beta = given or self.density.beta
        return Estimate(
            lam=float(optimal_lambda(varsigma, xi, beta)),
            varsigma=varsigma,
            xi=xi,
            beta=beta,
            method=method,
            form=form,
            beta_given=given is not None,
        )

    def lambdas(self, pack: AnyPack) -> np.ndarray:
        """By the settings, for each member's present values; NaN where they cannot tell."""
        method, form, beta = self.settings.estimator, self.settings.form, self.settings.beta
        found = [
            self.estimate(self.terms(y, method), method, form, beta) for y in self.backups(pack)
        ]
        return np.array([e.lam if e.informed else np.nan for e in found])


def predict_lambda(pair: Pair, settings: PredictorSettings, progress: Progress) -> Prediction:
    started, steps = time.process_time(), pilot_steps(settings)
    splits.check_can_hold_out(pair.target, settings.folds)
    # The two ends serve the second opinion, whose model needs vector observations.
    lambdas = (0.0, 0.5, 1.0) if pair.layout.observation_kind == "vector" else (0.5,)
    # Continuous CQL spends most of a step on the penalty's samples, and a pilot can do with one.
    settings = settings.model_copy(update={"cql_samples": 1})
    pilots, middle = (
        make_pack(pair, [Member(lam, settings.seed) for lam in lambdas], settings),
        lambdas.index(0.5),
    )
    with progress.stage("Predicting λ", steps) as advance:
        pilots.train(steps, advance)
        reasons = pilots.divergence()
        if reason := reasons[middle]:
            raise RunError(f"The predictor's pilot diverged: {reason}. Lower --learning-rate.")
        prediction = _predict(Predictor(pair, settings), pilots, middle, not any(reasons))
    cost = Cost(gradient_steps=steps * len(lambdas), cpu_seconds=time.process_time() - started)
    return prediction.model_copy(update={"cost": cost})


def _predict(predictor: Predictor, pilots: AnyPack, middle: int, all_healthy: bool) -> Prediction:
    settings, backups = predictor.settings, predictor.backups(pilots)[middle]
    methods = ("held-out", "literal") if settings.algo == "tabular" else ("held-out",)
    terms = {method: predictor.terms(backups, method) for method in methods}
    estimates = {
        choice: predictor.estimate(terms[choice[0]], *choice)
        for choice in product(methods, ("mean", "max"), (None, settings.beta or 1.0))
    }
    chosen = estimates[settings.estimator, settings.form, settings.beta]
    resampled, shortfall = (0.0, 1.0), None
    if chosen.informed:
        cells, rng = predictor.cells[settings.form], np.random.default_rng(settings.seed)
        resampled = decomposition.bootstrap(
            terms[settings.estimator], cells, predictor.groups, chosen.beta, rng
        )
        if len(pilots) > 1 and all_healthy:
            shortfall = shortfall_lambda(
                predictor.pair, pilots.actors(), settings.gamma, settings.folds
            )
    margin = MARGIN["tabular" if settings.algo == "tabular" else "neural"]
    low, high = min(resampled[0], chosen.lam) - margin, max(resampled[1], chosen.lam) + margin
    return Prediction(
        **dict(chosen),
        interval=(max(low, 0), min(high, 1)),
        overlap=predictor.density.overlap,
        shortfall_lambda=shortfall,
        alternatives=tuple(estimates.values()),
        warnings=tuple(_warnings(predictor, chosen, resampled)),
    )


def _warnings(predictor: Predictor, chosen: Estimate, resampled: Interval) -> list[str]:
    notes, overlap = [], predictor.density.overlap
    if not chosen.informed:
        notes.append(
            "ς and ξ are both 0, so the data cannot tell which λ is best; 0.5 is a placeholder."
        )
    elif resampled[1] - resampled[0] > WIDE:
        notes.append("The predicted λ is very uncertain. More target episodes would narrow it.")
    if overlap < LOW_OVERLAP:
        notes.append(
            f"The datasets barely overlap ({overlap:.0%}): the source rarely visits the target's "
            "states and actions, so β and the predicted λ are rough."
        )
    if predictor.groups.max() + 1 > predictor.pair.target.episodes:
        notes.append(
            f"The target's episodes are too few or too uneven for {predictor.settings.folds} "
            "folds, so blocks of steps were held out instead. The interval is probably too "
            "narrow."
        )
    return notes
