"""The assess job: any policy against the logs, with no environment and no run directory."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.data import names
from adaptlam.data.io import Dataset
from adaptlam.data.pair import Layout
from adaptlam.errors import InputError
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.policies import load_policy
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.rundir import RunDir
from adaptlam.scoring.assessment.acting import Function
from adaptlam.settings.groups import DataSettings
from adaptlam.settings.specfile import read_options
from adaptlam.training.policies.policy import Policy, layout_of

# What is taken from a run's settings unless given.
_FROM_RUN = (*DataSettings.model_fields, "horizon", "max_cost", "seed")


def assess(
    policy: Function | str | Path, options: dict[str, Any], progress: Progress
) -> Assessment:
    """`options` are settings by name, among them the datasets."""
    if isinstance(policy, str | os.PathLike):
        path = policy
        policy, options = load_policy(path), with_run_settings(path, options)
    if not callable(policy):
        raise InputError(
            f"A {type(policy).__name__} is not a policy. Give a run directory, a Policy, or a "
            "function from a batch of observations to a batch of actions."
        )
    settings = dict(options)
    target: Dataset | None = settings.pop("target", None)
    inputs = prepare(target, settings.pop("source", None), settings)
    if isinstance(policy, Policy):
        policy = _in_data_order(policy, inputs.pair.layout)
    assessor = inputs.assessor(inputs.models())
    if reason := assessor.objection:
        return assessor.unknown(reason)
    with progress.stage("Assessing", 1):
        return assessor.assess(policy)


def with_run_settings(path: str | Path, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, over what the run in `path` says of its data."""
    given = {name: value for name, value in options.items() if value is not None}
    if Path(path).expanduser().is_file() or not (run := RunDir(path)).has(rundir.SPEC):
        return given
    with run.folder.fetched(rundir.SPEC) as file:
        stored = read_options(file)
    # A setting of one dataset, such as target_size, does not carry over to another in its place.
    replaced = tuple(role for role in ("target", "source") if role in given)
    kept = [name for name in _FROM_RUN if not name.startswith(replaced)]
    return {name: stored[name] for name in kept if stored.get(name) not in (None, [])} | given


def _in_data_order(policy: Policy, data: Layout) -> Function:
    """The policy, for data whose columns may stand in another order than it was trained on."""
    own = layout_of(policy)
    shapes = [
        (x.observation_shape, x.action_kind, x.discrete or x.action_size) for x in (own, data)
    ]
    if shapes[0] != shapes[1] or own.action_size > data.action_size:
        ours, theirs = (
            f"observations {x.observation_shape} and {x.action_size} {x.action_kind} actions"
            for x in (own, data)
        )
        raise InputError(f"The policy has {ours}, but the data has {theirs}. Give its own data.")
    seen = _places(data.observation_names, own.observation_names)
    done = _places(own.action_names, data.action_names)
    return lambda batch: np.asarray(policy.act(batch[:, seen]))[..., done]


def _places(given: names.Names, wanted: names.Names) -> list[int] | slice:
    if min(len(given), len(wanted)) < 2 or names.are_numbers(given) or names.are_numbers(wanted):
        return slice(None)
    if (places := names.order(given, wanted)) is None:
        raise InputError(
            f"The policy and the data name their columns differently: {names.listed(given)} "
            f"against {names.listed(wanted)}. Name them alike, or choose some with --columns."
        )
    return places
