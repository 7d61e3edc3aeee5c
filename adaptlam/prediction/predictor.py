"""Corollary 2's λ for a target and one source, from the backups of a pilot's value function."""

from collections.abc import Callable
from itertools import product

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.fitting import MAX_TARGET_ROWS
from adaptlam.errors import RunError
from adaptlam.networks.past import stacked
from adaptlam.prediction import decomposition
from adaptlam.prediction.counts import Counts
from adaptlam.prediction.density import density
from adaptlam.prediction.neighbours import Neighbours
from adaptlam.prediction.regressions import Regressions
from adaptlam.prediction.shortfall import table_shortfall_lambda
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.progress import Advance
from adaptlam.runs.results import Estimate, Interval, MixPrediction
from adaptlam.settings.groups import PredictorSettings
from adaptlam.training.build import ValuePack, make_pack
from adaptlam.training.pack import Member

MAX_PILOT_STEPS = 1000
MAX_ROWS = 20_000
# Resampling shows the estimate's noise but not the formula's error, so the interval is widened.
# With these, nine in ten of the benchmark's tuning cases have a nearly best λ inside it.
MARGIN = {"tabular": 0.0, "neural": 0.15}
LOW_OVERLAP = 0.25
WIDE = 0.5

Backups = tuple[np.ndarray, np.ndarray]
"""Of the target `[N]`, and of the source as `Regressions.from_source` takes them."""
Train = Callable[[ValuePack, int, Advance], object]
"""Takes some steps with a new pack. A job's own keeps checkpoints on the way."""


def pilot_steps(settings: PredictorSettings) -> int:
    wanted = settings.steps if settings.algo == "tabular" else max(settings.steps // 2, 1)
    return settings.pilot_steps or min(wanted, MAX_PILOT_STEPS)


class Predictor:
    """All that depends on the data alone, ready to be asked about any value function."""

    def __init__(
        self, pair: Pair, settings: PredictorSettings, source_rows: int = MAX_ROWS
    ) -> None:
        """It samples the target down to `MAX_TARGET_ROWS`, and the source to `source_rows`."""
        table = pair.layout.observation_kind == "state" and pair.layout.discrete
        self.whole, self.pair, self.settings = pair, pair, settings
        # Counting is cheap, and a sample would lose a table's rare pairs.
        self.most_rows = None if table else MAX_ROWS
        if not table:
            # The model's own sample, so that each fold meets the member that left it out.
            target = splits.at_most(pair.target, MAX_TARGET_ROWS, settings.seed)
            self.pair = pair.replacing(
                target, splits.at_most(pair.source, source_rows, settings.seed)
            )
        # The variance of a fit falls as one over its rows.
        self._scale = np.array([[len(self.pair.target) / len(pair.target)], [1]])
        self.groups, self.fold = splits.split(self.pair.target, settings.folds, settings.seed)
        kind = Neighbours if pair.layout.observation_kind == "image" else Regressions
        self.fits = Counts(pair) if table else kind(self.pair, self.fold, settings.seed)
        if isinstance(self.fits, Counts):
            self.density = self.fits.density()
        else:
            self.density = density(
                self.pair, self.groups, self.fold, np.random.default_rng(settings.seed)
            )
        if isinstance(self.fits, Neighbours):
            # A nearest frame is far where data is thin, so ς and ξ allow for density already.
            self.density = self.density._replace(beta=1.0)
        self.cells = {"mean": np.zeros_like(self.fold), "max": self.fits.cells()}

    def backups(self, pack: ValuePack, data: Transitions) -> np.ndarray:
        """For each member, y = r + γ(1 − terminated)·V(s') `[K, N]` at the rows of `data`."""
        data = stacked(self.pair.layout, data)
        values = pack.values(data.frames)[:, data.next_frame_index].astype(np.float64)
        return data.rewards + self.settings.gamma * ~data.terminated * np.nan_to_num(values)

    def terms(self, backups: Backups, method: str) -> np.ndarray:
        """Per-row terms `[2, N]` whose means are ς and ξ."""
        rewarded = self.pair.target.rewards.any() or self.pair.source.rewards.any()
        if not rewarded or np.ptp(np.concatenate(backups, axis=None)) == 0:
            # With nothing to learn, values are the noise of the initial weights.
            return np.zeros((2, len(self.groups)))
        if method == "literal":
            assert isinstance(self.fits, Counts)
            return self.fits.literal_terms(*backups)
        return self.fits.terms(*backups) * self._scale

    def against_model(self, y: np.ndarray, given: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """ς and ξ, as `Regressions.against` gives them."""
        assert isinstance(self.fits, Regressions)
        return self.fits.against(y, given, corrected) * self._scale[:, 0]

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

    def lambdas(self, pack: ValuePack) -> np.ndarray:
        """By the settings, for each member's present values; NaN where they cannot tell."""
        method, form, beta = self.settings.estimator, self.settings.form, self.settings.beta
        both = (self.backups(pack, data) for data in (self.pair.target, self.pair.source))
        found = [
            self.estimate(self.terms(y, method), method, form, beta)
            for y in zip(*both, strict=True)
        ]
        return np.array([e.lam if e.informed else np.nan for e in found])


def train_pilot(
    pair: Pair, settings: PredictorSettings, advance: Advance, train: Train | None = None
) -> ValuePack:
    """A policy at λ = 0.5, trained briefly and frozen. It gives every backup its V."""
    # Continuous CQL spends most of a step on the penalty's samples, and a pilot can do with one.
    light = settings.model_copy(update={"cql_samples": 1, "average_last": 0})
    pack = make_pack(pair, [Member(0.5, settings.seed)], light)
    if train:
        train(pack, pilot_steps(settings), advance)
    else:
        pack.train(pilot_steps(settings), advance)
    if reason := pack.divergence()[0]:
        raise RunError(f"The predictor's pilot diverged: {reason}. Lower --learning-rate.")
    return pack


def predict_mix(
    predictor: Predictor, backups: Backups, second: float | None = None
) -> tuple[MixPrediction, list[str]]:
    """Corollary 2's λ for the backups, and warnings. `second` is the estimate from a model."""
    settings = predictor.settings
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
        if settings.algo == "tabular":
            steps = pilot_steps(settings)
            shortfall = table_shortfall_lambda(predictor.pair, settings, steps, chosen.lam)
        else:
            shortfall = second
    margin = MARGIN["tabular" if settings.algo == "tabular" else "neural"]
    low, high = min(resampled[0], chosen.lam) - margin, max(resampled[1], chosen.lam) + margin
    found = MixPrediction(
        **dict(chosen),
        interval=(max(low, 0), min(high, 1)),
        overlap=predictor.density.overlap,
        shortfall_lambda=shortfall,
        alternatives=tuple(estimates.values()),
    )
    return found, warnings_of(predictor, chosen, resampled)


def warnings_of(predictor: Predictor, chosen: Estimate, resampled: Interval) -> list[str]:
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
