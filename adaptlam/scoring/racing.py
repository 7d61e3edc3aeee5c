"""Successive halving: further episodes go to the candidates that are still in contention."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adaptlam.runs.results import Cost
from adaptlam.runs.trials import TrialRow, Trials, round_of
from adaptlam.scoring import stats
from tuners.history import History

Play = Callable[[TrialRow, list[int], slice], np.ndarray]
"""The mean returns of a row's policies with these seeds, over these of the race's episodes."""


def race(trials: Trials, play: Play, budget: int, most: int) -> Trials:
    """Spend at most `budget` episodes, and bring no policy past `most`.

    A candidate that drops out has met fewer episodes than the winner, and perhaps easier ones. So
    it is scored by how far it trailed the winner on the episodes that both played.
    """
    rows = trials.completed()
    if len(rows) < 2 or any(round_of(row).raced for row in rows):
        return trials
    before = [round_of(row).scores for row in rows]
    seeds = sorted({seed for scores in before for seed in scores})
    means = np.array([[own[s].value if s in own else np.nan for s in seeds] for own in before])
    first = played = next(iter(before[0].values())).episodes
    tables, episodes, spent = {played: means.copy()}, np.full(len(rows), played), [0] * len(rows)
    field = list(range(len(rows)))
    for halvings_left in range(max(math.ceil(math.log2(len(rows))) - 1, 1), 0, -1):
        field.sort(key=lambda i: stats.rank(means[i]), reverse=True)
        field = field[: max(2, -(-len(field) // 2))]
        more = min(
            most - played, (budget - sum(spent)) // halvings_left // len(field) // len(seeds)
        )
        for i in field if more else ():
            whole = np.flatnonzero(np.isfinite(means[i]))
            coming = slice(played - first, played - first + more)
            new = play(rows[i], [seeds[k] for k in whole], coming)
            means[i, whole] = (played * means[i, whole] + more * new) / (played + more)
            episodes[i] += more
            spent[i] += more * len(whole)
        played += more
        tables[played] = means.copy()

    winner = max(field, key=lambda i: stats.rank(means[i]))
    raced = {}
    for i, row in enumerate(rows):
        drift = means[winner] - tables[episodes[i]][winner]
        values = means[i] + np.where(np.isfinite(drift), drift, np.nanmean(drift))
        scores = {
            seed: before[i][seed].model_copy(update={"value": x, "episodes": int(episodes[i])})
            for seed, x in zip(seeds, values.tolist(), strict=True)
            if np.isfinite(x)
        }
        cost = round_of(row).cost + Cost(target_episodes=spent[i])
        raced[id(row)] = replace(
            row,
            score=float(np.mean([score.value for score in scores.values()])) if scores else None,
            failures=row.failures + len(before[i]) - len(scores),
            details=round_of(row).model_copy(
                update={"scores": scores, "cost": cost, "raced": True}
            ),
        )
    return History([raced.get(id(row), row) for row in trials.rows])
