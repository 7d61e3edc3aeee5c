"""Assessing a policy against the logs: as a job of its own, and as a stage of a run."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from adaptlam.assessment import estimates
from adaptlam.assessment.estimates import EstimatedTotal
from adaptlam.assessment.simulation import Function
from adaptlam.assessment.trial import made_by
from adaptlam.data import controllers, names
from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError, StorageError, printable
from adaptlam.jobs.context import JobContext
from adaptlam.jobs.inputs import Inputs, prepare
from adaptlam.jobs.policies import load_policy, stored_policy
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.assessment import FAILED, Assessment
from adaptlam.runs.results import ChosenPolicy, ComparisonRow, best
from adaptlam.runs.rundir import RunDir
from adaptlam.scoring.model import mean_returns
from adaptlam.settings.data import DataSettings, laid_over
from adaptlam.settings.plant import PlantSettings
from adaptlam.settings.specfile import read_options
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import Policy, layout_of, stack

# What is taken from a run's settings unless given.
FROM_RUN = (
    *DataSettings.model_fields,
    *PlantSettings.model_fields,
    "horizon",
    "max_cost",
    "episode_cap",
    "seed",
)
T = TypeVar("T")
RETRY = "Repeat the command to assess the policy again. Its training is kept."
NOT_TRIED = (
    "None of the logs' other controllers acts as this policy does, so its return is not a measured "
    "one. If one of them is this policy and no other, name it with --tried."
)
TOO_SHORT = "Its trial is too short to measure, so its return is not a measured one."
Trained = tuple[ComparisonRow, int]
"""A policy, by its row and its seed."""


def assess(
    policy: Function | str | Path, options: dict[str, Any], progress: Progress
) -> Assessment:
    """`options` are settings by name, among them the datasets, and `tried`."""
    if isinstance(policy, str | os.PathLike):
        path = policy
        policy, options = load_policy(path), with_run_settings(path, options)
    return Question.of(policy, options).answer(progress)


@dataclass(frozen=True)
class Question:
    """An assessment whose inputs have been checked."""

    given: Function
    act: Function
    """The same, for the data's order of columns."""
    inputs: Inputs
    tried: str | None
    """What the logs call it, if it made some of their rows."""

    @classmethod
    def of(cls, policy: Function, options: dict[str, Any], **how: Any) -> "Question":
        """`how` goes to `prepare`."""
        if not callable(policy):
            raise InputError(
                f"A {type(policy).__name__} is not a policy. Give a run directory, a Policy, or a "
                "function from a batch of observations to a batch of actions."
            )
        settings, own = dict(options), policy if isinstance(policy, Policy) else None
        target, source, tried = (settings.pop(key, None) for key in ("target", "source", "tried"))
        if own and own.memory and settings.get("memory", "auto") == "auto":
            settings["memory"] = own.memory
        # Nothing is trained, so no learner may ask for more memory than the plant needs.
        inputs = prepare(target, source, {"algo": "iql"} | settings, **how)
        act = _in_data_order(own, inputs.pair.layout) if own else policy
        if tried is not None:
            if (tried := controllers.one_of(inputs.pair.target, str(tried))) == inputs.baseline:
                raise InputError(f"'{tried}' is the baseline too. Name the other with --baseline.")
        elif isinstance(act, _Reordered):
            tried = act.name_in(inputs.pair.target, inputs.baseline)
        return cls(policy, act, inputs, tried)

    def answer(self, progress: Progress) -> Assessment:
        inputs, own = self.inputs, self.given if isinstance(self.given, Policy) else None
        models = replace(inputs.models(), half=0 if own and own.improved else None)
        assessor = inputs.assessor(models)
        earlier = own.assessment if own else None
        if self.tried and (found := assessor.after_trial(self.tried, earlier)):
            return found
        if reason := assessor.objection:
            found = assessor.unknown(reason)
        else:
            with progress.stage("Assessing", 1):
                found = assessor.assess(self.act, contenders=own.contenders if own else 1)
        note = TOO_SHORT if self.tried else NOT_TRIED
        return (
            found.model_copy(update={"reasons": (*found.reasons, note)}) if found.trial else found
        )


def with_run_settings(path: str | Path, options: dict[str, Any]) -> dict[str, Any]:
    """`options`, over what the run in `path` says of its data."""
    given = {name: value for name, value in options.items() if value is not None}
    if Path(path).expanduser().is_file() or not (run := RunDir(path)).has(rundir.SPEC):
        return given
    with run.folder.fetched(rundir.SPEC) as file:
        stored = read_options(file)
    # A setting of one dataset, such as target_size, does not carry over to another in its place.
    replaced = tuple(role for role in ("target", "source") if role in given)
    kept = [name for name in FROM_RUN if not name.startswith(replaced)]
    return laid_over({k: stored[k] for k in kept if stored.get(k) not in (None, [])}, given)


def _in_data_order(policy: Policy, data: Layout) -> Function:
    """The policy, for data whose columns may stand in another order than it was trained on.

    Its owner may be running it, so a copy remembers the assessment's episodes.
    """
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
    return _Reordered(policy.acting("auto"), seen, _places(own.action_names, data.action_names))


@dataclass(frozen=True)
class _Reordered:
    policy: Policy
    seen: list[int] | slice
    done: list[int] | slice

    def reset(self, previous_action: np.ndarray | None) -> None:
        if previous_action is not None and isinstance(self.done, list):
            previous_action = previous_action[:, np.argsort(self.done)]
        self.policy.reset(previous_action)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return np.asarray(self.policy.act(batch[:, self.seen]))[..., self.done]

    def name_in(self, logs: Transitions, baseline: str | None) -> str | None:
        """The one controller beside the baseline that acts as it does."""
        if logs.controllers is None:
            return None
        done = np.argsort(self.done) if isinstance(self.done, list) else self.done
        frames = logs.frames[:, self.seen] if isinstance(self.seen, list) else logs.frames
        own = replace(logs, frames=frames, actions=logs.actions[..., done], kept_history=None)
        # Rows that it was trained on are another policy's, however like its own.
        earlier = self.policy.assessment.trial if self.policy.assessment else None
        known = {row.controller for row in earlier.controllers} if earlier else set()
        others = set(logs.controllers.tolist()) - known - {baseline}
        rows = {name: np.flatnonzero(logs.controllers == name) for name in others}
        found = [name for name in others if made_by(self.policy, own, rows[name])]
        return found[0] if len(found) == 1 else None


def _places(given: names.Names, wanted: names.Names) -> list[int] | slice:
    if min(len(given), len(wanted)) < 2 or names.are_numbers(given) or names.are_numbers(wanted):
        return slice(None)
    if (places := names.order(given, wanted)) is None:
        raise InputError(
            f"The policy and the data name their columns differently: {names.listed(given)} "
            f"against {names.listed(wanted)}. Name them alike, or choose some with --columns."
        )
    return places


def stored_assessment(
    job: JobContext, rows: Sequence[ComparisonRow], chosen: ChosenPolicy | None, failure: str | None
) -> Assessment:
    """Of the chosen policy, or if none was chosen, of the one that the model rates highest.

    After a `failure` in choosing, it only reports that.
    """
    stored, measured = job.run.read(rundir.ASSESSMENT, Assessment), _measured(job, chosen)
    about = {"candidate": chosen.candidate, "seed": chosen.seed} if chosen else {}
    found: Assessment | str
    if failure:
        found = failure
    # Stages that were done again may have chosen another policy than the one assessed.
    elif stored and not stored.failed and about.items() <= dict(stored).items():
        return stored
    else:
        with job.progress.stage("Assessing", 1):
            found = attempt(lambda: _assess(job, rows, chosen, measured))
    if isinstance(found, str):
        found = job.assessor.unknown(found, measured).model_copy(update={"advice": RETRY})
    found = found.model_copy(update=about)
    job.run.write(rundir.ASSESSMENT, found)
    return found


def _assess(
    job: JobContext,
    rows: Sequence[ComparisonRow],
    chosen: ChosenPolicy | None,
    measured: EstimatedTotal | None,
) -> Assessment:
    if reason := job.assessor.objection:
        return job.assessor.unknown(reason, measured)
    if chosen:
        return job.assessor.assess(
            stored_policy(job.run, rundir.POLICY), measured, chosen.contenders
        )
    row, seed = _in_order(job, rows)[0]
    found = job.assessor.assess(_policy(job, (row, seed)))
    return found.model_copy(update={"candidate": row.name, "seed": seed})


def attempt(assessing: Callable[[], T]) -> T | str:
    """Its result, or why it failed: trained policies must not be lost for want of a verdict."""
    try:
        return assessing()
    except (StorageError, OSError):
        raise
    except Exception as error:
        failure = printable(f"{FAILED}: {type(error).__name__}: {error}")
        # The tests make this warning an error, so that a bug cannot pass for an unknown verdict.
        warnings.warn(failure, RuntimeWarning, stacklevel=1)
        return failure


def best_within_limit(job: JobContext, rows: Sequence[ComparisonRow]) -> Trained:
    """The best policy that is shown to keep to the cost limit, or else the one that costs least."""
    costs = {}
    with job.progress.stage("Checking costs", len(rows)) as advance:
        for place, trained in enumerate(ordered := _in_order(job, rows)):
            found = job.assessor.assess(_policy(job, trained))
            if found.within_limit:
                return trained
            costs[place] = found.cost or 0
            advance(1)
    return ordered[min(costs, key=costs.__getitem__)]


def _in_order(job: JobContext, rows: Sequence[ComparisonRow]) -> list[Trained]:
    """Each candidate's best seed, the best candidate first."""
    distinct = {row.policy_name: row for row in reversed(rows) if row.seeds}.values()
    trained = [(r, max(r.seeds, key=lambda s: r.seed_scores.get(s, -np.inf))) for r in distinct]
    if best(rows):
        returns = np.array([row.score for row, _ in trained], dtype=float)
    elif any(row.algo for row in rows):
        returns = np.array([row.gain for row, _ in trained], dtype=float)
    else:
        actors, assessor = stack([_policy(job, one) for one in trained]), job.assessor
        # One seed for all, so that they meet the same starts and noise.
        members = [Member(row.lam, job.spec.seed) for row, _ in trained]
        starts = assessor.model.inputs[assessor.target.starts_episode]
        returns = mean_returns(
            assessor.validation.perturbations, actors, members, starts, assessor.horizon
        )
    lost = np.array([row.lost_seeds for row, _ in trained])
    return [trained[k] for k in np.lexsort((-returns, lost, np.isnan(returns)))]


def _policy(job: JobContext, trained: Trained) -> Policy:
    return stored_policy(job.run, rundir.policy_file(trained[0].policy_name, trained[1]))


def _measured(job: JobContext, chosen: ChosenPolicy | None) -> EstimatedTotal | None:
    if not job.inputs.env or chosen is None or chosen.score is None:
        return None
    if chosen.interval:
        return estimates.measured(chosen.score, chosen.interval, chosen.episodes)
    # One episode says nothing of the spread. All of a set of levels leave none.
    spread = abs(chosen.score) + np.abs(job.inputs.pair.target.returns()).max()
    exact = job.inputs.same_episodes and chosen.act == "greedy"
    return EstimatedTotal(chosen.score, 0 if exact else float(spread))
