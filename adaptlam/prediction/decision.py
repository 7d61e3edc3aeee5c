"""What `auto` does.

`decide` says how one learner mixes: which sources it corrects, and its λ, shares and actor's
weight. `choose` says which of several learners' policies the default `train` keeps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from adaptlam.assessment.estimates import NORMAL, EstimatedTotal
from adaptlam.data.pair import Pair
from adaptlam.prediction.predictor import LOW_OVERLAP
from adaptlam.prediction.review import CONTRADICTED, USELESS, Review
from adaptlam.runs.results import Prediction, Recommendation, Record, SourceReview
from adaptlam.settings.candidate import ADAPTIVE, AUTO, CORRECTED, PLAIN, Candidate
from adaptlam.settings.groups import LearnerSettings, MixSettings
from adaptlam.settings.plant import CONTROLLER_MEMORY

CANNOT_PREDICT = "This λ is not predicted: with no telling which is right, each dataset gets half."
NOTHING_TO_CORRECT = "With nothing to correct, it gets the λ of a corrected source."
ACTOR_APART = (
    "The datasets barely overlap and an episode can end early, so the actor learns from the "
    "target's rows alone."
)
MISLEADING = "The logs contradict the source, so a model of them may mislead."
UNBEATEN = "In a model of the plant nothing clearly beat the clone, so a larger one was trained."
BY_SCORE = "It had the highest score."
BY_COST = "It is the best that keeps to the cost limit, or else the one that costs least."
# Logs in which the observations explain this share of the actions' variance try little else.
MOSTLY_EXPLAINED = 0.5
# A clone that no other candidate has beaten is trained again so, if the logs have this many rows.
# On robots that more than doubles its return. The clone of a PID gains nothing from it.
LARGER_CLONE = {
    "hidden": (128,) * 3,
    "steps": 10_000,
    "learning_rate": 5e-3,
    "actor_decay": "cosine",
}
LARGER_CLONE_ROWS = 2000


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
    def useless(self) -> bool:
        return all(row.verdict == USELESS for row in self.sources)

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


def ways_to_mix(decided: Decision, predicted: Prediction) -> list[Candidate]:
    """One learner's candidates, in the order in which each must prove better than the last.

    Where single held-out steps show that correcting helps, the corrected sources come first. A
    model of the logs shares their noise, and so flatters a policy that has seen nothing else.
    """
    advised = decided.recommended.candidate()
    alone, given = Candidate(0.0, shares=advised.shares), predicted.candidate(PLAIN)
    ways = [advised, alone, given] if advised.method == CORRECTED else [alone, advised]
    return [way for way in ways if way is alone or way.lam]


def name_of(algo: str, way: Candidate) -> str:
    if algo == "model":
        return "model learner"
    source = "source corrected" if way.method == CORRECTED else "source as given"
    return f"{'clone' if algo == 'bc' else algo.upper()}, {source if way.lam else 'logs alone'}"


def choose(names: Sequence[str], gains: Sequence[Sequence[EstimatedTotal]]) -> tuple[int, int, str]:
    """The place of the candidate to keep, how many could have been kept by luck, and the reason.

    Args:
        names: Of the candidates, the simplest first.
        gains: `gains[i][j]` is what candidate i earns over candidate j in the model.
    """
    kept, beaten = 0, None
    for k in range(1, len(names)):
        # The one-standard-error rule: a smaller gain is no reason to give up a simpler policy.
        if gains[k][kept].mean > gains[k][kept].half_width / NORMAL:
            kept, beaten = k, kept
    close = sum(gain.interval[0] <= 0 for gain in gains[kept])
    if beaten is None:
        return kept, close, "In a model of the plant, nothing clearly beat it."
    later = ", and nothing after it clearly did better" if kept < len(names) - 1 else ""
    return kept, close, f"In a model of the plant it clearly beat '{names[beaten]}'{later}."


def without_a_model(explained: float) -> tuple[bool, str]:
    """Whether to keep the clone where no return can be estimated, and why.

    `explained` is the share of the held-out logged actions' variance that can be predicted.
    """
    found = f"So the choice rests on the held-out logged actions, of which {explained:.0%}"
    if explained > MOSTLY_EXPLAINED:
        return True, f"{found} can be predicted: the logs try too little else to improve on them."
    return False, f"{found} can be predicted: too little to trust a copy, so the rewards decide."


def wants_larger_clone(settings: LearnerSettings, pair: Pair) -> bool:
    layout = pair.layout
    plain = layout.observation_kind == "vector" and not layout.discrete
    left_open = all(map(settings.is_default, LARGER_CLONE))
    ample = len(pair.target) >= LARGER_CLONE_ROWS
    return plain and left_open and ample and layout.memory < CONTROLLER_MEMORY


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
