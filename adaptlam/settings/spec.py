"""Every setting of a job, in one flat model behind flags, YAML, Python and HTTP."""

from collections.abc import Mapping
from typing import Any

from pydantic import model_validator

from adaptlam.settings import searchable
from adaptlam.settings.candidate import PLAIN
from adaptlam.settings.groups import (
    PAPER_GRID,
    ClusterSettings,
    DataSettings,
    MixSettings,
    PredictorSettings,
    ScoringSettings,
    SearchSettings,
)

CLUSTER_SETTINGS = ("address", "autoscale", "cpus_per_trial", "gpus_per_trial")
# These say where the data and the work are, not what is computed.
PLACEMENT = {"target", "source", "device", *CLUSTER_SETTINGS}
TUNE_SETTINGS = (*SearchSettings.model_fields, "fqe_steps", *CLUSTER_SETTINGS)

PRESETS: dict[str, dict[str, Any]] = {
    # Table 5 of arXiv 2408.12136. Its α and temperature are in the units of the raw reward.
    "paper": {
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
    },
}

# Predicted, calibrated, searched, 0, 0.5, 1 and concatenation.
_PLAIN_ROWS = 7
# The tuners to which each of these settings applies.
_TUNER_SETTINGS = {
    "grid": ("grid",),
    "warm_start": ("optuna", "pbt", "pb2"),
    "generations": ("pbt", "pb2"),
    **dict.fromkeys(("sampler", "prune", "time_budget", "also_search"), ("optuna",)),
}


# The last base's fields come first.
class Spec(
    SearchSettings, ClusterSettings, ScoringSettings, PredictorSettings, MixSettings, DataSettings
):
    """A job's settings. Only the ways in and `jobs` see all of them."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return PRESETS.get(str(values.get("preset")), {}) | values

    @model_validator(mode="after")
    def _check_combinations(self) -> "Spec":
        # Asking for the CPU outright rehearses a cluster's scheduling on logical GPUs.
        if self.gpus_per_trial and "device" not in self.model_fields_set:
            raise ValueError("gpus_per_trial is set but device is cpu. Add --device cuda.")
        if self.bf16 and self.device != "cuda":
            raise ValueError("bf16 is set but device is cpu. Add --device cuda.")
        if self.env_args and not self.env:
            raise ValueError("env_args is set but env is not. Name the environment with --env.")
        if self.max_episodes and not self.env:
            raise ValueError("max_episodes is set but env is not. Name the environment with --env.")
        if self.fqe_steps and self.env:
            raise ValueError("fqe_steps is for tuning with no environment. Leave out it or --env.")
        if self.estimator == "literal" and self.algo != "tabular":
            raise ValueError(
                "The literal estimator needs pairs that repeat, so it works with --algo tabular "
                "only. Use --estimator held-out."
            )
        for name, tuners in _TUNER_SETTINGS.items():
            if not self.is_default(name) and self.tuner not in tuners:
                raise ValueError(
                    f"{name} is set but the tuner is {self.tuner}. Add --tuner {tuners[0]}."
                )
        if self.lam == "adaptive" and self.method != (PLAIN,):
            raise ValueError("Adaptive λ takes the source as it is. Leave out --method.")
        searchable.check_used(self.also_search, self.algo)
        if self.population and (self.trials == 1 or self.generations > self.steps):
            raise ValueError(
                f"{self.tuner} needs 2 or more trials, and a step for each generation."
            )
        if self.grid != PAPER_GRID and self.trials:
            raise ValueError("grid and trials both say which λ to try. Give only one.")
        return self

    @property
    def searched_policies(self) -> int:
        """The most that the search trains. A grid tries each λ with each method."""
        return self.trial_count * self.seeds * (len(self.method) if self.tuner == "grid" else 1)

    @property
    def compared_policies(self) -> int:
        """The most that tune retrains on fresh seeds."""
        others = len(set(self.method) - {PLAIN})
        return (_PLAIN_ROWS + self.compare_adaptive + others) * len(self.fresh_seeds)

    @property
    def fresh_seeds(self) -> tuple[int, ...]:
        """Seeds for the comparison, none of which the search used."""
        first = self.seed + self.seeds
        return tuple(range(first, first + (self.compare_seeds or 2 * self.seeds)))


def make_spec(options: Mapping[str, Any]) -> Spec:
    """Validate a job's options by name, raising an `InputError` for the first fault."""
    return Spec.checked(options)
