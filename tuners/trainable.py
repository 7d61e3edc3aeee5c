"""An `Objective` as a Ray Tune trial."""

import traceback
from pathlib import Path
from typing import Any

from ray import tune

from tuners.objective import Objective, ObjectiveFactory, Outcome


class Round:
    """Carries outcomes through Tune, which would flatten and log a dict or a list."""

    def __init__(self, outcomes: list[Outcome], error: str | None = None) -> None:
        self.outcomes, self.error = outcomes, error


class Trial(tune.Trainable):
    """One step is one round. Its config holds the values and the number of rounds."""

    def setup(self, config: dict[str, Any], factory: ObjectiveFactory) -> None:  # type: ignore[override]
        self._factory = factory
        self._objective: Objective | None = None

    def _current(self) -> Objective:
        # Built on first use, where a failure is the trial's own error and not a dead actor.
        if self._objective is None:
            self._objective = self._factory(self.config["values"])
        return self._objective

    def step(self) -> dict[str, Any]:
        try:
            outcomes = self._current().advance(self.config["values"])
        except Exception as error:
            # Tune does not tell its callbacks why a trial raised, and it discards the actor.
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(last.filename).name}, line {last.lineno}"
            return {"round": Round([], f"{type(error).__name__}: {error} ({where})"), "done": True}
        return {"round": Round(outcomes), "done": self.iteration + 1 >= self.config["rounds"]}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._objective = None
        return True

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._current().save(Path(checkpoint_dir))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._current().load(Path(checkpoint))
