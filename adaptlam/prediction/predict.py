"""From a target and its sources to λ*, as given and as corrected. See docs/methods.md."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from adaptlam.data import splits
from adaptlam.data.mixing import mixture
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.store import Models
from adaptlam.prediction.direct import predict_directly
from adaptlam.prediction.predictor import (
    MAX_ROWS,
    Predictor,
    Train,
    pilot_steps,
    predict_mix,
    train_pilot,
)
from adaptlam.prediction.review import Review
from adaptlam.prediction.shares import predicted_shares
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.progress import Progress
from adaptlam.runs.results import Cost, MixPrediction, Prediction
from adaptlam.settings.groups import DIRECT, PredictorSettings
from adaptlam.training.build import ValuePack

# Each of several sources is sampled down to its part of `MAX_ROWS`, but no further than this.
MIN_SAMPLE_ROWS = 4000
# A correction is checked only where the target has rows. Elsewhere this share of a source's
# squared bias is taken to remain, which favours the sources that needed less correcting.
UNCHECKED_BIAS = 0.1
# The same for λ, where the logs' rows are the alternative, and they have no bias at all.
REMAINING_BIAS = 0.3


@dataclass(frozen=True)
class _Source:
    """A sample of one source, and what the target's rows say of it."""

    place: int
    predictor: Predictor
    review: Review
    corrects: bool

    @property
    def sample(self) -> Transitions:
        return self.predictor.pair.source

    @cached_property
    def by_fold(self) -> list[Transitions]:
        """The sample as corrected without each fold of the target."""
        if not (self.corrects and self.review.validation):
            return [self.sample] * (self.predictor.fold.max() + 1)
        model = self.review.validation.model
        return [model.correct(self.sample, member) for member in range(1, len(model.weights))]


def review_sources(
    target: Transitions, sources: Sequence[Transitions], models: Models, progress: Progress
) -> list[Review]:
    """Model each source, and try it on the folds of the target that the predictor holds out."""
    reviews = []
    with progress.stage("Checking against held-out target episodes", len(sources)) as advance:
        for source in sources:
            found, other = models.validated(target, source), replace(models, half=1)
            refit = partial(other.of_source, source)
            reviews.append(Review(found, found.improvement.clear and found.follows_the_fit(refit)))
            advance(1)
    return reviews


def predict_lambda(
    pair: Pair,
    settings: PredictorSettings,
    progress: Progress,
    sources: Sequence[Transitions] = (),
    reviews: Sequence[Review] = (),
    correct: Sequence[bool] = (),
    train: Train | None = None,
    models: Models | None = None,
) -> Prediction:
    """Corollary 2's λ, not yet calibrated.

    Args:
        pair: The target, and its one source or all of them joined.
        sources: The sources, where there are several.
        reviews: Of each source, where they were modelled.
        correct: Whether each is corrected in `Prediction.corrected`, which is None if none is.
        train: Trains the pilot, in place of the pack's own method.
        models: Where a model of the target is found, for the second estimate.
    """
    started, sources = time.process_time(), sources or [pair.source]
    splits.check_can_hold_out(pair.target, settings.folds)
    reviews, correct = reviews or [Review()] * len(sources), correct or [False] * len(sources)
    if settings.algo in DIRECT:
        return predict_directly(pair, settings, sources, reviews)
    places = [k for k, review in enumerate(reviews) if not review.useless] or range(len(sources))
    if len(places) > 1:
        # So that nothing depends on the order in which the sources were given.
        places = sorted(places, key=lambda k: sources[k].fingerprint())
    pooled = pair.replacing(
        source=mixture([sources[k] for k in places], [1 / len(places)] * len(places))
    )

    with progress.stage("Predicting λ", pilot_steps(settings)) as advance:
        pilot = train_pilot(pooled, settings, advance, train)
        rows = max(MAX_ROWS // len(places), MIN_SAMPLE_ROWS)
        used = [
            _Source(
                k,
                Predictor(pair.replacing(source=sources[k]), settings, rows),
                reviews[k],
                correct[k],
            )
            for k in places
        ]
        fitted = [models.of_target(pair.target, sources[k]) for k in places] if models else []
        given, warnings = _predict(used, len(sources), pilot, fitted, corrected=False)
        after = _predict(used, len(sources), pilot, fitted, True)[0] if any(correct) else None
    cost = Cost(gradient_steps=pilot_steps(settings), cpu_seconds=time.process_time() - started)
    return Prediction(**dict(given), corrected=after, warnings=tuple(warnings), cost=cost)


def _predict(
    used: list[_Source], count: int, pilot: ValuePack, models: list[PlantModel], corrected: bool
) -> tuple[MixPrediction, list[str]]:
    """The sources' shares, and Corollary 2 for the sources mixed in those shares."""
    predictor, shares = used[0].predictor, [1.0]
    y = predictor.backups(pilot, predictor.pair.target)[0]
    if len(used) > 1:
        shares = _shares(used, pilot, y, corrected)
        mixed = mixture([source.sample for source in used], shares, predictor.most_rows)
        predictor = Predictor(predictor.whole.replacing(source=mixed), predictor.settings)

    def backups(parts: Sequence[Transitions]) -> np.ndarray:
        return predictor.backups(pilot, mixture(parts, shares, predictor.most_rows))[0]

    in_source, second = predictor.backups(pilot, predictor.pair.source)[0], None
    if models:
        moved = [model.correct(source.sample) for model, source in zip(models, used, strict=True)]
        varsigma, xi = predictor.against_model(y, in_source, backups(moved))
        second = float(optimal_lambda(varsigma, xi * (REMAINING_BIAS if corrected else 1)))
    if corrected:
        by_fold = zip(*(source.by_fold for source in used), strict=True)
        in_source = np.stack([backups(parts) for parts in by_fold])
    found, warnings = predict_mix(predictor, (y, in_source), second)
    by_place = {source.place: share for source, share in zip(used, shares, strict=True)}
    in_order = tuple(by_place.get(k, 0.0) for k in range(count)) if count > 1 else ()
    return found.model_copy(update={"shares": in_order}), warnings


def _shares(used: list[_Source], pilot: ValuePack, y: np.ndarray, corrected: bool) -> list[float]:
    """Every source is measured against the same backups `y`, from one pilot's V."""

    def misses(source: _Source) -> np.ndarray:
        predictor = source.predictor
        given = predictor.fits.from_source(predictor.backups(pilot, source.sample)[0]) - y
        if not corrected:
            return given[:, None]
        backups = np.stack([predictor.backups(pilot, version)[0] for version in source.by_fold])
        left = predictor.fits.from_source(backups) - y
        return np.column_stack([left, np.sqrt(UNCHECKED_BIAS) * given])

    first = used[0].predictor
    betas = np.array([first.settings.beta or source.predictor.density.beta for source in used])
    rng = np.random.default_rng(first.settings.seed)
    return predicted_shares(np.stack([misses(s) for s in used]), betas, first.groups, rng).tolist()
