"""What a submitted job may ask for. It must not run code, read other files or be endless."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import gymnasium as gym
from pydantic import BaseModel, ConfigDict

from adaptlam import methods, scoring
from adaptlam.envs.procgen.settings import GAMES
from adaptlam.errors import InputError, suggestion
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.settings.plant import SIMULATOR, is_simulator
from adaptlam.settings.spec import Spec, make_spec

# The operator's to set, not a job's.
OWN_SETTINGS = ("address", "autoscale")
JOB_SETTINGS = [name for name in Spec.model_fields if name not in (*OWN_SETTINGS, "lam", "shares")]
_STOCK = tuple(
    f"gymnasium.envs.{kind}." for kind in ("classic_control", "toy_text", "box2d", "mujoco")
)
# A dotted name walks through live objects, so only MuJoCo's physics is open.
_ARGUMENT = re.compile(r"(model\.(opt\.)?)?[A-Za-z]\w{0,60}", re.ASCII)
# Other text could be a path, as MuJoCo's xml_file is.
_WORDS = ("levels", "distribution_mode", "map_name")


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    upload_bytes: int = 2 * 2**30
    body_bytes: int = 2**16
    queue: int = 100
    """Jobs that are queued or running."""
    steps: int = 10**8
    """Gradient steps of one job, over all its policies."""
    episodes: int = 10**6
    episode_length: int = 10**5
    simulated_steps: int = 10**6
    """That the simulators among a job's sources are asked for."""
    weights: int = 2**24
    """Between one network's hidden layers."""
    activations: int = 2**28
    """Batch size × actions per state × hidden units."""
    small_steps: int = 20_000
    """A job of no more gradient steps than this may run without Ray."""


class Rules(BaseModel):
    limits: Limits
    environments: list[str]
    settings: list[str]
    """The names of those that a job may give."""


def rules(limits: Limits, also_permitted: Iterable[str] = ()) -> Rules:
    stock = [name for name, e in gym.registry.items() if str(e.entry_point).startswith(_STOCK)]
    games = [f"procgen:{game}" for game in GAMES]
    return Rules(
        limits=limits,
        environments=sorted({*stock, *games, *also_permitted}),
        settings=JOB_SETTINGS,
    )


def admit(options: Mapping[str, Any], rules: Rules) -> Spec:
    for name in OWN_SETTINGS:
        if options.get(name) is not None:
            raise InputError(f"{name} is the service's to set. Leave it out.")
    if (history := options.get("history")) is not None and str(history).lower() != NO_HISTORY:
        raise InputError("The service keeps its own history. Leave history out, or give none.")
    spec = make_spec(options)
    if spec.lam != "auto":
        raise InputError("A job chooses λ itself. Leave lam out, or list values in grid.")
    if spec.shares:
        raise InputError("A job chooses the sources' shares itself. Leave shares out.")
    for role in ("target", "source"):
        if not getattr(spec, role):
            raise InputError(f"There is no {role}. Upload a dataset, and give the name it gets.")
    simulators = [name.removeprefix(SIMULATOR) for name in spec.source if is_simulator(name)]
    for env in simulators if spec.env is None else (spec.env, *simulators):
        if env not in rules.environments:
            close = suggestion(env, rules.environments)
            raise InputError(
                f"The environment {env!r} is not permitted here.{close} The service's operator "
                "can add one with --allow-env."
            )
    methods.check_names(spec.method)
    if spec.score_by:
        scoring.check_name(spec.score_by)
    _check_arguments("env_args", spec.env_args)
    _check_arguments("source_args", spec.source_args)
    _check_size(spec, rules.limits)
    return spec


def _check_arguments(setting: str, arguments: Mapping[str, Any]) -> None:
    for name, value in arguments.items():
        word = name in _WORDS and isinstance(value, str) and re.fullmatch(r"[\w-]{1,40}", value)
        if not _ARGUMENT.fullmatch(name) or not (word or _numeric(value)):
            raise InputError(
                f"{setting} cannot set {name!r} to that here. Give numbers, flags or lists of "
                "numbers, under plain names or MuJoCo's model.* and model.opt.*."
            )


def _numeric(value: Any, depth: int = 2) -> bool:
    if isinstance(value, list) and depth:
        return all(_numeric(item, depth - 1) for item in value)
    return isinstance(value, int | float)


def is_small(spec: Spec, limits: Limits) -> bool:
    """Whether one core would finish its trials in about the time that Ray takes to start them."""
    most = {"steps": limits.small_steps, "episodes": 1000, "weights": 2**16, "activations": 2**19}
    sizes, one_core = _sizes(spec), spec.cpus_per_trial == 1 and not spec.gpus_per_trial
    # A population is Ray Tune's own scheduler.
    fits = one_core and spec.device == "cpu" and not spec.population
    return fits and all(sizes[name][0] <= limit for name, limit in most.items())


def _sizes(spec: Spec) -> dict[str, tuple[float, str]]:
    """By the name of its limit, each amount and the settings that it follows."""
    policies = spec.searched_policies + spec.compared_policies
    each = spec.steps + (0 if spec.env else spec.fqe_steps or spec.steps // 2)
    scorings = spec.generations if spec.population else 1 + spec.prune
    episodes = spec.max_episodes or policies * scorings * spec.episodes
    lengths = [spec.episode_cap, spec.horizon, spec.env_args.get("max_episode_steps")]
    simulated = (spec.source_size or 0) * sum(map(is_simulator, spec.source))
    actions = 1 + 3 * spec.cql_samples if spec.algo == "cql" or spec.tunes("cql") else 1
    return {
        "steps": (policies * each + (spec.pilot_steps or 0), "steps, trials or seeds"),
        "episodes": (episodes if spec.env else 0, "episodes, or set max_episodes"),
        "episode_length": (
            max(n for n in lengths if isinstance(n, int | float)),
            "the episode cap",
        ),
        "simulated_steps": (simulated, "source_size"),
        "weights": (sum(a * b for a, b in pairwise(spec.hidden)), "hidden"),
        "activations": (spec.batch_size * actions * sum(spec.hidden), "batch_size or hidden"),
    }


def _check_size(spec: Spec, limits: Limits) -> None:
    for name, (amount, remedy) in _sizes(spec).items():
        if amount > (limit := getattr(limits, name)):
            raise InputError(
                f"The job is too large: its {name.replace('_', ' ')} come to {amount:,}, and the "
                f"limit is {limit:,}. Lower {remedy}."
            )
