"""From the cases to the study's tables, in Markdown."""

from collections.abc import Iterable, Sequence

import numpy as np

from adaptlam.scoring import stats
from experiments.robots.case import ROWS, Case
from experiments.robots.tasks import Task


def tables(cases: Sequence[Case], tasks: Sequence[Task]) -> str:
    """Only seeds that every task has finished are used, so that sums compare like with like."""
    found = {(case.task, case.seed): case for case in cases}
    seeds = sorted({seed for _, seed in found if all((task, seed) in found for task in tasks)})
    if not seeds:
        return f"No seed has all its {len(tasks)} tasks yet.\n"
    grid = [[found[task, seed] for seed in seeds] for task in tasks]
    scores = np.array([[_scores(case) for case in line] for line in grid])
    lines = [[task.name, *map(_spread, own.T)] for task, own in zip(tasks, scores, strict=True)]
    lines.append(["Sum", *map(_spread, scores.sum(axis=0).T)])
    kept = (
        [case.task.name, str(case.seed), case.kept, f"{case.lam:.2f}", case.verdict]
        for line in grid
        for case in line
    )
    parts = [
        f"Normalised scores, with 95% intervals over any seeds beyond one. Seeds: {len(seeds)}.",
        _markdown(["Task", "logs", *ROWS], lines),
        _markdown(["Task", "Seed", "The default kept", "λ", "Verdict"], kept),
    ]
    return "\n\n".join(parts) + "\n"


def _scores(case: Case) -> list[float]:
    """A policy that diverged scores as random actions do."""
    returns = case.logged, *(case.returns[row] for row in ROWS)
    return [0.0 if earned is None else case.task.score(earned) for earned in returns]


def _spread(values: np.ndarray) -> str:
    mean, interval = stats.estimate(values)
    return f"{mean:.1f}" + (f" ± {interval[1] - mean:.1f}" if interval else "")


def _markdown(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))
