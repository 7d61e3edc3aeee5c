"""Successive halving: further episodes go to the λ that are still in contention."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tuners.history import History, Row

Play = Callable[[Row, list[int], slice], np.ndarray]
"""The mean returns of a row's policies with these seeds, over these of the race's episodes."""


def race(history: History, play: Play, budget: int, most: int) -> History:
    """Spend at most `budget` episodes, and bring no policy past `most`.

    A λ that drops out has met fewer episodes than the winner, and perhaps easier ones. So it is
    scored by how far it trailed the winner on the episodes that both played.
    """
    rows = history.completed()
    if len(rows) < 2 or any("raced" in row.details for row in rows):
        return history
    seeds = sorted({seed for row in rows for seed in row.details["seed_scores"]})
    means = np.array(
        [[r.details["seed_scores"].get(s, np.nan) for s in seeds] for r in rows], float
    )
    first = played = rows[0].details["episodes"]
    tables, episodes, spent = {played: means.copy()}, np.full(len(rows), played), [0] * len(rows)
    field = list(range(len(rows)))
    for halvings_left in range(max(math.ceil(math.log2(len(rows))) - 1, 1), 0, -1):
        field = sorted(field, key=lambda i: -np.nanmean(means[i]))[: max(2, -(-len(field) // 2))]
        more = min(
            most - played, (budget - sum(spent)) // halvings_left // len(field) // len(seeds)
        )
        for i in field if more else ():
            whole = np.flatnonzero(np.isfinite(means[i]))
            new = play(
                rows[i],
                [int(seeds[k]) for k in whole],
                slice(played - first, played - first + more),
            )
            means[i, whole] = (played * means[i, whole] + more * new) / (played + more)
            episodes[i] += more
            spent[i] += more * len(whole)
        played += more
        tables[played] = means.copy()

    winner = max(field, key=lambda i: np.nanmean(means[i]))
    raced = {}
    for i, row in enumerate(rows):
        drift = means[winner] - tables[episodes[i]][winner]
        scores = means[i] + np.where(np.isfinite(drift), drift, np.nanmean(drift))
        by_seed = {s: float(x) for s, x in zip(seeds, scores, strict=True) if np.isfinite(x)}
        raced[row.trial, row.round, row.value] = replace(
            row,
            score=float(np.mean(list(by_seed.values()))) if by_seed else None,
            cost=row.cost | {"target_episodes": row.cost["target_episodes"] + spent[i]},
            details=row.details
            | {"seed_scores": by_seed, "episodes": int(episodes[i]), "raced": True},
        )
    return History([raced.get((row.trial, row.round, row.value), row) for row in history.rows])
