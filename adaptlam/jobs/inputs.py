"""Loading and checking everything a job needs, before anything is trained or written."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import JsonValue

from adaptlam.assessment.assessor import Assessor
from adaptlam.data.controllers import with_baseline
from adaptlam.data.io import Dataset, Reading, load_as
from adaptlam.data.matching import matched_sources, within_stated_bounds
from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Layout, Pair, warnings_of
from adaptlam.data.short_names import as_list, short_name, source_names
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.fitting import MIN_TARGET_ROWS
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.source import MIN_SOURCE_ROWS, why_not_modelled
from adaptlam.dynamics.store import Models
from adaptlam.envs import foreign
from adaptlam.envs.factory import EnvFactory, env_factory
from adaptlam.errors import InputError, is_utf8
from adaptlam.jobs import simulator
from adaptlam.jobs.describing import describe, discount
from adaptlam.jobs.learners import leaves_room_to_try, main_learner, open_learners
from adaptlam.methods import check_names, method_named
from adaptlam.prediction.history.store import HistoryStore, SqliteHistory
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.results import DeadTime
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage.folder import Folder
from adaptlam.settings.candidate import ACTOR_LAM, AUTO, CORRECTED, PLAIN
from adaptlam.settings.groups import DIRECT
from adaptlam.settings.plant import SIMULATOR, is_simulator
from adaptlam.settings.spec import TUNE_SETTINGS, Spec, make_spec
from adaptlam.training.algorithms.registry import has_actor
from adaptlam.training.build import check_learnable
from adaptlam.training.policies.policy import Policy

FULLY_MODELLED_SOURCES = 3


@dataclass(frozen=True)
class Inputs:
    spec: Spec
    pair: Pair
    """The target, and all the sources joined."""
    sources: tuple[Transitions, ...]
    """In the order given."""
    env: EnvFactory | None = None
    scorer: Callable[[Policy], float] | None = None
    history: HistoryStore = field(default_factory=SqliteHistory)
    dead_times: tuple[DeadTime, ...] = ()
    learners: tuple[str, ...] = ()
    """Those that `--algo auto` leaves open, the simplest first. `spec` has one of them."""
    undecided: Spec | None = None
    """The spec with `--algo auto`, where `train` is to try the `learners`."""
    baseline: str | None = None
    """The controller to beat, where the logs name theirs."""

    def with_learner(self, algo: str) -> "Inputs":
        assert self.undecided
        return _settle_method(replace(self, spec=self.undecided.model_copy(update={"algo": algo})))

    @property
    def target_name(self) -> str:
        return short_name(self.pair.target.name)

    @property
    def source_names(self) -> tuple[str, ...]:
        return self.spec.source_names or (short_name(self.pair.source.name),)

    def manifest(self, command: str) -> Manifest:
        spec = self.undecided if command == "train" and self.undecided else self.spec
        return Manifest.of(command, spec, self._fingerprints, self._details)

    def models(self, folder: Folder | None = None) -> Models:
        """A store for the models of these datasets, which keeps them in `folder` if given."""
        # Many sources share the time that a few would take.
        effort = min(1, FULLY_MODELLED_SOURCES / len(self.sources))
        spec = on_driver(self.spec)
        plant = Plant(self.pair.layout)
        return Models(plant, spec.seed, spec.device, folder, effort, spec.folds, self.half)

    @property
    def half(self) -> int | None:
        """The half of the data whose models the learner may see. None is all of it."""
        return 0 if self.spec.algo == "model" else None

    @property
    def horizon(self) -> int | None:
        """The most steps in an episode, where the user or the environment says."""
        return self.env.time_limit() if self.env else self.spec.horizon

    def assessor(self, models: Models) -> Assessor:
        names = self.target_name, *self.source_names
        limits = self.horizon, self.spec.max_cost, self.can_model, self.baseline
        return Assessor(self.pair.target, self.sources, models.judges(), names, *limits)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        marks = {"target": self.pair.target.fingerprint()}
        for k, source in enumerate(self.sources):
            marks[f"source {k + 1}" if k else "source"] = source.fingerprint()
        if self.scorer:
            marks["scorer"] = getattr(self.scorer, "__qualname__", type(self.scorer).__qualname__)
        return marks

    @property
    def _details(self) -> dict[str, JsonValue]:
        """All that reaches the result or the policy from the data, beside its fingerprints."""
        layout, datasets = self.pair.layout, (self.pair.target, *self.sources)
        costs = b"".join(data.costs.tobytes() for data in datasets if data.costs is not None)
        made_by = self.pair.target.controllers
        return {
            "controllers": None if made_by is None else hashlib.sha256(made_by.data).hexdigest(),
            "costs": hashlib.sha256(costs).hexdigest(),
            "datasets with costs": [data.costs is not None for data in datasets],
            "observation names": [*layout.observation_names],
            "action names": [*layout.action_names],
            "columns' titles": [*layout.observation_titles, *layout.action_titles],
            "periods": layout.period,
        }

    @property
    def can_model(self) -> bool:
        """Whether the job models its sources without being told to."""
        enough = min(map(len, self.sources)) >= MIN_SOURCE_ROWS
        return enough and why_not_modelled(self.pair.layout) is None

    @property
    def same_episodes(self) -> bool:
        """Every score plays all of a fixed set of levels, so greedy play has no fresh episode."""
        procgen = self.env.procgen if self.env and not self.spec.max_episodes else None
        return procgen is not None and self.spec.episodes >= len(procgen.levels)

    @property
    def warnings(self) -> list[str]:
        notes = warnings_of(self.pair.target, self.sources) + self._given_twice()
        limit = self.env.time_limit() if self.env and not self.env.capped else None
        if limit and (longest := np.bincount(self.pair.target.episode_ids).max()) > limit:
            notes.append(
                f"An episode of {self.target_name} has {longest:,} steps, and {self.spec.env} ends "
                f"them after {limit:,}. If several were joined, flag their ends as timeouts."
            )
        if self.env and self.env.capped:
            notes.append(
                f"{self.spec.env} has no time limit, so episodes end after "
                f"{self.spec.episode_cap:,} steps; --episode-cap changes that."
            )
        return notes

    def _given_twice(self) -> list[str]:
        """Datasets with the same rows, or cut from the same file."""
        spec, marks = self.spec, list(self._fingerprints.values())
        names = f"the target ({self.target_name})", *(f"the source {n}" for n in self.source_names)
        given = spec.target if isinstance(spec.target, str) else None, *spec.source
        paths = [path and Path(path).expanduser().resolve() for path in given]
        if spec.target_levels != spec.source_levels:
            paths[0] = None
        notes, first = [], dict[object, int]()
        for k, name in enumerate(names):
            for key in filter(None, (marks[k], *paths[k : k + 1])):
                if (earlier := first.setdefault(key, k)) != k:
                    harm = "Its rows count twice" if earlier else "λ then means nothing"
                    notes.append(
                        f"One dataset is given twice: {name} is the same as {names[earlier]}. "
                        f"{harm}. Check --target and --source."
                    )
                    break
        return notes


def prepare(
    target: Dataset | None,
    source: Dataset | list[Dataset] | None,
    options: dict[str, Any],
    scorer: Callable[[Policy], float] | None = None,
    by_role: bool = False,
    out: str | Path | None = None,
    target_name: str = "target",
    most_simulated: int | None = None,
) -> Inputs:
    """Check the settings, load the datasets, and try the environment.

    Args:
        target, source: Anything that `adaptlam.load` takes. `source` may be a list of those.
        options: Settings by name. `env` may be a function that makes an environment.
        scorer: The user's own function from a policy to a number.
        by_role: Messages say target and source, not paths that mean nothing to the user.
        out: The run directory, whose run keeps the defaults of the release that began it.
        target_name: What `by_role` calls the target.
        most_simulated: The steps to ask of a simulator, where the job is only to be checked.
    """
    if out is not None:
        options = RunDir(out).with_implied(options)
    given = as_list(source)
    make = None if isinstance(options.get("env"), str | None) else options["env"]
    options = options | _places(target, given, options.get("source_names"))
    options |= {"env": foreign.label(make)} if make is not None else {}
    spec = make_spec(options)
    check_names(spec.method)
    # These identify the run, so they are stored as they are, and JSON must be UTF-8.
    for name in ("history", "env_args", "source_args", "reward", "cost"):
        if not is_utf8(text := json.dumps(getattr(spec, name), ensure_ascii=False)):
            raise InputError(f"{name} is {text[:200]}, which is not UTF-8. Rename what it names.")
    if len(given) != spec.source_count or len(spec.shares) not in (0, len(given)):
        raise InputError(f"There are {len(given)} sources. Give one name, or one share, for each.")
    check_device(spec)
    if scorer is not None and (spec.env or spec.fqe_steps or not callable(scorer)):
        raise InputError(
            "scorer must be a function from a policy to a number, given without env or fqe_steps."
        )
    ours = _dataset(target_name, target, spec.target_size, spec.target_levels, spec, by_role)
    ours, baseline = with_baseline(ours, spec.baseline)
    env = env_factory(spec.env, spec.env_args, spec.episode_cap, make) if spec.env else None
    theirs = [
        _simulated(role, data, ours, spec, most_simulated)
        if is_simulator(data)
        else _dataset(
            role, data, spec.source_size, spec.source_levels, spec, by_role or len(given) > 1
        )
        for role, data in zip(spec.source_names or ["source"], given, strict=True)
    ]
    pairs = matched_sources(ours, theirs, spec, env.adapter.observation_names if env else None)
    notes = dict.fromkeys(note for pair in pairs for note in pair.target.warnings)
    datasets = [replace(pairs[0].target, warnings=tuple(notes))]
    datasets += [replace(pair.source, controllers=None) for pair in pairs]
    layout = Pair(datasets[0], concatenate(datasets[1:])).layout
    if env:
        env.adapter.check_fits(layout, "the data")
        env.adapter.check_actions(datasets[0])
    learners = open_learners(spec, layout)
    layout, (ours, *sources), dead_times = describe(layout, datasets, spec, learners)
    pair = Pair(ours, concatenate(sources), layout)
    if spec.max_cost is not None and ours.costs is None:
        raise InputError(
            f"max_cost is set, but {ours.name} has no costs. Give a formula with --cost, or name "
            "their column with --columns 'costs=NAME'."
        )
    inputs = Inputs(
        spec, pair, tuple(sources), env, scorer, dead_times=dead_times, baseline=baseline
    )
    if isinstance(spec.gamma, str):
        options["gamma"] = discount(pair, inputs.horizon)
    if learners[1:] and inputs.assessor(inputs.models()).objection:
        learners = tuple(algo for algo in learners if algo != "model")
    spec = make_spec(options | {"algo": main_learner(learners, layout)})
    check_learnable(layout, spec)
    inputs = replace(inputs, spec=_settle_actor(spec, layout), learners=learners)
    if learners[1:] and leaves_room_to_try(spec):
        inputs = replace(inputs, undecided=make_spec(options))
    return _settle_method(inputs)


def _settle_actor(spec: Spec, layout: Layout) -> Spec:
    """`--actor-lam auto` needs an actor and a predicted λ. Without them the weight is λ."""
    possible = has_actor(spec.algo, layout)
    decides = possible and spec.lam == "auto" and ACTOR_LAM not in spec.also_search
    if spec.actor_lam == AUTO and not decides:
        spec = spec.model_copy(update={ACTOR_LAM: None})
    if spec.weighs_actor and not possible:
        raise InputError(
            f"actor_lam is set, but {spec.algo} has no actor for {layout.action_kind} actions. "
            "Leave it out, or use --algo iql."
        )
    return spec


def _settle_method(inputs: Inputs) -> Inputs:
    """Auto is plain for data that cannot be modelled. A method that cannot work is refused."""
    spec = inputs.spec
    if spec.algo == "model" and (reason := inputs.assessor(inputs.models()).objection):
        raise InputError(f"The model learner cannot be used. {reason} Use another --algo.")
    if spec.method == (AUTO,):
        plain = spec.model_copy(update={"method": (PLAIN,)})
        return (
            inputs if inputs.can_model and spec.algo not in DIRECT else replace(inputs, spec=plain)
        )
    for name in spec.method:
        if reason := method_named(name).objection(inputs.pair.layout):
            raise InputError(f"The method {name} cannot be used: {reason}. Use --method plain.")
    if CORRECTED in spec.method:
        sources = ((source, MIN_SOURCE_ROWS) for source in inputs.sources)
        for data, needed in ((inputs.pair.target, MIN_TARGET_ROWS), *sources):
            if len(data) < needed:
                raise InputError(
                    f"{data.name} has {len(data)} transitions, and correcting needs {needed}. "
                    "Collect more, or use --method plain."
                )
    return inputs


def _places(target: Dataset, sources: Sequence[Dataset], names: object) -> dict[str, Any]:
    """The settings that say where the datasets are, and what several sources are called."""
    paths = [os.fspath(data) if isinstance(data, str | os.PathLike) else None for data in sources]
    found: dict[str, Any] = {"source": paths} if all(paths) else {}
    if all(isinstance(part, str | os.PathLike) for part in as_list(target)):
        found["target"] = target
    if len(sources) > 1 and not names:
        found["source_names"] = source_names(sources)
    return found


def _dataset(
    role: str,
    dataset: Dataset | None,
    size: int | None,
    levels: str | int | None,
    spec: Spec,
    by_role: bool,
) -> Transitions:
    if dataset is None:
        raise InputError(f"There is no {role} dataset. Name one with --{role}.")
    return load_as(role, dataset, Reading(spec, size, levels, spec.seed, by_role))


def _simulated(
    role: str, source: str, logs: Transitions, spec: Spec, most: int | None
) -> Transitions:
    rows = spec.source_size or simulator.ROWS
    factory = env_factory(source.removeprefix(SIMULATOR), spec.source_args, spec.episode_cap)
    try:
        found = simulator.imitated(
            factory, within_stated_bounds(logs, spec), min(rows, most or rows), spec.seed
        )
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return replace(found, name=role if spec.source_names else source)


def refuse_tune_settings(spec: Spec) -> None:
    for name in TUNE_SETTINGS:
        if not spec.is_default(name):
            raise InputError(f"{name} is a setting of tune, which alone searches. Leave it out.")


def check_device(spec: Spec) -> None:
    # On a cluster the GPUs may all be on other nodes.
    if spec.device == "cuda" and not spec.address and not torch.cuda.is_available():
        raise InputError(
            f"device is cuda, but PyTorch {torch.__version__} finds no GPU here. "
            "Use --device cpu, or install a CUDA build of PyTorch on a machine with a GPU."
        )


def on_driver(spec: Spec) -> Spec:
    """The spec for work in this process, which may lack the GPUs that the cluster has."""
    on_cpu = spec.model_copy(update={"device": "cpu", "bf16": False})
    return spec if torch.cuda.is_available() else on_cpu
