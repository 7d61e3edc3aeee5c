"""From the calibrated predictions to the one way to train that `train` takes unasked."""

from collections.abc import Sequence
from dataclasses import replace

from adaptlam.data.pair import Pair
from adaptlam.prediction.predictor import LOW_OVERLAP
from adaptlam.prediction.review import Review
from adaptlam.runs.results import Prediction, Recommendation
from adaptlam.settings.candidate import AUTO, CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import MixSettings

# A useless source, once corrected, is only an extrapolation of the target, which should lead.
MOST_FOR_COVERAGE = 0.5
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
    candidate, reason = _choose(prediction, reviews, names, settings)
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
    return prediction.model_copy(update={"sources": rows, "recommended": chosen})


def _risky_to_imitate(prediction: Prediction, pair: Pair) -> bool:
    """An actor that imitates two unlike controllers may mix them into one that falls.

    Where nothing ends an episode, no mistake is final, and the source shows ways to recover.
    """
    can_end = pair.target.terminated.any() or pair.source.terminated.any()
    return bool(can_end) and prediction.overlap < LOW_OVERLAP


def _choose(
    prediction: Prediction, reviews: Sequence[Review], names: Sequence[str], settings: MixSettings
) -> tuple[Candidate, str]:
    if settings.method != (AUTO,):
        return prediction.candidate(settings.method[0]), ""
    helped = [n for n, r in zip(names, reviews, strict=True) if r.corrects and not r.useless]
    corrected, reason = prediction.candidate(CORRECTED), reviews[0].reason
    if all(review.useless for review in reviews):
        reason = reason if len(reviews) == 1 else "No source predicts the target's steps."
        if not any(review.corrects for review in reviews):
            return replace(corrected, lam=0.0, method=PLAIN), reason
        reason += " Corrected, its rows hold what the target's own rows imply at other states."
        return replace(corrected, lam=min(corrected.lam, MOST_FOR_COVERAGE)), reason
    if len(reviews) > 1:
        which = ", ".join(helped) or "none of the sources"
        reason = f"On held-out episodes of the target, correcting clearly helps {which}."
    if helped:
        return corrected, reason
    if all(review.already_right or review.useless for review in reviews):
        # The calibration for a source as given expects some bias, which this one does not have.
        reason += " With nothing to correct, it gets the λ of a corrected source."
        return replace(corrected, method=PLAIN), reason
    return prediction.candidate(PLAIN), reason
