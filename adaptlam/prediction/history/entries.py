"""A past job as the meta-learner sees it, and the JSON file that holds a list of them."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from adaptlam.errors import InputError
from adaptlam.settings.candidate import CORRECTED, PLAIN

# Format 2 added `Entry.corrected`, so an entry of format 1 is one of format 2 as it stands.
FORMAT, READABLE = 2, (1, 2)
MAX_BYTES = 2**26
MIN_POINTS = 3

Weight = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Estimates(_Strict):
    varsigma: float = Field(ge=0)
    xi: float = Field(ge=0)
    beta: float = Field(gt=0)
    overlap: Weight
    shortfall_lambda: Weight | None = None


class JobFeatures(_Strict):
    """What is known of a job before any policy is scored."""

    algo: str
    observation_kind: str
    observation_size: int = Field(ge=0)
    action_kind: str
    action_size: int = Field(ge=1)
    target_transitions: int = Field(ge=1)
    source_transitions: int = Field(ge=1)
    estimates: Estimates | None = None
    """By the default estimator. None when the job made no prediction."""


class AfterCorrecting(_Strict):
    """A job's estimates, curve and noise with its source corrected."""

    estimates: Estimates
    curve: tuple[tuple[Weight, float], ...] = ()
    noise: float = Field(0, ge=0)


class Entry(_Strict):
    id: str
    name: str
    """The run directory, or the benchmark's family."""
    finished: str | None = None
    features: JobFeatures
    curve: tuple[tuple[Weight, float], ...] = ()
    """(λ, return), as measured in the target."""
    noise: float = Field(0, ge=0)
    """The standard error of one of those returns."""
    span: float | None = Field(default=None, gt=0)
    """From the return of random actions to a good policy's, where that is known."""
    corrected: AfterCorrecting | None = None

    def after(self, method: str) -> "Entry | None":
        """The job as it went with this method, or None if that has nothing to teach."""
        entry = self
        if method == CORRECTED:
            if self.corrected is None:
                return None
            features = self.features.model_copy(update={"estimates": self.corrected.estimates})
            own = {"curve": self.corrected.curve, "noise": self.corrected.noise}
            entry = self.model_copy(update=own | {"features": features, "corrected": None})
        return entry if entry.has_curve else None

    @property
    def teaches(self) -> bool:
        return any(self.after(method) for method in (PLAIN, CORRECTED))

    @property
    def has_curve(self) -> bool:
        """It has a prediction, and enough measured returns to judge that by."""
        returns = {score for _, score in self.curve}
        enough = len(dict(self.curve)) >= MIN_POINTS and len(returns) > 1
        return enough and self.features.estimates is not None


def to_text(entries: Sequence[Entry]) -> str:
    lines = ",\n".join(entry.model_dump_json(exclude_none=True) for entry in entries)
    return f'{{"format": {FORMAT}, "entries": [\n{lines}\n]}}\n'


def digest(entries: Sequence[Entry]) -> str:
    return hashlib.sha256(to_text(entries).encode()).hexdigest()[:12]


def read(path: Path) -> list[Entry]:
    remedy = "Give a run directory, a file from 'adaptlam history export', or none."
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, too large for a history.")
        content = json.loads(path.read_bytes())
        if (version := content["format"]) in READABLE:
            return TypeAdapter(list[Entry]).validate_python(content["entries"])
    except OSError as error:
        raise InputError(f"The history {path} cannot be read: {error.strerror}. {remedy}") from None
    except (ValueError, KeyError, TypeError, RecursionError, ValidationError):
        raise InputError(f"{path} is damaged or is not a history. {remedy}") from None
    raise InputError(f"{path} has history format {version}, not {FORMAT}. Upgrade adaptlam.")
