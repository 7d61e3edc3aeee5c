"""An `Objective` as a Ray Tune trial."""

import traceback
from pathlib import Path
from typing import Any

from ray import tune

from tuners.objective import Objective, ObjectiveFactory, Outcome

_OWNER = "owner.txt"
# What a scheduler sees for a round with no score. PB2 cannot take −inf, and PBT skips NaN.
_FAILED = -1e9


class Round:
    """Carries outcomes through Tune, which would flatten and log a dict or a list."""

    def __init__(self, outcomes: list[Outcome], parent: str, error: str | None = None) -> None:
        self.outcomes, self.error = outcomes, error
        self.parent = parent
        """The id of the trial whose state this round went on from."""


class Trial(tune.Trainable):
    """One step is one round. Its config has `rounds`, and `values` or a population's `value`."""

    def setup(self, config: dict[str, Any], factory: ObjectiveFactory) -> None:  # type: ignore[override]
        self._factory = factory
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._objective: Objective | None = None
        self._parent: str | None = None
        return True

    @property
    def _values(self) -> list[float]:
        return self.config.get("values") or [self.config["value"]]

    def _current(self) -> Objective:
        # Built on first use, where a failure is the trial's own error and not a dead actor.
        if self._objective is None:
            self._objective = self._factory(self._values, self.config.get("settings", {}))
        return self._objective

    def step(self) -> dict[str, Any]:
        parent, self._parent = self._parent or self.trial_id, None
        try:
            outcomes = self._current().advance(self._values)
        except Exception as error:
            # Tune does not tell its callbacks why a trial raised, and it discards the actor.
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(last.filename).name}, line {last.lineno}"
            failure = Round([], parent, f"{type(error).__name__}: {error} ({where})")
            return {"round": failure, "score": _FAILED, "done": True}
        score = outcomes[0].finite_score
        return {
            "round": Round(outcomes, parent),
            "score": _FAILED if score is None else score,
            "done": self.iteration + 1 >= self.config["rounds"],
        }

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._current().save(Path(checkpoint_dir))
        # Tune's own log of who copied whom is not reliable, so the state says whose it is.
        Path(checkpoint_dir, _OWNER).write_text(self.trial_id)

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._current().load(Path(checkpoint))
        self._parent = Path(checkpoint, _OWNER).read_text()
