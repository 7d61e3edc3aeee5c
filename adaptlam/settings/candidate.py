"""One way to train, whatever the seed."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

PLAIN, CORRECTED = "plain", "corrected"
AUTO = "auto"
"""Not a method itself: the choice between those two is left to the data."""
ACTOR_LAM = "actor_lam"
Schedule = tuple[tuple[int, float], ...]
"""Each λ, with the step from which it holds."""


@dataclass(frozen=True)
class Candidate:
    lam: float
    """The sources' total weight. Where it moves, its first value, which fixes the scaling."""
    method: str = PLAIN
    """What is done to the sources before they are mixed in."""
    shares: tuple[float, ...] = ()
    """How λ is divided among several sources, in their order. They add up to 1."""
    schedule: Schedule | None = None
    adaptive: bool = False
    """λ follows Corollary 2 as training goes."""
    overrides: dict[str, float] = field(default_factory=dict)
    """Settings of the learner that differ from the job's."""
    actor_lam: float | None = None
    """The sources' weight in the actor's loss. None is λ, wherever that moves."""
    algo: str | None = None
    """Its learner, in a job that tries several."""

    @property
    def settings(self) -> dict[str, float]:
        """The numbers that tell it from others with its method, λ and shares."""
        return self.overrides | ({} if self.actor_lam is None else {ACTOR_LAM: self.actor_lam})

    @property
    def id(self) -> str:
        """Equal for the same way to train, in any process and after being stored."""
        if self.schedule:
            return f"{self.policy_name}-{_digest([[s, f'{lam:.8g}'] for s, lam in self.schedule])}"
        return self.policy_name

    @property
    def policy_name(self) -> str:
        """The start of its policies' file names. A job replays one schedule at most."""
        mix = (
            "adaptive"
            if self.adaptive
            else "schedule"
            if self.schedule
            else f"lambda-{self.lam:.8g}"
        )
        if self.actor_lam is not None:
            mix += f"-actor-{self.actor_lam:.8g}"
        others = self.overrides | (
            {"shares": [f"{s:.8g}" for s in self.shares]} if self.shares else {}
        )
        name = mix if self.method == PLAIN else f"{self.method}-{mix}"
        name = f"{self.algo}-{name}" if self.algo else name
        return f"{name}-{_digest(others)}" if others else name

    @property
    def pack(self) -> str:
        """Candidates that agree in this can be members of one pack."""
        if self.schedule or self.adaptive:
            return self.id
        return _digest([self.overrides, self.shares])


ADAPTIVE = Candidate(0.5, adaptive=True)


class Rule(StrEnum):
    """How the λ of a candidate in a comparison was chosen."""

    GIVEN = "given"
    PREDICTED = "predicted"
    CALIBRATED = "calibrated"
    RECOMMENDED = "recommended"
    SEARCHED = "searched"
    ADAPTIVE = "adaptive"
    TARGET_ONLY = "target only"
    EQUAL_WEIGHTS = "equal weights"
    SOURCE_ONLY = "source only"
    CONCATENATION = "concatenation"

    @property
    def is_advice(self) -> bool:
        """Whether the λ is one that a prediction advises, which the bare formula's is not."""
        return self in (Rule.CALIBRATED, Rule.RECOMMENDED)


class Contender(NamedTuple):
    """A row of a comparison, before it is trained. Its name is for people only."""

    name: str
    rule: Rule
    candidate: Candidate


def row_name(choice: str, method: str) -> str:
    """Tells apart the rows in which one way to choose λ is applied after different methods."""
    return choice if method == PLAIN else f"{choice}, {method}"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:6]


def without_repeats(changes: Sequence[tuple[int, float]]) -> Schedule:
    return tuple(
        change for i, change in enumerate(changes) if i == 0 or change[1] != changes[i - 1][1]
    )


def mean_lambda(schedule: Schedule, steps: int) -> float:
    """Over a run of `steps` gradient steps."""
    ends = [*(start for start, _ in schedule[1:]), steps]
    total = sum(lam * (end - start) for (start, lam), end in zip(schedule, ends, strict=True))
    return round(total / steps, 8)
