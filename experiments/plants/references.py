"""Measure each plant's floor, logged return and ceiling, and write results/plants.json.

The floor is random actions. The ceiling is the feedback controller with gains tuned on the
target, so it is a reference that a policy can exceed, not a proven optimum.
"""

import json
from typing import Any

import numpy as np

from experiments.plants import FAMILIES
from experiments.plants.family import REFERENCES, Family
from experiments.plants.plant import Controller, random_actions

ROUNDS, CANDIDATES, KEPT, EPISODES = 10, 50, 10, 100
FINAL_EPISODES = 4000


def tuned_gains(family: Family) -> np.ndarray:
    """By the cross-entropy method, on episodes that the stored returns do not use."""
    rng = np.random.default_rng(0)
    low, high, _, _ = np.transpose(list(family.gains.values()))
    gains = family.random_gains(CANDIDATES, rng)
    for turn in range(1, ROUNDS + 1):
        returns = [family.score(family.with_gains(g), EPISODES, turn).returns.mean() for g in gains]
        best = gains[np.argsort(returns)[-KEPT:]]
        spread = best.std(axis=0) + 0.03 * (high - low)
        gains = rng.normal(best.mean(axis=0), spread, gains.shape).clip(low, high)
    return best.mean(axis=0).round(4)


def measured(family: Family, controller: Controller) -> dict[str, float]:
    returns, costs = family.score(controller, FINAL_EPISODES)
    error = returns.std(ddof=1) / np.sqrt(FINAL_EPISODES)
    found = {"return": returns.mean(), "standard_error": error, "cost": costs.mean()}
    return {key: round(float(value), 3) for key, value in found.items()}


def references(family: Family) -> dict[str, Any]:
    gains = tuned_gains(family)
    return {
        "floor": measured(family, random_actions(family.target, 0)),
        "logged": measured(family, family.logging_controller()),
        "ceiling": measured(family, family.with_gains(gains)),
        "gains": dict(zip(family.gains, gains.tolist(), strict=True)),
    }


if __name__ == "__main__":
    found = {name: references(family) for name, family in FAMILIES.items()}
    REFERENCES.write_text(json.dumps(found, indent=1) + "\n")
