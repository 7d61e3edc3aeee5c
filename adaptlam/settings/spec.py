"""Every setting of a job, in one flat model behind flags, YAML, Python and HTTP."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import model_validator

from adaptlam.settings import searchable
from adaptlam.settings.candidate import ACTOR_LAM, AUTO, CORRECTED, PLAIN, Rule
from adaptlam.settings.data import DataSettings, ReadSettings
from adaptlam.settings.groups import (
    DIRECT,
    MAX_SOURCES,
    PAPER_GRID,
    AlgoName,
    ClusterSettings,
    Discount,
    MixSettings,
    PredictorSettings,
    ScoringSettings,
    SearchSettings,
)
from adaptlam.settings.plant import PlantSettings, is_simulator
from adaptlam.settings.presets import with_preset

CLUSTER_SETTINGS = ("address", "autoscale", "cpus_per_trial", "gpus_per_trial")
# These say where the data and the work are, not what is computed.
PLACEMENT = {"target", "source", "source_names", "device", *CLUSTER_SETTINGS}
# A run's id leaves these out while they have their defaults, as runs from before them did.
LATER_SETTINGS = (
    *(ACTOR_LAM, "actor_learning_rate", "actor_decay", "policy_delay", "cql_stride"),
    *("max_change", "warm_up", "behaviour_penalty"),
    *PlantSettings.model_fields,
    *(ReadSettings.model_fields.keys() - {"action_kind", "columns", "encoding"}),
)
TUNE_SETTINGS = (*SearchSettings.model_fields, "fqe_steps", *CLUSTER_SETTINGS)

TRIALS, WARM_TRIALS, TIMED_TRIALS, MEMBERS = 10, 3, 101, 4
# For each further value of actor_lam.
ACTOR_TRIALS = 6
_OWN_SETTINGS = {
    "cql": ("cql_alpha", "cql_samples", "cql_stride"),
    "iql": ("expectile", "inverse_temperature", "warm_up", "behaviour_penalty"),
}
# The tuners to which each of these settings applies.
_TUNER_SETTINGS = {
    "grid": ("grid",),
    "warm_start": ("optuna", "pbt", "pb2"),
    "generations": ("pbt", "pb2"),
    **dict.fromkeys(("sampler", "prune", "time_budget", "also_search"), ("optuna",)),
}


# The last base's fields come first.
class Spec(
    SearchSettings,
    ClusterSettings,
    ScoringSettings,
    PredictorSettings,
    MixSettings,
    PlantSettings,
    DataSettings,
):
    """A job's settings. Only the ways in and `jobs` see all of them."""

    # `jobs.inputs.prepare` settles these two from the data, so no learner meets an auto.
    algo: Literal["auto", AlgoName] = "auto"  # type: ignore[assignment]
    """With auto, train tries a few learners. bc clones the logs, and model improves on that."""
    gamma: Discount | Literal["auto"] = "auto"  # type: ignore[assignment]
    """The discount factor. With auto it follows the plant's time scale."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        # The spec.yaml of an earlier release's run has null for a share that was not given.
        given = {k: v for k, v in values.items() if k != "average_last" or v is not None}
        return with_preset(given)

    @model_validator(mode="after")
    def _check_combinations(self) -> "Spec":
        # Asking for the CPU outright rehearses a cluster's scheduling on logical GPUs.
        if self.gpus_per_trial and "device" not in self.model_fields_set:
            raise ValueError("gpus_per_trial is set but device is cpu. Add --device cuda.")
        if self.bf16 and self.device != "cuda":
            raise ValueError("bf16 is set but device is cpu. Add --device cuda.")
        if self.batch_size // 2 % self.cql_stride:
            raise ValueError(
                f"cql_stride is {self.cql_stride}, which does not divide each dataset's "
                f"{self.batch_size // 2} rows in a batch. Change it or --batch-size."
            )
        if self.env_args and not self.env:
            raise ValueError("env_args is set but env is not. Name the environment with --env.")
        if self.max_episodes and not self.env:
            raise ValueError("max_episodes is set but env is not. Name the environment with --env.")
        if self.fqe_steps and self.env:
            raise ValueError("fqe_steps is for tuning with no environment. Leave out it or --env.")
        if self.horizon and self.env:
            raise ValueError(
                "An environment has its own time limit, or else --episode-cap. Leave out "
                "--horizon or --env."
            )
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
        if self.lam == "adaptive" and self.method not in ((AUTO,), (PLAIN,), (CORRECTED,)):
            raise ValueError("Adaptive λ takes one method. Give --method auto, plain or corrected.")
        if AUTO in self.method and len(self.method) > 1:
            raise ValueError(
                "The method auto cannot be in a list. Give it alone, or name the others."
            )
        self._check_sources()
        self._check_learner()
        if ACTOR_LAM in self.also_search and self.actor_lam != AUTO and len(self.actor_lams) > 1:
            raise ValueError("actor_lam is a list, and is in also_search too. Give only one.")
        if self.population and (self.trials == 1 or self.generations > self.steps):
            raise ValueError(
                f"{self.tuner} needs 2 or more trials, and a step for each generation."
            )
        if self.grid != PAPER_GRID and self.trials:
            raise ValueError("grid and trials both say which λ to try. Give only one.")
        return self

    def _check_learner(self) -> None:
        if self.memory == 0 and self.max_change:
            raise ValueError("max_change needs the last action. Give a memory of 1 or more.")
        if 0 in self.max_change:
            raise ValueError("max_change is 0, so an action could never move. Raise it.")
        # The job checks these again once it has a learner.
        if self.algo == AUTO:
            return
        searchable.check_used(self.also_search, self.algo)
        if self.algo not in DIRECT:
            if self.max_change:
                raise ValueError(
                    f"{self.algo} cannot train for max_change. Use --algo model or bc, or limit "
                    "the export with export --guard --max-change."
                )
            return
        if self.lam == "adaptive" or self.compare_adaptive:
            raise ValueError(f"Adaptive λ follows a value function, and {self.algo} has none.")
        if self.method not in ((AUTO,), (PLAIN,)) or not self.is_default("form"):
            raise ValueError(f"{self.algo} takes no method and no form. Leave them out.")

    def _check_sources(self) -> None:
        count = self.source_count
        if count > MAX_SOURCES:
            raise ValueError(
                f"There are {count} sources, and the limit is {MAX_SOURCES}. Leave some out, or "
                "join those that are alike into one file."
            )
        if self.source_args and self.source and not any(map(is_simulator, self.source)):
            raise ValueError("source_args is set, but no source is a simulator. Leave it out.")
        if len(set(self.source_names)) < len(self.source_names):
            raise ValueError("source_names has one name twice. Give each source its own.")
        if self.shares and not sum(self.shares):
            raise ValueError("shares are all 0. Give some source a share, or use --lam 0.")
        # With no paths yet, the count is checked when the datasets are given.
        for name in ("source_names", "shares") if self.source or self.source_names else ():
            if (given := len(getattr(self, name))) not in (0, count):
                raise ValueError(f"{name} lists {given} for {count} sources. Give one for each.")

    def tunes(self, algo: str) -> bool:
        """Whether a setting that only this learner has is given, or is to be searched."""
        return any(not self.is_default(x) or x in self.also_search for x in _OWN_SETTINGS[algo])

    @property
    def source_count(self) -> int:
        return len(self.source) or len(self.source_names) or 1

    @property
    def equal_shares(self) -> tuple[float, ...]:
        """One source has no shares."""
        count = self.source_count
        return (1 / count,) * count if count > 1 else ()

    @property
    def share_grid(self) -> list[tuple[float, ...]]:
        """Where a search of the shares starts: all the sources alike, then each alone."""
        places = range(len(self.equal_shares))
        return [self.equal_shares, *(tuple(float(i == k) for i in places) for k in places)]

    @property
    def weighs_actor(self) -> bool:
        """Whether the user has asked for an actor's weight other than λ."""
        return self.actor_lams != (None,) or ACTOR_LAM in self.also_search

    @property
    def variants(self) -> int:
        """How many ways to train there are with one λ and one set of shares."""
        return len(self.methods) * len(self.actor_lams)

    @property
    def trial_count(self) -> int:
        """For a grid, the number of λ."""
        if self.trials:
            return self.trials
        if self.tuner == "grid":
            return len(self.grid)
        if self.population:
            return max(MEMBERS, self.variants * len(self.share_grid))
        if self.time_budget:
            return TIMED_TRIALS
        if self.warm_start and not self.also_search:
            return WARM_TRIALS * len(self.actor_lams)
        return TRIALS + len(self.equal_shares) + ACTOR_TRIALS * (len(self.actor_lams) - 1)

    @property
    def searched_policies(self) -> int:
        """The most that the search trains. A grid tries each λ with each variant and shares."""
        each = self.variants * len(self.share_grid) if self.tuner == "grid" else 1
        return self.trial_count * each * self.seeds

    @property
    def compared_rows(self) -> list[tuple[Rule, str]]:
        """The most that tune compares: each a rule for λ, and the method that it is applied to."""
        rules = [Rule.PREDICTED, Rule.CALIBRATED, Rule.SEARCHED]
        if self.compare_adaptive:
            rules.append(Rule.ADAPTIVE)
        rules += [Rule.TARGET_ONLY, Rule.EQUAL_WEIGHTS, Rule.SOURCE_ONLY, Rule.CONCATENATION]
        rows = [(rule, PLAIN) for rule in rules]
        if CORRECTED in self.methods:
            rows.append((Rule.PREDICTED, CORRECTED))
        rows += [(Rule.CALIBRATED, m) for m in dict.fromkeys(self.methods) if m != PLAIN]
        if self.method == (AUTO,):
            rows.append((Rule.RECOMMENDED, PLAIN))
        return rows

    @property
    def compared_policies(self) -> int:
        """The most that tune retrains on fresh seeds."""
        return len(self.compared_rows) * len(self.fresh_seeds)

    @property
    def fresh_seeds(self) -> tuple[int, ...]:
        """Seeds for the comparison, none of which the search used."""
        first = self.seed + self.seeds
        return tuple(range(first, first + (self.compare_seeds or 2 * self.seeds)))


def make_spec(options: Mapping[str, Any]) -> Spec:
    """Validate a job's options by name, raising an `InputError` for the first fault."""
    return Spec.checked(options)
