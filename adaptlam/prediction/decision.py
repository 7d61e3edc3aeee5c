"""What `auto` does: which sources it corrects, and the λ, shares and actor's weight it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from adaptlam.data.pair import Pair
from adaptlam.prediction.predictor import LOW_OVERLAP
from adaptlam.prediction.review import CONTRADICTED, Review
from adaptlam.runs.results import Prediction, Recommendation, Record, SourceReview
from adaptlam.settings.candidate import ADAPTIVE, AUTO, CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import MixSettings

CANNOT_PREDICT = "This λ is not predicted: with no telling which is right, each dataset gets half."
NOTHING_TO_CORRECT = "With nothing to correct, it gets the λ of a corrected source."
ACTOR_APART = (
    "The datasets barely overlap and an episode can end early, so the actor learns from the "
    "target's rows alone."
)


class Decision(Record):
    """The choice, and the evidence on each source. A `Prediction` stores one among its own keys."""

    recommended: Recommendation
    sources: tuple[SourceReview, ...]
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, prediction: Prediction) -> "Decision":
        # The first release stored no recommendation, and knew only the source as given.
        plain = Recommendation.of(prediction.candidate(PLAIN), "")
        return cls(
            recommended=prediction.recommended or plain,
            sources=prediction.sources,
            warnings=prediction.warnings,
        )

    def as_given(self, settings: MixSettings) -> list[int]:
        """The places of the sources that the corrected method leaves alone."""
        wanted = to_correct(settings, [row.corrected for row in self.sources])
        return [k for k, corrected in enumerate(wanted) if not corrected]

    @property
    def trusts_logs(self) -> bool:
        """Whether a score that rests on the logs may overrule the recommendation."""
        return all(row.verdict != CONTRADICTED for row in self.sources)


def decide(
    settings: MixSettings, pair: Pair, reviews: Mapping[str, Review], predicted: Prediction | None
) -> Decision:
    """Choose how to train, as far as the settings leave that open.

    Args:
        reviews: Of each source on held-out target episodes, by its name.
        predicted: The calibrated λ and shares, or None where the settings give both.
    """
    helped = [name for name, review in reviews.items() if review.corrects]
    usable = [review for review in reviews.values() if not review.useless]
    plain, corrected = (_candidate(settings, predicted, method) for method in (PLAIN, CORRECTED))
    if len(reviews) == 1:
        reason = next(iter(reviews.values())).reason(pair.layout)
    elif usable:
        which = ", ".join(helped) or "none of the sources"
        reason = f"On held-out episodes of the target, correcting clearly helps {which}."
    else:
        reason = "No source predicts the target's steps."

    if settings.method != (AUTO,):
        chosen, reason = _candidate(settings, predicted, settings.method[0]), ""
    elif helped:
        chosen = corrected
    elif predicted is None:
        chosen = plain
    elif not usable:
        chosen = replace(corrected, lam=0.0, method=PLAIN)
    elif all(review.contradicted for review in usable):
        # ξ takes the logs for the truth, and here they may be what misleads.
        chosen, reason = replace(plain, lam=0.5), f"{CANNOT_PREDICT} {reason}"
    elif all(review.already_right for review in usable):
        # The calibration for a source as given expects some bias, which this one does not have.
        chosen, reason = replace(corrected, method=PLAIN), f"{reason} {NOTHING_TO_CORRECT}"
    else:
        chosen = plain

    # An actor that imitates two unlike controllers may mix them into one that falls. Where nothing
    # ends an episode, no mistake is final, and the source shows ways to recover.
    unlike = predicted is not None and predicted.overlap < LOW_OVERLAP
    can_end = pair.target.terminated.any() or pair.source.terminated.any()
    if settings.actor_lam == AUTO and chosen.lam and unlike and can_end:
        chosen, reason = replace(chosen, actor_lam=0.0), f"{reason} {ACTOR_APART}".strip()
    else:
        chosen = replace(chosen, actor_lam=settings.actor_lams[0])

    rows, warnings = [], list(predicted.warnings if predicted else ())
    for (name, review), share in zip(reviews.items(), chosen.shares or (1.0,), strict=True):
        rows.append(review.row(name, chosen.lam * share, share > 0, pair.layout))
        if settings.method == (AUTO,):
            warnings += review.warnings(name)
    recommended = Recommendation.of(chosen, reason)
    return Decision(recommended=recommended, sources=tuple(rows), warnings=tuple(warnings))


def to_correct(settings: MixSettings, helped: Sequence[bool]) -> Sequence[bool]:
    """Which sources the corrected method moves. Under auto, those that it helps.

    If it helps none, auto trains on them as given, and the corrected figures show why.
    """
    return helped if settings.method == (AUTO,) and any(helped) else [True] * len(helped)


def _candidate(settings: MixSettings, predicted: Prediction | None, method: str) -> Candidate:
    if predicted:
        return predicted.candidate(method)
    lam = ADAPTIVE.lam if isinstance(settings.lam, str) else settings.lam[0]
    return Candidate(lam, method, settings.given_shares)
