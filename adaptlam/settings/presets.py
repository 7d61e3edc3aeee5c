"""Named sets of settings."""

from collections.abc import Mapping
from typing import Any

from adaptlam.settings.groups import PAPER_GRID

PRESETS: dict[str, dict[str, Any]] = {
    # Table 5 of arXiv 2408.12136. Its α and temperature are in the units of the raw reward.
    "paper": {
        "algo": "cql",
        "grid": PAPER_GRID,
        "episodes": 500,
        "learning_rate": 5e-4,
        "batch_size": 256,
        "hidden": (256,),
        "gamma": 0.99,
        "cql_alpha": 4.0,
        "grad_clip": 0.1,
        "expectile": 0.8,
        "inverse_temperature": 0.1,
        "encoder": "impala",
        "layer_norm": False,
        "scale_rewards": False,
        # The paper mixes in the source as it is, and scores the last weights.
        "method": "plain",
        "average_last": 0.0,
    },
    # What the authors of IQL, CQL and TD3+BC use on MuJoCo robots, but for a tenth of their steps.
    "locomotion": {
        "algo": "iql",
        "gamma": 0.99,
        "steps": 100_000,
        "hidden": (256, 256),
        "layer_norm": False,
        "learning_rate": 3e-4,
        "target_rate": 0.005,
        "cql_alpha": 5.0,
        "cql_samples": 10,
        "expectile": 0.7,
        "inverse_temperature": 3.0,
        # These are ours, from the trials on Hopper in docs/results.md.
        "method": "plain",
        "actor_lam": "auto",
        "average_last": 0.3,
    },
}
# What a preset sets for one algorithm only. IQL's authors scale the rewards, and the others do not.
_BY_ALGORITHM: dict[tuple[str, str], dict[str, Any]] = {
    ("locomotion", "iql"): {"actor_decay": "cosine"},
    ("locomotion", "cql"): {"actor_learning_rate": 1e-4, "scale_rewards": False},
    ("locomotion", "td3bc"): {"policy_delay": 2, "scale_rewards": False},
}


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings given, on top of those of the preset that they name."""
    name = str(given.get("preset")).lower()
    shared = PRESETS.get(name, {})
    algo = str(given.get("algo", shared.get("algo"))).lower()
    return {**shared, **_BY_ALGORITHM.get((name, algo), {}), **given}
