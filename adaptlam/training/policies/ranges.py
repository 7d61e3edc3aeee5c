"""The ranges of a policy's observations, which its file holds and its guard checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.runs.assessment import Assessment, Interval


@dataclass(frozen=True)
class ColumnRange:
    """The lowest and highest value of one column."""

    column: str
    trained: Interval
    """In the rows that had weight in training, as their method left them."""
    logged: Interval
    """In the target's logs, whether or not the policy trained on them."""


def extremes(datasets: Sequence[Transitions]) -> list[Interval]:
    """Of each column of the observations, over all of `datasets`."""
    visited = [data.visited for data in datasets]
    low = np.min([frames.min(axis=0) for frames in visited], axis=0)
    high = np.max([frames.max(axis=0) for frames in visited], axis=0)
    return list(zip(low.tolist(), high.tolist(), strict=True))


def inferred(assessment: Assessment, lam: float, source_as_given: bool) -> tuple[ColumnRange, ...]:
    """For a policy whose file has no ranges: those of the datasets that it surely trained on.

    An assessment pools all the sources as given, which may be far wider than what had weight.
    """
    found = []
    for r in assessment.ranges:
        if used := [r.logged] * (lam < 1) + [r.source] * (lam > 0 and source_as_given):
            lows, highs = zip(*used, strict=True)
            found.append(ColumnRange(r.column, (min(lows), max(highs)), r.logged))
    return tuple(found)
