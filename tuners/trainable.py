"""An `Objective` as a Ray Tune trial."""

import tempfile
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune

from tuners.history import Point
from tuners.objective import Objective, ObjectiveFactory, Outcome

_OWNER = "owner.txt"
# What a scheduler sees for a round with no score. PB2 cannot take −inf, and PBT skips NaN.
_FAILED = -1e9


State = dict[str, bytes]
"""The files that an objective saves."""


@dataclass
class Round:
    """Carries outcomes through Tune, which would flatten and log a dict or a list."""

    outcomes: Sequence[Outcome]
    parent: str
    """The id of the trial whose state this round went on from."""
    error: str | None = None
    lost: bool = False
    """The error is that its worker died."""
    state: State = field(default_factory=dict, repr=False)
    node: str | None = None


class Trainable(tune.Trainable):
    """One step is one round. Its config has `rounds`, and a search's `trial`.

    In a population it has instead a `value`, and the `member` of `initial` whose settings it has
    inherited. A member hands back its state after each round. Given `earlier` scores and states,
    its first round only takes up its own, so that the scheduler selects from there.
    """

    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        factory: ObjectiveFactory,
        initial: Sequence[Point] = (),
        earlier: Sequence[tuple[float | None, State]] = (),
    ) -> None:
        self._factory, self._initial, self._earlier = factory, initial, earlier
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._objective: Objective | None = None
        self._parent: str | None = None
        return True

    @property
    def _points(self) -> list[Point]:
        if "trial" in self.config:
            return self.config["trial"].points
        return [Point(self.config["value"], self._initial[self.config["member"]].settings)]

    def _current(self) -> Objective:
        # Built on first use, where a failure is the trial's own error and not a dead actor.
        if self._objective is None:
            self._objective = self._factory(self._points)
        return self._objective

    def step(self) -> dict[str, Any]:
        parent, self._parent = self._parent or self.trial_id, None
        try:
            resuming = self._earlier and self.iteration == 0
            outcomes = self._take_up() if resuming else self._current().advance()
            state = self._state() if "member" in self.config else {}
        except Exception as error:
            # Tune does not tell its callbacks why a trial raised, and it discards the actor.
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(last.filename).name}, line {last.lineno}"
            failure = Round([], parent, f"{type(error).__name__}: {error} ({where})")
            return {"round": failure, "score": _FAILED, "done": True}
        score, node = outcomes[0].finite_score, ray.get_runtime_context().get_node_id()[:8]
        return {
            "round": Round(outcomes, parent, state=state, node=node),
            "score": _FAILED if score is None else score,
            "done": self.iteration + 1 >= self.config["rounds"],
        }

    def _take_up(self) -> list[Outcome]:
        score, state = self._earlier[self.config["member"]]
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in state.items():
                Path(scratch, name).write_bytes(content)
            self._current().load(Path(scratch))
        return [Outcome(score)]

    def _state(self) -> State:
        with tempfile.TemporaryDirectory() as scratch:
            self._current().save(Path(scratch))
            return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._current().save(Path(checkpoint_dir))
        # Tune's own log of who copied whom is not reliable, so the state says whose it is.
        Path(checkpoint_dir, _OWNER).write_text(self.trial_id)

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._current().load(Path(checkpoint))
        self._parent = Path(checkpoint, _OWNER).read_text()
