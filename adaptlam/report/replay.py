"""Where the lines and labels of the plots over time go, in percent of a panel.

They are plain SVG under labels in HTML, which keep their size on a phone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from adaptlam.assessment.verdict import duration, time_unit
from adaptlam.runs.assessment import Assessment, Replay


class Panel(NamedTuple):
    column: str
    lines: dict[str, str]
    """The `points` of a polyline, by the field of `Replay` that it shows."""
    levels: list[tuple[float, str]]
    """Each label on the left, and how far down it is."""
    times: list[tuple[float, str]]
    unit: str


def against_policy(found: Assessment) -> list[Panel]:
    """The measurements with their set-points, and the actuators below."""
    shown = [own for own in found.replay if "reward" not in (own.kind, own.column)]
    return [panel(own, ("setpoint", "logged", "policy"), found.period) for own in shown]


def against_model(found: Assessment) -> list[Panel]:
    shown = [own for own in found.replay if own.predicted]
    return [panel(own, ("logged", "predicted"), found.period) for own in shown]


def length(found: Assessment) -> str:
    steps = len(found.replay[0].logged)
    return duration(steps * found.period) if found.period else f"{steps:,} steps"


def panel(shown: Replay, fields: Sequence[str], period: float | None) -> Panel:
    series = {name: np.array(values) for name in fields if (values := getattr(shown, name))}
    steps, every = len(shown.logged), np.concatenate([*series.values()])
    levels = np.array(
        MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(every.min(), every.max())
    )
    unit, size = time_unit(steps * period) if period else ("steps", 1)
    end = steps * (period or 1) / size
    times = MaxNLocator(6, steps=[1, 2, 3, 4, 5, 6, 10], integer=True).tick_values(0, end)

    def down(values: np.ndarray) -> np.ndarray:
        return 100 * (levels[-1] - values) / (levels[-1] - levels[0])

    def points(values: np.ndarray) -> str:
        # An action holds throughout its step, and an observation is read at the end of it.
        at = np.arange(1, len(values) + 1)
        if shown.kind == "action":
            at, values = np.column_stack([at - 1, at]).ravel(), values.repeat(2)
        both = zip(100 * at / steps, down(values), strict=True)
        return " ".join(f"{x:.2f},{y:.1f}" for x, y in both)

    return Panel(
        shown.column,
        {name: points(values) for name, values in series.items()},
        [(round(y, 1), _label(level)) for y, level in zip(down(levels), levels, strict=True)],
        [(round(100 * time / end, 1), _label(time)) for time in times if time <= end],
        unit,
    )


def _label(value: float) -> str:
    return f"{value + 0:,.6g}".replace("-", "−")
