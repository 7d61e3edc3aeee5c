"""From the calibrated predictions to the one way to train that `train` takes unasked."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from adaptlam.data.pair import Layout, Pair
from adaptlam.prediction.predictor import LOW_OVERLAP
from adaptlam.prediction.review import Review
from adaptlam.runs.results import Prediction, Recommendation
from adaptlam.settings.candidate import AUTO, CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import MixSettings

CANNOT_PREDICT = "This λ is not predicted: with no telling which is right, each dataset gets half."
ACTOR_APART = (
    "The datasets barely overlap and an episode can end early, so the actor learns from the "
    "target's rows alone."
)


def recommend(
    prediction: Prediction,
    reviews: Sequence[Review],
    names: Sequence[str],
    settings: MixSettings,
    pair: Pair,
) -> Prediction:
    """The prediction with its recommendation, and a row for each source."""
    candidate, reason = _choose(prediction, reviews, names, settings, pair.layout)
    shares = candidate.shares or (1.0,)
    rows = tuple(
        review.row(name, candidate.lam * share, share > 0, pair.layout)
        for review, name, share in zip(reviews, names, shares, strict=True)
    )
    actor_lam = settings.actor_lams[0]
    if settings.actor_lam == AUTO and candidate.lam and _risky_to_imitate(prediction, pair):
        actor_lam, reason = 0.0, f"{reason} {ACTOR_APART}".strip()
    chosen = Recommendation(
        method=candidate.method,
        lam=candidate.lam,
        shares=candidate.shares,
        actor_lam=actor_lam,
        reason=reason,
    )
    warnings = prediction.warnings
    if settings.method == (AUTO,):
        warnings += tuple(chain(*map(Review.warnings, reviews, names)))
    found = {"sources": rows, "recommended": chosen, "warnings": warnings}
    return prediction.model_copy(update=found)


def _risky_to_imitate(prediction: Prediction, pair: Pair) -> bool:
    """An actor that imitates two unlike controllers may mix them into one that falls.

    Where nothing ends an episode, no mistake is final, and the source shows ways to recover.
    """
    can_end = pair.target.terminated.any() or pair.source.terminated.any()
    return bool(can_end) and prediction.overlap < LOW_OVERLAP


def _choose(
    prediction: Prediction,
    reviews: Sequence[Review],
    names: Sequence[str],
    settings: MixSettings,
    layout: Layout,
) -> tuple[Candidate, str]:
    if settings.method != (AUTO,):
        return prediction.candidate(settings.method[0]), ""
    helped = [n for n, r in zip(names, reviews, strict=True) if r.corrects]
    corrected, reason = prediction.candidate(CORRECTED), reviews[0].reason(layout)
    if all(review.useless for review in reviews):
        reason = reason if len(reviews) == 1 else "No source predicts the target's steps."
        return replace(corrected, lam=0.0, method=PLAIN), reason
    if len(reviews) > 1:
        which = ", ".join(helped) or "none of the sources"
        reason = f"On held-out episodes of the target, correcting clearly helps {which}."
    if helped:
        return corrected, reason
    if all(review.contradicted or review.useless for review in reviews):
        # ξ takes the logs for the truth, and here they may be what misleads.
        return replace(prediction.candidate(PLAIN), lam=0.5), f"{CANNOT_PREDICT} {reason}"
    if all(review.already_right or review.useless for review in reviews):
        # The calibration for a source as given expects some bias, which this one does not have.
        reason += " With nothing to correct, it gets the λ of a corrected source."
        return replace(corrected, method=PLAIN), reason
    return prediction.candidate(PLAIN), reason
