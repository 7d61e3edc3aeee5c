"""What a job finds. `Result` is the content of result.json."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Interval = tuple[float, float]


class _Record(BaseModel):
    # `lambda` is a keyword in Python, so the attribute is `lam` and the JSON key `lambda`.
    model_config = ConfigDict(
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        alias_generator=lambda name: "lambda" if name == "lam" else name,
    )


class Cost(_Record):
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


class Prediction(_Record):
    """λ* by Corollary 2: `lam` equals βς / (βς + ξ) of the values beside it."""

    lam: float
    interval: Interval
    """90%, from resampling the target's episodes."""
    varsigma: float
    """ς: the error of learning from the small target alone, in squared units of return."""
    xi: float
    """ξ: the error of trusting the source, in the same units."""
    beta: float
    """β: a typical ratio of target to source density where the target has samples."""
    method: str
    warnings: tuple[str, ...] = ()
    cost: Cost = Cost()


class Score(_Record):
    """The return of one λ over seeds. Intervals are 95%."""

    lam: float
    score: float | None = None
    interval: Interval | None = None
    regret: float | None = None
    """Return lost against the best λ beside it, on the same seeds and episodes."""
    regret_interval: Interval | None = None
    tied_with_best: bool | None = None
    """The regret's interval includes 0. None when there are too few seeds to say."""
    seed_scores: dict[int, float] = Field(default_factory=dict)
    diverged: dict[int, str] = Field(default_factory=dict)
    """Seeds that were left out, with the reason."""


class Searched(_Record):
    lam: float
    tuner: str
    trials: tuple[Score, ...]
    """Every λ tried, in increasing order. The best of these scores is biased upward."""
    cost: Cost


class LearningCurve(_Record):
    steps: tuple[int, ...] = ()
    returns: tuple[float | None, ...] = ()
    losses: dict[str, tuple[float | None, ...]] = Field(default_factory=dict)


class Candidate(Score):
    name: str
    seeds: tuple[int, ...]
    """Those that gave a policy."""
    lambda_error: float | None = None
    """|λ − searched λ|."""
    cost: Cost
    """Of choosing this λ and training one policy with it."""
    curve: LearningCurve


class ChosenPolicy(_Record):
    candidate: str
    lam: float
    seed: int
    score: float | None = None
    """Its return on episodes that played no part in choosing it, unless `same_episodes`."""
    interval: Interval | None = None


class Result(_Record):
    format: int
    command: Literal["train", "tune"]
    algo: str
    env: str | None
    target_transitions: int
    source_transitions: int
    episodes: int
    """Behind each seed's score."""
    same_episodes: bool = False
    """Every score is the exact mean over one fixed set of levels."""
    predicted: Prediction | None
    searched: Searched | None
    comparison: tuple[Candidate, ...]
    policy: ChosenPolicy | None
    """None when several λ were trained and there was no environment to choose by."""
    total_cost: Cost
    warnings: tuple[str, ...]
