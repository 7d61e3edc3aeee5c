"""From the calibrated predictions to the one way to train that `train` takes unasked."""

from collections.abc import Sequence

from adaptlam.data.pair import Layout
from adaptlam.prediction.review import Review
from adaptlam.runs.results import Prediction, Recommendation
from adaptlam.settings.candidate import AUTO, CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import MixSettings


def recommend(
    prediction: Prediction,
    reviews: Sequence[Review],
    names: Sequence[str],
    settings: MixSettings,
    layout: Layout,
) -> Prediction:
    """The prediction with its recommendation, and a row for each source."""
    candidate, reason = _choose(prediction, reviews, names, settings)
    shares = candidate.shares or (1.0,)
    rows = tuple(
        review.row(name, candidate.lam * share, share > 0, layout)
        for review, name, share in zip(reviews, names, shares, strict=True)
    )
    chosen = Recommendation(
        method=candidate.method, lam=candidate.lam, shares=candidate.shares, reason=reason
    )
    return prediction.model_copy(update={"sources": rows, "recommended": chosen})


def _choose(
    prediction: Prediction, reviews: Sequence[Review], names: Sequence[str], settings: MixSettings
) -> tuple[Candidate, str]:
    if settings.method != (AUTO,):
        return prediction.candidate(settings.method[0]), ""
    if all(review.useless for review in reviews):
        reason = reviews[0].reason if len(reviews) == 1 else "No source is of any use."
        return Candidate(0.0, shares=prediction.shares), reason
    helped = [name for name, review in zip(names, reviews, strict=True) if review.corrects]
    if len(reviews) == 1:
        reason = reviews[0].reason
    else:
        which = ", ".join(helped) or "none of the sources"
        reason = f"On held-out episodes of the target, correcting clearly helps {which}."
    return prediction.candidate(CORRECTED if helped else PLAIN), reason
