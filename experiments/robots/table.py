"""From the cases to the study's tables, in Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from adaptlam.scoring import stats
from experiments.robots.case import BASELINES, CORRECTED, DEFAULT, RIVALS, Case
from experiments.robots.tasks import TUNING_ROBOT, Task

LOGS, HALF = "logs", "λ = 0.5"
ROWS = (LOGS, *BASELINES, *CORRECTED, *RIVALS, "predicted", DEFAULT, "searched")
TITLES = {"corrected": "λ = 0.5, corrected", DEFAULT: "default", "predicted": "predicted λ"}
Scores = dict[str, np.ndarray]
"""By row, `[tasks, seeds]`."""


def tables(cases: Sequence[Case], tasks: Sequence[Task]) -> str:
    """Only seeds that every task has finished are used, so that sums compare like with like."""
    found = {(case.task, case.seed): case for case in cases}
    seeds = sorted({seed for _, seed in found if all((task, seed) in found for task in tasks)})
    if not seeds:
        return f"No seed has all its {len(tasks)} tasks yet.\n"
    grid = [[found[task, seed] for seed in seeds] for task in tasks]
    used = [case for line in grid for case in line]
    scores = {row: np.array([[_score(c, row) for c in line] for line in grid]) for row in ROWS}
    untuned = [task.robot != TUNING_ROBOT for task in tasks]
    parts = [
        f"Normalised scores on {len(seeds)} seeds, with 95% intervals over the seeds. Costs are "
        "means for one policy, and include choosing its λ and preparing its source.",
        _summary(scores, untuned, used),
        _by_task(scores, tasks),
        _goals(scores, tasks, used),
        _verdicts(used),
        _lambdas(grid),
        _distances(used),
    ]
    return "\n\n".join(parts) + "\n"


def _score(case: Case, row: str) -> float:
    """A policy that diverged scores as random actions do."""
    earned = case.logged if row == LOGS else case.rows[row].episode_return
    return 0.0 if earned is None else case.task.score(earned)


def _summary(scores: Scores, untuned: list[bool], cases: list[Case]) -> str:
    lines = []
    for row, table in scores.items():
        sums = _spread(table.sum(axis=0)), _spread(table[untuned].sum(axis=0)) * any(untuned)
        costs = [case.rows[row].cost for case in cases if row != LOGS]
        names = "cpu_seconds", "gradient_steps", "target_episodes"
        means = (f"{np.mean([getattr(c, n) for c in costs]):,.0f}" if costs else "" for n in names)
        lines.append([TITLES.get(row, row), *sums, *means])
    costs = "CPU seconds", "Gradient steps", "Target episodes"
    return _markdown(["", "Sum over tasks", f"Sum without {TUNING_ROBOT}", *costs], lines)


def _by_task(scores: Scores, tasks: Sequence[Task]) -> str:
    lines = ([t.name, *(_spread(scores[row][k]) for row in ROWS)] for k, t in enumerate(tasks))
    return _markdown(["Task", *(TITLES.get(row, row) for row in ROWS)], lines)


def _goals(scores: Scores, tasks: Sequence[Task], cases: list[Case]) -> str:
    sums = {row: table.sum(axis=0) for row, table in scores.items()}
    rival = max(RIVALS, key=lambda row: sums[row].mean())
    lines = []
    for ours, factor, other in (
        (DEFAULT, 1.3, HALF),
        (DEFAULT, 1, rival),
        ("searched", 1.15, rival),
    ):
        margin = sums[ours] - factor * sums[other]
        goal = f"{TITLES.get(ours, ours)} ≥ {factor} × {other}"
        detail = f"{sums[ours].mean() / sums[other].mean():.2f} times, margin {_spread(margin)}"
        lines.append([goal, _met(margin.mean() >= 0), detail])
    means = {row: table.mean(axis=1) for row, table in scores.items()}
    better = np.maximum(means["target only"], means[HALF])
    low = means[DEFAULT] < better - 0.15 * np.abs(better)
    behind = ", ".join(task.name for task, is_low in zip(tasks, low, strict=True) if is_low)
    goal = f"default ≥ 0.85 × the better of target only and {HALF}, on every task"
    lines.append([goal, _met(not behind), behind])
    praised = [(c, name) for c in cases for name, row in c.rows.items() if row.verdict == "better"]
    wrong = [
        f"{c.task.name} seed {c.seed}: {n}" for c, n in praised if _score(c, n) < _score(c, LOGS)
    ]
    said = Counter(row.verdict for case in cases for row in case.rows.values() if row.verdict)
    detail = "; ".join([", ".join(f"{n} {verdict}" for verdict, n in said.most_common()), *wrong])
    lines.append(["no policy below its logs is called better", _met(not wrong), detail])
    return _markdown(["Goal", "Met", ""], lines)


def _verdicts(cases: list[Case]) -> str:
    verdicts = "better", "unclear", "unknown", "worse"
    said = Counter(
        (_score(case, name) < _score(case, LOGS), row.verdict)
        for case in cases
        for name, row in case.rows.items()
    )
    lines = []
    for title, below in (("Below their logs", True), ("Not below", False)):
        counts = [said[below, verdict] for verdict in verdicts]
        lines.append([title, *map(str, (sum(counts), *counts))])
    return _markdown(["Policies", "Assessed", *verdicts], lines)


def _lambdas(grid: list[list[Case]]) -> str:
    lines = []
    for cases in grid:
        won = [case.rows["searched"] for case in cases]
        values = zip(
            *((c.predicted, c.calibrated, c.rows["searched"].lam) for c in cases), strict=True
        )
        ways = (
            r.method + (f" (actor {r.actor_lam:g})" if r.actor_lam is not None else "") for r in won
        )
        listed = (", ".join(f"{lam:.2f}" for lam in column) for column in values)
        lines.append([cases[0].task.name, *listed, ", ".join(ways)])
    return _markdown(
        ["By seed", "Predicted λ*", "Calibrated", "Searched", "Searched method"], lines
    )


def _distances(cases: list[Case]) -> str:
    chosen = np.array([(case.predicted, case.calibrated, 0.5) for case in cases])
    searched = np.array([[case.rows["searched"].lam] for case in cases])
    means = (f"{mean:.2f}" for mean in np.abs(chosen - searched).mean(axis=0))
    header = ["", "Predicted λ*", "Calibrated", HALF]
    return _markdown(header, [["Mean distance from the searched λ*", *means]])


def _spread(values: np.ndarray) -> str:
    mean, interval = stats.estimate(values)
    return f"{mean:.1f}" + (f" ± {interval[1] - mean:.1f}" if interval else "")


def _met(met: bool) -> str:
    return "yes" if met else "no"


def _markdown(header: list[str], lines: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))
