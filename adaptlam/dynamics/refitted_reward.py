"""The target's reward, for when it is not the source's function of the step.

A sensor that is off its zero moves the reward's peak, as does another set point. So the source's
function is first read at offset observations, which keeps its shape where the logs do not go.
What is still left may be learnt from the target's rows, and all of it if the source's is unrelated.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.hinges import Hinges
from adaptlam.dynamics.rewards import HANDICAPS, model_error
from adaptlam.dynamics.source import Regression, SourceModel, effects, extent, inverse, spread

LEAST_ROWS, MOST_ROWS = 40, 2000
# The usual offset, in a column's standard deviations, and how many logged rows count as one.
USUAL_OFFSET, ROWS_PER_ONE = 0.3, 8
ROUNDS = 6
# The source's reward is taken to be unrelated if it leaves this share of a constant's error.
UNRELATED = 0.7
# The networks are added to it only if they cut the held-out error to this share.
CLEARLY_LESS = 0.85
# In the logged rewards' standard deviations: an error too small to mend, and how far the
# networks may rise above what they give in the logs, since a policy would seek any rise out.
NEGLIGIBLE, MOST_RISE = 0.04, 1.0
# The same, for each standard deviation by which an observation leaves the logs' range.
CHARGE = 3.0


@dataclass(frozen=True, eq=False)
class RefittedReward:
    """`level + gain * (the source's reward at the observations plus offsets) + hinges`."""

    used: bool
    view: int
    """As in `SourceModel.reward`."""
    offsets: np.ndarray
    """`[D]`: what the source's sensors read, less what the target's do in the same state."""
    gain: float
    level: float
    hinges: Hinges
    limits: np.ndarray
    """`[2]`: the least and the most that the hinges add."""
    logged: np.ndarray
    """`[2, D]`: the lowest and highest observation in the logs."""
    charges: np.ndarray
    """`[D]`: what `for_training` takes off for each unit beyond those."""

    @classmethod
    def unused(cls, source: SourceModel) -> "RefittedReward":
        hinges = Hinges.none(source.size + source.sample.shape[1])
        zeros = np.zeros(source.size)
        return cls(False, 0, zeros, 1.0, 0.0, hinges, np.zeros(2), source.bounds, zeros)

    @classmethod
    def fit(
        cls, source: SourceModel, target: Transitions, fold: np.ndarray, to_beat: np.ndarray
    ) -> tuple["RefittedReward", np.ndarray]:
        """With its held-out errors `[N]`. If it does no better, it is unused, with `to_beat`."""
        rewards, after = target.rewards.astype(np.float64), target.next_observations
        size, inputs = rewards.std(), source.inputs(target.observations, target.actions)
        if len(target) < LEAST_ROWS or not 0 < NEGLIGIBLE * size < _size(to_beat):
            return cls.unused(source), to_beat
        some = slice(None, None, -(-len(target) // MOST_ROWS))
        found = [
            _offset(*source.reward_view(view, inputs[some], after[some]), rewards[some], source)
            for view in range(len(HANDICAPS))
        ]
        view = int(np.argmin(np.log(HANDICAPS) + [one.loss for one in found]))
        _, offsets, gain, level, _, left = found[view]
        model = replace(cls.unused(source), used=True, view=view)
        related = _size(left) <= UNRELATED * _size(rewards - rewards.mean())
        if related:
            model = replace(model, offsets=offsets, gain=gain, level=level)
        else:
            logged = extent(target.frames)
            moves = spread(effects(target))[1:] > 0
            charges = CHARGE * size * inverse(spread(target.frames)) * moves
            model = replace(model, gain=0.0, level=rewards.mean(), logged=logged, charges=charges)
        missed = rewards - model(source, inputs, after)
        if _size(missed) > NEGLIGIBLE * size:
            x, fold = np.hstack([inputs, after]), np.unique(fold, return_inverse=True)[1]
            fitted = (hinges := Hinges.fit(x, missed, fold, size))(x)
            still = missed - fitted[fold, np.arange(len(x))]
            if _size(still) < CLEARLY_LESS * _size(left):
                # Beside the source's reward they mostly mend its model, which holds only nearby.
                room = (0, 0) if related else (-np.inf, MOST_RISE * size)
                limits = np.quantile(fitted.mean(axis=0), [0, 1]) + room
                model, missed = replace(model, hinges=hinges, limits=limits), still
                if not related:
                    return model, missed
        if related and _size(missed) < _size(to_beat):
            return model, missed
        return cls.unused(source), to_beat

    def __call__(self, source: SourceModel, inputs: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`[N]`, for the `inputs` of steps and the observations `after` them."""
        moved = inputs + np.pad(self.offsets, (0, inputs.shape[1] - source.size))
        given = source.reward(self.view, moved, after + self.offsets)
        learnt = self.hinges(np.hstack([inputs, after])).mean(axis=0).clip(*self.limits)
        return self.level + self.gain * given + learnt

    def for_training(
        self, source: SourceModel, inputs: np.ndarray, after: np.ndarray
    ) -> np.ndarray:
        """With an unrelated source, nothing warns of a trip beyond the logs. So leaving costs."""
        beyond = np.abs(after - after.clip(*self.logged))
        return self(source, inputs, after) - beyond @ self.charges


class _Offset(NamedTuple):
    loss: float
    offsets: np.ndarray
    gain: float
    level: float
    steps: np.ndarray
    """The offsets, in units of the usual ones."""
    left: np.ndarray


def _offset(
    function: Regression, x: np.ndarray, rewards: np.ndarray, source: SourceModel
) -> _Offset:
    """By Gauss-Newton steps. In every view, only the first D columns of `x` move with a sensor."""
    size, usual = source.size, USUAL_OFFSET * source.forward.scale[: source.size]
    centred = rewards - rewards.mean()
    floor = 1e-3 * centred.var() + 1e-300
    # Rewards that vary no more than the source's model errs say nothing of the gain, which stays 1.
    doubt = len(rewards) * (2 * model_error(source)) ** 2 + 1e-300

    def moved(steps: np.ndarray) -> np.ndarray:
        return x + np.pad(steps * usual, (0, x.shape[1] - size))

    def tried(steps: np.ndarray) -> _Offset:
        given = function(moved(steps)).effects[:, 0]
        own = given - given.mean()
        gain = max((own @ centred + doubt) / (own @ own + doubt), 0)
        left, level = centred - gain * own, rewards.mean() - gain * given.mean()
        loss = np.log(left.var() + floor) + ROWS_PER_ONE * (steps @ steps) / len(left)
        return _Offset(loss, steps * usual, gain, level, steps, left)

    best = tried(np.zeros(size))
    for _ in range(ROUNDS):
        slopes = best.gain * function.gradient(moved(best.steps))[:, :size] * usual
        slopes -= slopes.mean(axis=0)
        noise = ROWS_PER_ONE * (best.left.var() + floor)
        system = slopes.T @ slopes / noise + np.eye(size)
        step = np.linalg.solve(system, slopes.T @ best.left / noise - best.steps)
        options = best, *(tried(best.steps + part * step) for part in (0.3, 1))
        best = min(options, key=lambda option: option.loss)
    return best


def _size(errors: np.ndarray) -> float:
    """Not squared, or one penalty for a trip would decide everything."""
    return float(np.abs(errors).mean())
