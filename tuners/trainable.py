"""An `Objective` as a Ray Tune trial."""

import json
import traceback
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune

from tuners.checkpoints import Checkpoint, Pacer, State, restore, state_of
from tuners.history import Point
from tuners.objective import Objective, ObjectiveFactory, Outcome

CLOCK = "rounds_done"
"""The time by which a scheduler goes, as a step may be only a part of a round."""
_ORIGIN = "origin.json"
# What a scheduler sees for a round with no score. PB2 cannot take −inf, and PBT skips NaN.
_FAILED = -1e9


@dataclass
class RoundReport:
    """Carries outcomes through Tune, which would flatten and log a dict or a list."""

    outcomes: Sequence[Outcome]
    """Empty part-way through a round."""
    parent: str
    """The id of the trial whose state this round went on from."""
    error: str | None = None
    lost: bool = False
    """The error is that its worker died."""
    state: State = field(default_factory=dict, repr=False)
    keep: bool = False
    """A checkpoint is due, and `state` is there for it."""
    line: Sequence[Point] = ()
    """In a population, the point of each round that led here, and of this one."""
    node: str | None = None


class Trainable(tune.Trainable):
    """One step goes to the end of a round, or until a checkpoint is due.

    Checkpoints travel to the driver with the results, so a worker needs no storage. In a search,
    the config has a `trial`, and perhaps a reference to the `state` that it goes on from.

    In a population it has instead a `value`, and the `member` of `initial` whose settings it has
    inherited. A member hands back its state after each round. Given the `earlier` generation, its
    first round only takes up its own, so that the scheduler selects from there. A round that one of
    `begun` has begun or finished goes on from that.
    """

    def setup(  # type: ignore[override]
        self,
        config: dict[str, Any],
        factory: ObjectiveFactory,
        pacer: Pacer,
        initial: Sequence[Point] = (),
        earlier: Sequence[Checkpoint] = (),
        begun: Sequence[Checkpoint] = (),
    ) -> None:
        self._factory, self._pacer = factory, pacer
        self._initial, self._earlier, self._begun = initial, earlier, begun
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._objective: Objective | None = None
        self._parent: str | None = None
        self._line = self._earlier[new_config["member"]].points[:-1] if self._earlier else []
        self._is_new = True
        return True

    @property
    def _is_member(self) -> bool:
        return "member" in self.config

    @property
    def _points(self) -> list[Point]:
        if self._is_member:
            return [Point(self.config["value"], self._initial[self.config["member"]].settings)]
        return self.config["trial"].points

    def _current(self) -> Objective:
        # Built on first use, where a failure is the trial's own error and not a dead actor.
        if self._objective is None:
            self._objective = self._factory(self._points)
        return self._objective

    def step(self) -> dict[str, Any]:
        line = [*self._line, *self._points] if self._is_member else []
        round_ = RoundReport([], self._parent or self.trial_id, line=line)
        try:
            self._work(round_)
        except Exception as error:
            # Tune does not tell its callbacks why a trial raised, and it discards the actor.
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(last.filename).name}, line {last.lineno}"
            failure = RoundReport([], round_.parent, f"{type(error).__name__}: {error} ({where})")
            return {"round": failure, "score": _FAILED, CLOCK: 0, "done": True}
        if round_.outcomes and self._is_member:
            self._line, self._parent, self._is_new = line, None, True
        round_.node = ray.get_runtime_context().get_node_id()[:8]
        # Tune's synchronous scheduler hangs unless its clock starts at 1.
        skipped = len(self._earlier[0].points) - 1 if self._earlier else 0
        return {
            "round": round_,
            "score": _for_scheduler(round_.outcomes),
            CLOCK: len(self._line) - skipped,
        }

    def _work(self, round_: RoundReport) -> None:
        objective, pacer = self._current(), self._pacer
        if self._is_new:
            self._is_new = False
            round_.outcomes = self._take_up(round_.line)
            pacer.restart()
        # Tune asks for the next step once the driver has stored the last checkpoint.
        pacer.end()
        while not (round_.outcomes or round_.keep):
            round_.outcomes = objective.advance(pacer.deadline)
            round_.keep = pacer.begin_if_due()
        if round_.keep or self._is_member:
            round_.state = state_of(objective)

    def _take_up(self, line: Sequence[Point]) -> list[Outcome]:
        """Load what an interrupted search kept. The outcome, if that had finished this round."""
        if (state := self.config.get("state")) is not None:
            restore(self._current(), ray.get(state))
        # Another exploration, or another donor, is other work.
        wanted = [point.id for point in line]
        own = self._earlier[self.config["member"] :][:1] if self._earlier else ()
        for checkpoint in (*own, *self._begun):
            if [point.id for point in checkpoint.points] == wanted:
                restore(self._current(), checkpoint.state)
                return [Outcome(r.score, r.details, failures=r.failures) for r in checkpoint.rows]
        return []

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self._current().save(Path(checkpoint_dir))
        # Tune's own log of who copied whom is not reliable, so the state says whose it is.
        origin = {"owner": self.trial_id, "line": [asdict(point) for point in self._line]}
        Path(checkpoint_dir, _ORIGIN).write_text(json.dumps(origin))

    def load_checkpoint(self, checkpoint: Any) -> None:
        self._current().load(Path(checkpoint))
        origin = json.loads(Path(checkpoint, _ORIGIN).read_text())
        self._parent, self._line = origin["owner"], [Point(**point) for point in origin["line"]]


def _for_scheduler(outcomes: Sequence[Outcome]) -> float:
    """A round in which some repeats failed ranks between whole ones and those with no score."""
    if not outcomes or (score := outcomes[0].finite_score) is None:
        return _FAILED
    return _FAILED / 2 if outcomes[0].failures else score
