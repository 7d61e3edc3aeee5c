"""Means of an episode's total, and how far they may be off."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from adaptlam.assessment.simulation import Totals
from adaptlam.dynamics.episodes import FEW
from adaptlam.runs.assessment import Interval
from adaptlam.scoring import stats

LEVEL = 0.9
NORMAL = float(ndtri((1 + LEVEL) / 2))
STRETCHES = 6
# The source's own model errs too, in ways that no refit shows, by about this share of what a policy
# changes. It is set so that the intervals hold the truth nine times in ten on the design tasks.
WIDENING = 0.2


class EstimatedTotal(NamedTuple):
    """A mean, and the parts of its interval's half-width, which add in squares."""

    mean: float
    sampling: float = 0
    """From having only these episodes."""
    model: float = 0
    """From errors of the model that the logs cannot rule out."""
    other: float = 0
    """From what more such logs would not lessen, such as errors of the source's own model."""

    @property
    def half_width(self) -> float:
        return float(np.linalg.norm(self[1:]))

    @property
    def interval(self) -> Interval:
        return self.mean - self.half_width, self.mean + self.half_width

    def less(self, other: "EstimatedTotal") -> "EstimatedTotal":
        """The difference from an independent estimate."""
        return EstimatedTotal(self.mean - other.mean, *np.hypot(self[1:], other[1:]).tolist())

    def best_of(self, count: int) -> "EstimatedTotal":
        """Wide enough to hold for all of `count` estimates, and so for the highest (Bonferroni)."""
        wider = ndtri(1 - (1 - LEVEL) / (2 * count)) / NORMAL
        return EstimatedTotal(self.mean, *(wider * np.array(self[1:])).tolist())


def mean_of(steps: np.ndarray) -> EstimatedTotal:
    """Of the totals of E episodes `[H, E]`. Few episodes are judged by their stretches."""
    horizon, episodes = steps.shape
    pieces = 1 if episodes >= FEW else min(horizon, -(-STRETCHES // episodes))
    parts = pieces * np.add.reduceat(steps, np.arange(pieces) * horizon // pieces).ravel()
    if len(parts) < 2:
        return EstimatedTotal(float(parts.mean()), float(np.abs(parts).max()))
    error = parts.std(ddof=1) / np.sqrt(len(parts))
    return EstimatedTotal(
        float(parts.mean()), float(stdtrit(len(parts) - 1, (1 + LEVEL) / 2) * error)
    )


def measured(mean: float, interval: Interval, episodes: int) -> EstimatedTotal:
    """From the 95% interval of a mean over real `episodes`."""
    narrower = stdtrit(episodes - 1, (1 + LEVEL) / 2) / stdtrit(episodes - 1, (1 + stats.LEVEL) / 2)
    return EstimatedTotal(mean, float(narrower * (interval[1] - interval[0]) / 2))


def modelled(totals: Totals, less: np.ndarray | float = 0) -> EstimatedTotal:
    """Of rollouts, after `less` `[H, E]` is taken from each episode's steps."""
    own = totals.by_member.mean(axis=1)
    means = totals.by_member.sum(axis=0).mean(axis=1)
    jackknife = (len(means) - 1) * means.var()
    model = NORMAL * np.sqrt(jackknife + np.square(totals.shifts).mean())
    return mean_of(own - less)._replace(model=float(model))


def widened(totals: Totals, logged: np.ndarray) -> EstimatedTotal:
    """The gain over the `logged` steps `[H, E]` of the same episodes."""
    change = np.abs((totals.by_member.mean(axis=1) - logged).sum(axis=0)).mean()
    return modelled(totals, logged)._replace(other=float(WIDENING * change))


def difference(ours: Totals, theirs: Totals) -> EstimatedTotal:
    """The gain of one policy over another that met the same episodes and errors of the model."""
    return widened(Totals(*map(np.subtract, ours, theirs)), np.zeros(1))
