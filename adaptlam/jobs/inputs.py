"""Loading and checking everything a job needs, before anything is trained or written."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from adaptlam.data.io import Dataset, Reading, load_as
from adaptlam.data.matching import matched
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.store import Models
from adaptlam.envs import foreign
from adaptlam.envs.factory import EnvFactory, env_factory
from adaptlam.errors import InputError
from adaptlam.methods import method_named
from adaptlam.prediction.history.store import HistoryStore, Store
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage.folder import Folder
from adaptlam.settings.spec import TUNE_SETTINGS, Spec, make_spec
from adaptlam.training.build import check_learnable
from adaptlam.training.policies.policy import Policy


@dataclass(frozen=True)
class Inputs:
    spec: Spec
    pair: Pair
    env: EnvFactory | None
    scorer: Callable[[Policy], float] | None = None
    history: HistoryStore = field(default_factory=Store)

    def manifest(self, command: str) -> Manifest:
        return Manifest.of(command, self.spec, self._fingerprints)

    def models(self, folder: Folder | None = None) -> Models:
        """A store for the models of these datasets, which keeps them in `folder` if given."""
        return Models(self.pair.layout, self.spec.seed, on_driver(self.spec).device, folder)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        marks = {"target": self.pair.target.fingerprint(), "source": self.pair.source.fingerprint()}
        if self.scorer:
            marks["scorer"] = getattr(self.scorer, "__qualname__", type(self.scorer).__qualname__)
        return marks

    @property
    def same_episodes(self) -> bool:
        """Every score plays all of a fixed set of levels, so no episode is a fresh one."""
        procgen = self.env.procgen if self.env and not self.spec.max_episodes else None
        return procgen is not None and self.spec.episodes >= len(procgen.levels)

    @property
    def warnings(self) -> list[str]:
        notes = self.pair.warnings
        if self.env and self.env.capped:
            notes.append(
                f"{self.spec.env} has no time limit, so episodes end after "
                f"{self.spec.episode_cap:,} steps; --episode-cap changes that."
            )
        return notes


def prepare(
    target: Dataset | None,
    source: Dataset | None,
    options: dict[str, Any],
    scorer: Callable[[Policy], float] | None = None,
    by_role: bool = False,
    out: str | Path | None = None,
) -> Inputs:
    """Check the settings, load the datasets, and try the environment.

    Args:
        target, source: Anything that `adaptlam.load` takes.
        options: Settings by name. `env` may be a function that makes an environment.
        scorer: The user's own function from a policy to a number.
        by_role: Messages say target and source, not paths that mean nothing to the user.
        out: The run directory, whose run keeps the defaults of the release that began it.
    """
    if out is not None:
        options = RunDir(out).implied_settings() | options
    given = {"target": target, "source": source}
    paths = {role: os.fspath(d) for role, d in given.items() if isinstance(d, str | os.PathLike)}
    make = None if isinstance(options.get("env"), str | None) else options["env"]
    spec = make_spec(options | paths | ({"env": foreign.label(make)} if make is not None else {}))
    check_device(spec)
    if scorer is not None and (spec.env or spec.fqe_steps or not callable(scorer)):
        raise InputError(
            "scorer must be a function from a policy to a number, given without env or fqe_steps."
        )
    datasets = (
        _dataset("target", target, spec.target_size, spec.target_levels, spec, by_role),
        _dataset("source", source, spec.source_size, spec.source_levels, spec, by_role),
    )
    env = env_factory(spec.env, spec.env_args, spec.episode_cap, make) if spec.env else None
    pair = matched(*datasets, env.adapter.observation_names if env else None)
    check_learnable(pair.layout, spec)
    for name in spec.method:
        if reason := method_named(name).objection(pair.layout):
            raise InputError(f"The method {name} cannot be used: {reason}. Use --method plain.")
    if env:
        env.adapter.check_fits(pair.layout, "the data")
    return Inputs(spec, pair, env, scorer)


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
    reading = Reading(spec.action_kind, size, levels, spec.seed, spec.columns)
    return load_as(role, dataset, reading, by_role)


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
