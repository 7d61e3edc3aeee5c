"""Where the lines of the trajectory plots go. They are plain SVG: every job draws several, and
matplotlib would take half a second over them."""

from typing import NamedTuple

import numpy as np

from adaptlam.report.wording import number
from adaptlam.runs.assessment import Replay

WIDTH, HEIGHT = 210, 110


class Panel(NamedTuple):
    column: str
    steps: int
    low: str
    high: str
    lines: dict[str, str]
    """The `points` of a polyline for each of logged, predicted and policy."""


def panel(shown: Replay) -> Panel:
    values = np.array([shown.logged, shown.predicted, shown.policy])
    low, high = float(values.min()), float(values.max())
    across = np.linspace(0, WIDTH, values.shape[1])
    down = HEIGHT * (high - values) / ((high - low) or 1)
    lines = {
        name: " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, ys, strict=True))
        for name, ys in zip(("logged", "predicted", "policy"), down, strict=True)
    }
    ends = (number(end, high - low) for end in (low, high))
    return Panel(shown.column, len(across), next(ends), next(ends), lines)
