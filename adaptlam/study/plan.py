"""The study file, and the settings and datasets that it stands for."""

import hashlib
import json
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError

from adaptlam.errors import InputError, suggestion
from adaptlam.settings import specfile
from adaptlam.settings.data import DataSettings
from adaptlam.settings.fields import Weights
from adaptlam.settings.groups import LONG_DISCOUNT, MixSettings
from adaptlam.settings.plant import PlantSettings
from adaptlam.settings.presets import with_preset
from adaptlam.settings.spec import PLACEMENT, TUNE_SETTINGS, Spec, make_spec

EnvArgs = dict[str, JsonValue]
Count = Annotated[int, Field(ge=1)]
MAX_RUNS = 100_000
# A study tests the paper's claims, so like the paper it scores the last weights unless told.
_PROTOCOL = {"average_last": 0.0, "gamma": LONG_DISCOUNT}
# The study sets these itself, or has no use for them.
_NOT_SETTINGS = {
    *DataSettings.model_fields,
    *MixSettings.model_fields,
    *PlantSettings.model_fields,
    *("env", "env_args", "score_by", "algo", "seed", "seeds", "history", "max_episodes"),
    *(set(TUNE_SETTINGS) - PLACEMENT),
}


def _mixes_rows(algo: str) -> str:
    if algo.lower() in ("model", "auto"):
        raise ValueError(f"a study mixes rows as the paper does, so run tune for {algo}")
    return algo


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Block(_Strict):
    """Every combination of these four lists."""

    envs: list[str] = Field(min_length=1)
    algos: list[Annotated[str, AfterValidator(_mixes_rows)]] = Field(min_length=1)
    sources: list[str] = Field(min_length=1)
    target_sizes: list[Count] = Field(min_length=1)


class Reference(_Strict):
    """Someone else's result for one setting."""

    mean: float
    std: float
    best_lambda: float


class Plan(_Strict):
    name: str
    target: EnvArgs = {}
    sources: dict[str, EnvArgs] = Field(min_length=1)
    """From the farthest to the nearest."""
    source_size: Count
    policy: str = "random"
    noise: float = Field(0, ge=0, le=1)
    lambdas: Weights
    replicates: int = Field(3, ge=1, le=100)
    seed: int = Field(0, ge=0, le=2**30)
    settings: dict[str, Any] = {}
    matrix: list[Block] = Field(min_length=1)
    reference: str | None = None
    """A file of env -> algo -> source -> target size -> `Reference`, beside the study file."""

    def cells(self) -> list["Cell"]:
        found = (
            Cell(*combination)
            for block in self.matrix
            for combination in product(block.envs, block.algos, block.sources, block.target_sizes)
        )
        return list(dict.fromkeys(found))

    def spec(self, cell: "Cell", replicate: int) -> Spec:
        own = {"env": cell.env, "env_args": self.target, "algo": cell.algo}
        settings = with_preset(self.settings | own | {"seed": self.seed + replicate})
        spec = make_spec(_PROTOCOL | settings)
        if isinstance(spec.gamma, str):
            raise InputError("A study has one gamma for all its runs. Give a number.")
        return spec

    def miniature(self) -> "Plan":
        """The same matrix with almost no data or training, for finding faults early."""
        sizes = sorted({size for block in self.matrix for size in block.target_sizes})
        matrix = [
            b.model_copy(update={"target_sizes": [20 + sizes.index(n) for n in b.target_sizes]})
            for b in self.matrix
        ]
        tiny = {"steps": 1, "pilot_steps": 1, "batch_size": 2, "episodes": 1, "folds": 2}
        tiny["cql_stride"] = 1
        return self.model_copy(
            update={
                "name": f"{self.name} (smoke run)",
                "target": self.target | {"max_episode_steps": 5},
                "source_size": 20,
                "replicates": 1,
                "settings": self.settings | tiny,
                "matrix": matrix,
            }
        )

    def recipes(self, cell: "Cell", replicate: int) -> tuple["Recipe", "Recipe"]:
        """Each replicate redraws the target, whose luck is the variance that λ trades off."""
        shared = self.policy, self.noise, self.spec(cell, replicate).episode_cap
        return (
            Recipe(cell.env, self.target, cell.target_size, self.seed + 1 + replicate, *shared),
            Recipe(cell.env, self.sources[cell.source], self.source_size, self.seed, *shared),
        )


@dataclass(frozen=True)
class Cell:
    env: str
    algo: str
    source: str
    target_size: int


@dataclass(frozen=True)
class Recipe:
    """How a dataset is collected."""

    env: str
    env_args: EnvArgs
    transitions: int
    seed: int
    policy: str
    noise: float
    episode_cap: int

    @property
    def key(self) -> str:
        return _key(asdict(self))


def run_key(plan: Plan, spec: Spec, target: Recipe, source: Recipe, lam: float | None) -> str:
    """Equal for identical work: a dataset with no weight plays no part. None is the prediction."""
    unused = set() if lam is None else {"folds", "pilot_steps", "estimator", "form", "beta"}
    # Stored runs are found by their keys, which leave out what the paper's protocol implies.
    unused |= {"average_last", "method"} if spec.preset == "paper" else {"average_last"}
    usual = {"algo": "cql", "gamma": LONG_DISCOUNT}
    unused |= {name for name, value in usual.items() if getattr(spec, name) == value}
    settings = spec.model_dump(mode="json", exclude=PLACEMENT | unused, exclude_defaults=True)
    if spec.average_last or "average_last" in plan.settings:
        settings["average_last"] = spec.average_last
    if settings.pop("act", "auto") != "greedy":
        settings["act"] = spec.act
    both = learns_encoder(spec)
    return _key(
        [settings, lam, (both or lam != 1) and target.key, (both or lam != 0) and source.key]
    )


def learns_encoder(spec: Spec) -> bool:
    """Once for all the λ and algorithms that have the same data."""
    return spec.encoder == "learned"


def _key(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]


def read_plan(path: Path, overrides: dict[str, Any]) -> Plan:
    """The file's plan. `overrides` may change `replicates` and any of the settings."""
    values, overrides = specfile.read_mapping(path), dict(overrides)
    if "replicates" in overrides:
        values["replicates"] = overrides.pop("replicates")
    try:
        plan = Plan.model_validate(values)
        plan = plan.model_copy(update={"settings": plan.settings | overrides})
        _check(plan)
    except ValidationError as error:
        raise InputError(f"{path}: {_describe(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return plan.model_copy(update={"lambdas": tuple(sorted(set(plan.lambdas)))})


def _describe(error: ValidationError) -> str:
    faults = error.errors()
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        known = [*Plan.model_fields, *Block.model_fields, *Reference.model_fields]
        return f"Unknown key '{where}'.{suggestion(str(fault['loc'][-1]), known)}"
    return f"{where}: {fault['msg']}. Mend that key."


def _check(plan: Plan) -> None:
    for key in sorted(plan.settings.keys() & _NOT_SETTINGS):
        raise InputError(f"'{key}' cannot be among a study's settings. Remove it.")
    sizes = (len(b.envs) * len(b.algos) * len(b.sources) * len(b.target_sizes) for b in plan.matrix)
    if sum(sizes) * plan.replicates * (len(plan.lambdas) + 1) > MAX_RUNS:
        raise InputError(f"The matrix has over {MAX_RUNS:,} runs. Split it into several studies.")
    for cell in plan.cells():
        if cell.source not in plan.sources:
            raise InputError(
                f"The matrix names the source '{cell.source}'. Add it under 'sources'."
            )
        plan.spec(cell, 0)


class _References(_Strict):
    label: str
    values: dict[str, dict[str, dict[str, dict[int, Reference]]]]


def read_references(study_file: Path, plan: Plan) -> tuple[str, dict[Cell, Reference]]:
    """Whose results they are, and the results."""
    if plan.reference is None:
        return "", {}
    path = study_file.parent / plan.reference
    try:
        found = _References.model_validate(specfile.read_mapping(path))
    except ValidationError as error:
        raise InputError(f"{path}: {_describe(error)}") from None
    return found.label, {
        Cell(env, algo, source, size): reference
        for env, algos in found.values.items()
        for algo, sources in algos.items()
        for source, sizes in sources.items()
        for size, reference in sizes.items()
    }
