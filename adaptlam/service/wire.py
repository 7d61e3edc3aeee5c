"""What the service and its clients say to each other."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from adaptlam.errors import InputError
from adaptlam.runs.assessment import Verdict

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Command = Literal["train", "tune", "assess"]
ACTIVE: tuple[State, ...] = ("queued", "running")
DEFAULT_PORT = 8642


def one_line(name: str) -> str:
    """A file may be called anything, but its name must fit in JSON and on one line of a log."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Dataset(_Message):
    name: str
    """What a job gives as its target or source. For an upload, the SHA-256 of its content."""
    bytes: int


class Job(_Message):
    id: str
    name: str
    state: State
    submitted: datetime
    finished: datetime | None = None
    command: Command = "tune"
    based_on: str | None = None
    """The job whose settings and files it started from."""
    algo: str
    tuner: str
    env: str | None
    file_names: list[str] = []
    """What the submitter calls the target, and then each source. Empty where none was given."""
    attempts: int = 0
    """How often it has been started."""
    stage: str | None = None
    share: float | None = None
    """How much of the stage is done, from 0 to 1."""
    error: str | None = None
    predicted: float | None = None
    calibrated: float | None = None
    """This and `predicted` are for the source as given."""
    corrected: float | None = None
    """The calibrated λ of the corrected source."""
    searched: float | None = None
    """For a population, the mean of its schedule, which is not a λ*."""
    method: str | None = None
    """That of the searched λ."""
    policy_lambda: float | None = None
    """Of the policy that the job saved. Where λ moved during training, its mean."""
    verdict: Verdict | None = None
    """Whether that policy beats the controller that made the logs."""
    within_limit: bool | None = None
    """Whether it has been shown to keep to the job's cost limit, if there is one."""


class JobPage(_Message):
    jobs: list[Job]
    """The newest first."""
    next: str | None
    """Give it as `before` for the following page."""


class Curve(_Message):
    """A job's search so far."""

    job: Job
    points: list[tuple[float, float]]
    """λ and score of each finished trial, or of each member in the latest generation."""
    methods: list[str] = []
    """Of each point."""
    shares: list[tuple[float, ...]] = []
    """How each point divides its λ among several sources."""


class Card(_Message):
    """A finished job's assessment, in the report's words."""

    headline: str
    advice: str
    tables: list[list[list[str]]]
    """Each has its headings first."""
    notes: list[str]
    warnings: list[str] = []
    saved: str | None = None
    """Which policy the job kept."""


class Column(_Message):
    title: str
    first: str
    """Its first cell."""
    role: str
    """As the setting `columns` gives it, with a clock's period or a set-point's measurement."""
    read_as: str = ""
    """The role that it has in the end, if the logs could be read."""


class Preview(_Message):
    columns: list[Column]
    findings: list[str] = []
    problem: str | None = None
    """Why the logs cannot be read, or the formulas evaluated, with these settings."""


class Usage(_Message):
    bytes: int
    limit: int | None


class Problem(_Message):
    detail: str
    """The cause and the remedy."""


class Health(_Message):
    status: Literal["ok", "degraded"]
    """Degraded while Ray, the storage or the database fails. Jobs wait, and are not lost."""


class RefusalError(InputError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
