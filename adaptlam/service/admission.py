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
from adaptlam.service.layout import NO_DATASET
from adaptlam.service.wire import Command
from adaptlam.settings.groups import NO_HISTORY
from adaptlam.settings.plant import SIMULATOR, is_simulator
from adaptlam.settings.spec import TUNE_SETTINGS, Spec, make_spec

# The operator's to set, not a job's.
OWN_SETTINGS = ("address", "autoscale")
JOB_SETTINGS = [name for name in Spec.model_fields if name not in OWN_SETTINGS]
# The most policies that train tries for each seed, where λ is left to it.
DEFAULT_CANDIDATES = 7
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
    disk_bytes: int | None = None
    """Of the uploads and the jobs' files together."""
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
    search_settings: tuple[str, ...] = TUNE_SETTINGS
    """Those that only a tune job takes."""


def is_stock(env: str) -> bool:
    """Whether it comes with Gymnasium or Procgen."""
    if env in gym.registry:
        return str(gym.registry[env].entry_point).startswith(_STOCK)
    return env in (f"procgen:{game}" for game in GAMES)


def simulators(spec: Spec) -> list[str]:
    return [name.removeprefix(SIMULATOR) for name in spec.source if is_simulator(name)]


def rules(limits: Limits, also_permitted: Iterable[str] = ()) -> Rules:
    stock = filter(is_stock, [*gym.registry, *(f"procgen:{game}" for game in GAMES)])
    return Rules(
        limits=limits,
        environments=sorted({*stock, *also_permitted}),
        settings=JOB_SETTINGS,
    )


def admit(options: Mapping[str, Any], rules: Rules, command: Command = "tune") -> Spec:
    for name in OWN_SETTINGS:
        if options.get(name) is not None:
            raise InputError(f"{name} is the service's to set. Leave it out.")
    if (history := options.get("history")) is not None and str(history).lower() != NO_HISTORY:
        raise InputError("The service keeps its own history. Leave history out, or give none.")
    spec = make_spec({"seeds": 1, **options} if command == "train" else options)
    if command == "tune" and (spec.lam != "auto" or spec.shares):
        raise InputError(
            "A tune job chooses λ and the sources' shares itself. Leave out lam and shares, or "
            "submit a train job."
        )
    for role in ("target", "source"):
        if not getattr(spec, role):
            raise InputError(NO_DATASET.format(role))
    for env in filter(None, (spec.env, *simulators(spec))):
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
    _check_size(spec, rules.limits, command)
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


def _sizes(spec: Spec, command: Command = "tune") -> dict[str, tuple[float, str]]:
    """By the name of its limit, each amount and the settings that it follows."""
    lambdas = DEFAULT_CANDIDATES if isinstance(spec.lam, str) else len(spec.lam)
    policies = {
        "tune": spec.searched_policies + spec.compared_policies,
        "train": lambdas * len(spec.method) * len(spec.actor_lams) * spec.seeds,
        "assess": 0,
    }[command]
    each = spec.steps + (0 if spec.env else spec.fqe_steps or spec.steps // 2)
    scorings = spec.generations if spec.population else 1 + spec.prune
    episodes = spec.max_episodes or policies * scorings * spec.episodes
    lengths = [spec.episode_cap, spec.horizon, spec.env_args.get("max_episode_steps")]
    simulated = (spec.source_size or 0) * len(simulators(spec))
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


def _check_size(spec: Spec, limits: Limits, command: Command) -> None:
    for name, (amount, remedy) in _sizes(spec, command).items():
        if amount > (limit := getattr(limits, name)):
            raise InputError(
                f"The job is too large: its {name.replace('_', ' ')} come to {amount:,}, and the "
                f"limit is {limit:,}. Lower {remedy}."
            )
