"""A policy against the controller that made the logs. `Assessment` is assessment.json."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Interval = tuple[float, float]
Verdict = Literal["better", "worse", "unclear", "unknown"]
FAILED = "Assessing failed"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Uncovered(_Record):
    """A column in which the policy goes where the logs do not. Values are in its own units."""

    column: str
    kind: Literal["observation", "action"]
    share: float
    """Of the policy's steps, those outside `logged`."""
    logged: Interval
    """The lowest and highest value in the logs."""
    wanted: Interval
    """Where most of those steps lie."""


class ActionTest(_Record):
    """An action whose effect the logs leave open, and a test on the plant that would settle it."""

    column: str
    variation: float
    """Its standard deviation in the logs, beyond what observations and other actions explain."""
    gain: Interval
    """The effect that the logs allow, as a multiple of the source's."""
    size: float
    """Add or subtract this at random on every step. For a discrete action, take this choice."""
    share: float | None = None
    """For a discrete action, on this share of the steps."""
    steps: int


class Range(_Record):
    """The lowest and highest value of an observation's column."""

    column: str
    logged: Interval
    source: Interval
    """Over all the sources."""


class Forecast(_Record):
    """What assessing the same policy would probably give with twice as many such logs."""

    transitions: int
    interval_width: float
    chance_better: float
    """That the verdict would be `better`."""


class Travel(_Record):
    """How far an actuator moves in an episode, in its own units, or how often a choice changes."""

    column: str
    policy: float
    logged: float


class Term(_Record):
    """One of the terms of the reward's formula, summed over an episode."""

    text: str
    policy: float
    logged: float


class Replay(_Record):
    """One column through a logged episode."""

    column: str
    kind: Literal["reward", "observation", "action"] = "observation"
    logged: tuple[float, ...]
    predicted: tuple[float, ...]
    """From the logged actions, by a model that was fitted without them. It may stop early."""
    policy: tuple[float, ...]
    """Where the policy would take it from the same start, meeting the same disturbances."""
    setpoint: tuple[float, ...] = ()


class Measured(_Record):
    """What one controller really earned in an episode. With too few rows it has no intervals."""

    controller: str
    steps: int
    earned: float
    interval: Interval | None = None
    gain: float | None = None
    """Over what the baseline would have earned under the same disturbances."""
    gain_interval: Interval | None = None
    cost: float | None = None


class Trial(_Record):
    baseline: str
    controllers: tuple[Measured, ...]
    """The baseline first."""
    adjusted_for: tuple[str, ...] = ()
    """The disturbances that help to predict the baseline's return."""
    tried: str | None = None
    """The controller that is the assessed policy."""
    expected_gain: Interval | None = None
    """As its run estimated it."""
    held: bool | None = None
    """Whether the measured gain agrees with that, within both their errors."""


class TrialPlan(_Record):
    episodes: int | None = None
    """Of each controller, in turn, to show the estimated gain. None if no trial is likely to."""
    dither: tuple[ActionTest, ...] = ()
    """For the present controller's turns, where the logs hardly show what an action does."""


class Assessment(_Record):
    """Returns and costs are undiscounted sums over an episode, on average. Intervals are 90%."""

    verdict: Verdict
    reasons: tuple[str, ...]
    advice: str
    """What to do next."""
    estimate: float
    """The policy's return. Where the verdict is `unknown`, do not rely on it."""
    interval: Interval
    logged: float
    """The return of the controller that made the logs, or of their baseline."""
    gain_interval: Interval | None = None
    """For `estimate - logged`."""
    cost: float | None = None
    """The policy's, where the logs have costs."""
    cost_interval: Interval | None = None
    logged_cost: float | None = None
    max_cost: float | None = None
    within_limit: bool | None = None
    """Whether the policy has been shown to keep to `max_cost`."""
    horizon: int
    """The most steps in an episode."""
    period: float | None = None
    """Of a step, in seconds."""
    basis: Literal["model", "environment", "trial", "logs"]
    """What `estimate` rests on. With `logs` there was no model, and it only repeats `logged`."""
    target: str
    """The name of the logs."""
    source: str | None = None
    """The name of the source that the model was built on."""
    candidate: str | None = None
    """In a run, the name of the policy's row in the comparison."""
    seed: int | None = None
    trial: Trial | None = None
    """Where the logs name several controllers."""
    plan: TrialPlan | None = None
    terms: tuple[Term, ...] = ()
    travel: tuple[Travel, ...] = ()
    uncovered: tuple[Uncovered, ...] = ()
    tests: tuple[ActionTest, ...] = ()
    forecast: Forecast | None = None
    ranges: tuple[Range, ...] = ()
    replay: tuple[Replay, ...] = ()

    @property
    def failed(self) -> bool:
        """Whether it only reports an error, so that the stage is still to be done."""
        return any(reason.startswith(FAILED) for reason in self.reasons)
