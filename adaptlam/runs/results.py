"""What a job finds. `Result` is the content of result.json."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from adaptlam.runs.assessment import Assessment, Interval
from adaptlam.settings.candidate import CORRECTED, PLAIN, Candidate, Rule, Schedule

Scoring = Literal["rollouts", "offline", "custom"]
USELESS = "of no use"


class Record(BaseModel):
    # `lambda` is a keyword in Python, so the attribute is `lam` and the JSON key `lambda`.
    model_config = ConfigDict(
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        alias_generator=lambda name: "lambda" if name == "lam" else name,
    )


class Cost(Record):
    gradient_steps: int = 0
    """Counted per member, so a pack of ten taking one step counts ten."""
    target_episodes: int = 0
    cpu_seconds: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            gradient_steps=self.gradient_steps + other.gradient_steps,
            target_episodes=self.target_episodes + other.target_episodes,
            cpu_seconds=self.cpu_seconds + other.cpu_seconds,
        )


class Score(Record):
    """What a scorer makes of one policy."""

    value: float
    """Higher is better."""
    episodes: int = 0
    """The target episodes behind it."""
    drawn: bool | None = None
    """Whether the policy is to draw its actions, where the scorer tried both ways."""


class Estimate(Record):
    """λ* by Corollary 2: `lam` equals βς / (βς + ξ) of the values beside it."""

    lam: float
    varsigma: float
    """ς: the error of learning from the small target alone, in squared units of return."""
    xi: float
    """ξ: the error of trusting the source, in the same units."""
    beta: float
    """β: a typical ratio of target to source density where the target has samples."""
    method: str
    form: str
    beta_given: bool

    @property
    def informed(self) -> bool:
        """Where ς and ξ are both 0 the data cannot tell, and `lam` is a placeholder."""
        return bool(self.varsigma or self.xi)


class HistoryUsed(Record):
    origin: str
    """A path, or none."""
    entries: int
    """How many past jobs taught the model."""
    digest: str
    prior: str
    """The digest of the benchmark entries that ship with adaptlam."""


class Calibration(Record):
    """Corollary 2's λ, corrected by how it fared on similar jobs."""

    lam: float
    interval: Interval
    """90%, for a λ as good as the best."""
    familiarity: float
    """Near 1 among known jobs. At 0 nothing similar is known, and nothing is adjusted."""
    flat: Interval | None = None
    """Any λ in it would have done as well on similar jobs. None where λ matters, or may."""
    history: HistoryUsed
    start: float | None = None
    """In a run of release 0.2.0 or before: a fixed λ, adjusted in place of Corollary 2's."""


class MixPrediction(Estimate):
    """λ* for the sources in one state: as given, or corrected."""

    interval: Interval
    """90%, for a λ as good as the best."""
    overlap: float
    """1 when the datasets cover the same states and actions, 0 when they share none."""
    shortfall_lambda: float | None
    """The second estimate: from a model of the target."""
    alternatives: tuple[Estimate, ...]
    """By each choice of estimator, form and β, starting with the default."""
    calibrated: Calibration | None = None
    """None in a study only, which tests the formula itself."""
    shares: tuple[float, ...] = ()
    """How λ is divided among several sources. ς, ξ and β are those of the sources so mixed."""


class ColumnError(Record):
    """The error of one step on held-out target rows: 0 is exact, 1 as bad as guessing the mean."""

    name: str
    error: float
    corrected_error: float


class SourceReview(Record):
    name: str
    weight: float
    """In the recommended training. The weights add up to its λ."""
    error: float | None = None
    """The mean over `columns`. None where the source cannot be modelled, or was not."""
    corrected_error: float | None = None
    verdict: str
    reason: str
    corrected: bool = False
    """Held-out episodes show that correcting it helps."""
    columns: tuple[ColumnError, ...] = ()
    """The reward first."""


class DeadTime(Record):
    """How much later than the next observation an action first shows in a column."""

    data: str
    """The name of the dataset that shows it."""
    action: str
    column: str
    steps: int
    seconds: float | None = None


class Recommendation(Record):
    """How `train` trains when the λ is left to it."""

    method: str
    lam: float
    shares: tuple[float, ...] = ()
    actor_lam: float | None = None
    """The sources' weight in the actor's loss, where it is not λ."""
    reason: str

    @classmethod
    def of(cls, chosen: Candidate, reason: str) -> "Recommendation":
        fields = ("method", "lam", "shares", "actor_lam")
        return cls(**{name: getattr(chosen, name) for name in fields}, reason=reason)

    def candidate(self) -> Candidate:
        return Candidate(self.lam, self.method, self.shares, actor_lam=self.actor_lam)


class Prediction(MixPrediction):
    """Its own λ, ς, ξ and β are those of the sources as given."""

    algo: str | None = None
    """The learner that it is for. None in a run of release 0.2.0 or before."""
    corrected: MixPrediction | None = None
    """For the corrected sources, with no row judging a correction that it helped to fit."""
    sources: tuple[SourceReview, ...] = ()
    recommended: Recommendation | None = None
    memory: int = 0
    """How many past steps the model and the policies see."""
    dead_times: tuple[DeadTime, ...] = ()
    warnings: tuple[str, ...] = ()
    cost: Cost = Cost()

    def after(self, method: str) -> MixPrediction:
        """A method with no prediction of its own takes that of the sources as given."""
        return self.corrected if method == CORRECTED and self.corrected else self

    def candidate(self, method: str) -> Candidate:
        """How to train after this method: with the calibrated λ, where there is one."""
        found, actor = self.after(method), self.recommended.actor_lam if self.recommended else None
        return Candidate((found.calibrated or found).lam, method, found.shares, actor_lam=actor)


class ScoreSummary(Record):
    """The return of one candidate over seeds. Intervals are 95%."""

    lam: float
    """Where λ moved during training, its mean over the steps."""
    method: str = PLAIN
    shares: tuple[float, ...] = ()
    schedule: Schedule | None = None
    settings: dict[str, float] = Field(default_factory=dict)
    """Other settings that a search chose along with λ."""
    episodes: int = 0
    """Behind each seed's score."""
    stopped_at: int | None = None
    """The step at which the search gave this trial up, leaving it with no score."""
    score: float | None = None
    interval: Interval | None = None
    regret: float | None = None
    """Return lost against the best λ beside it, on the same seeds and episodes.

    None for a candidate that lost more seeds than the best, which puts it behind.
    """
    regret_interval: Interval | None = None
    tied_with_best: bool | None = None
    """The regret's interval includes 0. None when there are too few seeds to say."""
    seed_scores: dict[int, float] = Field(default_factory=dict)
    diverged: dict[int, str] = Field(default_factory=dict)
    """Seeds that were left out, with the reason."""


class Generation(Record):
    """One member of a population between two scorings."""

    member: int
    start: int
    end: int
    lam: float
    score: float | None
    parent: int | None
    """The member whose weights it took over at `start`."""
    ancestor: bool
    """The winner descends from it."""


class Searched(Record):
    lam: float
    """For a population, the mean of `schedule`, which is not a λ*."""
    method: str = PLAIN
    shares: tuple[float, ...] = ()
    schedule: Schedule | None = None
    settings: dict[str, float] = Field(default_factory=dict)
    tuner: str
    warm_start: bool = False
    trials: tuple[ScoreSummary, ...]
    """Every λ tried, in increasing order. The best of these scores is biased upward."""
    lineage: tuple[Generation, ...] = ()
    cost: Cost


class LearningCurve(Record):
    steps: tuple[int, ...] = ()
    returns: tuple[float | None, ...] = ()
    losses: dict[str, tuple[float | None, ...]] = Field(default_factory=dict)


class ComparisonRow(ScoreSummary):
    name: str
    rule: Rule
    algo: str | None = None
    """Its learner, in a job that tried several."""
    gain: float | None = None
    """Over the first row's return, in the model that chose among the learners."""
    gain_interval: Interval | None = None
    """90%."""
    seeds: tuple[int, ...]
    """Those that gave a policy."""
    policy_name: str
    """Its files in policies/ are this, then -seed-N.safetensors."""
    lambda_error: float | None = None
    """|λ − searched λ|."""
    cost: Cost
    """Of choosing this λ and training one policy with it."""
    curve: LearningCurve

    @model_validator(mode="before")
    @classmethod
    def _with_rule(cls, stored: Any) -> Any:
        """Earlier releases stored the rule only as the start of the name."""
        if not isinstance(stored, dict) or "rule" in stored:
            return stored
        start = str(stored.get("name")).partition(",")[0]
        return stored | {"rule": start if start in set(Rule) else Rule.GIVEN}

    @property
    def lost_seeds(self) -> int:
        """How many diverged, or got no score where others did."""
        unscored = len(self.seeds) - len(self.seed_scores) if self.seed_scores else 0
        return len(self.diverged) + unscored


class ChosenPolicy(Record):
    candidate: str
    """The name of its row in the comparison."""
    lam: float
    method: str = PLAIN
    shares: tuple[float, ...] = ()
    seed: int
    act: Literal["greedy", "drawn"] = "greedy"
    reason: str = ""
    """Why it was kept, in a job that tried several learners."""
    contenders: int = 1
    """How many candidates the evidence could have favoured. The verdict allows for that."""
    score: float | None = None
    """Its return on episodes that played no part in choosing it, unless `same_episodes`."""
    interval: Interval | None = None
    episodes: int = 0


class Result(Record):
    format: int = 1
    command: Literal["train", "tune"]
    algo: str
    """The learner of `policy`."""
    gamma: float | None = None
    """None in a run of release 0.2.0 or before."""
    env: str | None
    target_transitions: int
    source_transitions: int
    """Of all the sources together."""
    target_name: str = "target"
    source_names: tuple[str, ...] = ("source",)
    memory: int = 0
    """How many past steps the model and the policies see."""
    dead_times: tuple[DeadTime, ...] = ()
    scoring: Scoring | None
    """Scores are returns in `env`, offline estimates of return, or a user's own."""
    scorer: str | None = None
    """Its name, as `score_by` takes it."""
    episodes: int
    """The most behind any seed's score."""
    same_episodes: bool = False
    """The saved policy's score is its exact mean over one fixed set of levels."""
    predicted: Prediction | None
    searched: Searched | None
    comparison: tuple[ComparisonRow, ...]
    policy: ChosenPolicy | None
    """None when several λ were trained and there was no environment to choose by."""
    assessment: Assessment | None = None
    """Of `policy`, or else of the candidate that it names. None in a run of release 0.1.0."""
    total_cost: Cost
    warnings: tuple[str, ...]

    @property
    def tried_several(self) -> bool:
        """Whether the rows are those of several learners, and so not points of one curve."""
        return any(row.algo for row in self.comparison)

    def row(self, rule: Rule, method: str | None = None) -> ComparisonRow | None:
        """The first that was chosen by this rule, and has this method if one is given."""
        rows = (r for r in self.comparison if r.rule == rule and method in (None, r.method))
        return next(rows, None)


def best(rows: Sequence[ComparisonRow]) -> ComparisonRow | None:
    """The highest score among the rows that lost the fewest seeds."""
    scored = [row for row in rows if row.score is not None]
    return max(scored, key=lambda row: (-row.lost_seeds, row.score or 0), default=None)
