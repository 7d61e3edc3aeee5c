"""The study file."""

from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from adaptlam.errors import InputError
from adaptlam.settings.spec import make_spec
from adaptlam.settings.specfile import read_mapping
from experiments.robots.tasks import Task


class Protocol(BaseModel):
    """What must be the same for all the cases in one table."""

    source_rows: int = Field(ge=100)
    target_rows: int = Field(ge=100)
    settings: dict[str, Any]
    """For the baselines and the rivals."""
    default: dict[str, Any] = {}
    """For the shipped job, which has none in a real study."""


class Plan(Protocol):
    """Every combination of the four lists is a task, and a task with a seed is a case."""

    model_config = ConfigDict(extra="forbid")

    robots: list[Literal["hopper", "halfcheetah", "walker2d"]] = Field(min_length=1)
    changes: list[Literal["gravity", "kinematic"]] = Field(min_length=1)
    logs: list[str] = Field(min_length=1)
    sources: list[str] = Field(min_length=1)
    seeds: int = Field(ge=1)

    @property
    def protocol(self) -> Protocol:
        return Protocol(**{name: getattr(self, name) for name in Protocol.model_fields})

    @property
    def tasks(self) -> list[Task]:
        return [
            Task(*parts) for parts in product(self.robots, self.changes, self.logs, self.sources)
        ]

    @property
    def cases(self) -> list[tuple[Task, int]]:
        """Seed by seed, so that a study that is stopped has all its tasks."""
        return [(task, seed) for seed in range(self.seeds) for task in self.tasks]

    def miniature(self) -> "Plan":
        """With almost no data or training, for finding faults early."""
        tiny = {"steps": 2, "hidden": 8, "batch_size": 8, "episodes": 1, "folds": 2, "gamma": 0.5}
        short = {"env_args": {"max_episode_steps": 10}}
        sizes = {"source_rows": 300, "target_rows": 150, "seeds": 1}
        own = {"settings": self.settings | tiny | short, "default": tiny | {"horizon": 10}}
        return self.model_copy(update=sizes | own)


def read_plan(path: Path) -> Plan:
    try:
        plan = Plan.model_validate(read_mapping(path))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {fault['loc'][0]}: {fault['msg']}. Mend that key.") from None
    make_spec(plan.settings)
    return plan
