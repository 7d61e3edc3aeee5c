"""Flags made from the fields of `Spec`, so that the two cannot drift apart."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperGroup

from adaptlam.errors import InputError

Groups = Mapping[str, Iterable[str]]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Seed = Annotated[int, typer.Option(min=0, max=2**30, help="The random seed.")]
Tried = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="What the logs call the policy, if its actions do not show."),
]
SpecFile = Annotated[
    Path | None, typer.Argument(metavar="SPEC.yaml", help="Settings, which flags override.")
]

# By name, since importing the groups of settings would slow --help.
READING = {
    "Reading": (
        *("action_kind", "columns", "encoding", "header", "tags", "date_format", "period"),
        *("max_gap", "resample", "bad_readings", "bad_values", "action_bounds", "action_scale"),
    )
}
DATA = {
    "Data": (
        *("target", "source", "source_names", "target_size", "source_size"),
        *("target_levels", "source_levels", *READING["Reading"]),
    ),
    "Plant": ("reward", "cost", "memory", "baseline", "source_args"),
}
METHOD = {"Mix": ("method", "actor_lam")}
MIX = {"Mix": ("lam", *METHOD["Mix"], "shares")}
LEARNING = {
    "Learning": (
        *("algo", "preset", "steps", "seed", "device", "bf16", "hidden", "encoder", "layer_norm"),
        *("batch_size", "gamma", "learning_rate", "target_rate", "grad_clip", "scale_rewards"),
        *("cql_alpha", "cql_samples", "cql_stride", "expectile", "inverse_temperature"),
        *("warm_up", "behaviour_penalty"),
        *("bcq_threshold", "td3bc_alpha", "policy_delay", "average_last"),
        *("actor_learning_rate", "actor_decay", "max_change", "act"),
    ),
    "Prediction": ("estimator", "form", "beta", "history", "folds", "pilot_steps"),
}
SCORING = {
    "Scoring": ("env", "env_args", "episodes", "max_episodes", "episode_cap", "seeds", "score_by"),
    "Assessing": ("horizon", "max_cost"),
}
ASSESS = {"Assessing": (*SCORING["Assessing"], "seed", "device")}
GUARD = {"Data, to assess the policy again for its guard": (*DATA["Data"], *DATA["Plant"])}
_CLUSTER = ("address", "autoscale", "cpus_per_trial", "gpus_per_trial")
SEARCH = {
    "Search": (
        *("tuner", "trials", "warm_start", "grid", "sampler", "prune", "time_budget"),
        *("also_search", "generations", "fqe_steps", "compare_seeds", "compare_adaptive"),
        *_CLUSTER,
    )
}
STUDY = {"Settings": ("steps", "pilot_steps", "episodes", "device", "bf16", *_CLUSTER)}

ENV_ARG_HELP = "A constructor argument or attribute of the environment, such as g=5. Repeatable."


# Settings whose flag is given once for each of their keys.
_BY_KEY = {
    "env_args": ("--env-arg", ENV_ARG_HELP),
    "source_args": ("--source-arg", "The same as --env-arg, for a source that is a simulator."),
}


def env_settings(pairs: list[str] | None, flag: str = "--env-arg") -> dict[str, Any]:
    from adaptlam.settings.specfile import parse_value

    settings = {}
    for pair in pairs or ():
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InputError(f"{flag} cannot be '{pair}'. Write it as NAME=VALUE, such as g=5.")
        settings[key] = parse_value(value)
    return settings


def over_file(options: dict[str, Any], file: Path | None = None) -> dict[str, Any]:
    """The flags' settings on top of a file's, checked before the seconds that torch takes."""
    from adaptlam.settings.data import laid_over
    from adaptlam.settings.spec import make_spec
    from adaptlam.settings.specfile import read_options

    stored = read_options(file) if file else {}
    for name in _BY_KEY:
        if isinstance(stored.get(name), dict):
            options = options | {name: stored[name] | options.get(name, {})}
    make_spec(options := laid_over(stored, options))
    return {"target": None, "source": None} | options


class Commands(TyperGroup):
    """Keeps --help quick: its list is plain text, and a command gets its flags once chosen.

    It also refuses a flag that is given twice.
    """

    def format_help(self, ctx: Any, formatter: Any) -> None:
        super(TyperGroup, self).format_help(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if complete := getattr(command and command.callback, "with_flags", None):
            single = typer.Typer(add_completion=False)
            single.command(name)(complete())
            command = typer.main.get_command(single)
        if command:
            _refuse_repeats(command.params, rest)
        return name, command, rest


def _refuse_repeats(parameters: Iterable[Any], arguments: list[str]) -> None:
    """Click would keep the last value of a repeated flag, and drop the others without a word."""
    takes_value = {
        flag: parameter
        for parameter in parameters
        if parameter.param_type_name == "option" and not parameter.is_flag
        for flag in parameter.opts
    }
    seen, rest = set(), iter(takewhile(lambda word: word != "--", arguments))
    for word in rest:
        flag, joined, _ = word.partition("=")
        if (parameter := takes_value.get(flag)) is None:
            continue
        if parameter.name in seen and not parameter.multiple:
            raise InputError(f"{flag} is given twice, and takes one value. Leave one out.")
        seen.add(parameter.name)
        if not joined:
            next(rest, None)


def with_settings(groups: Groups) -> Callable[[Callable], Callable]:
    """Give a command one flag per setting. Those that the user sets arrive in `options`."""

    def decorate(command: Callable) -> Callable:
        listed: Any = _with_flags(command, {})
        listed.with_flags = partial(_with_flags, command, groups)
        return listed

    return decorate


def _with_flags(command: Callable, groups: Groups) -> Callable:
    flags = [_flag(name, title) for title, names in groups.items() for name in names]

    @wraps(command)
    def run(**values: Any) -> None:
        given = {flag.name: values.pop(flag.name) for flag in flags}
        for name, (flag, _) in _BY_KEY.items():
            given[name] = env_settings(given.get(name), flag) or None
        if len(given.get("target") or ()) == 1:
            given["target"] = given["target"][0]
        command(options={k: v for k, v in given.items() if v is not None}, **values)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in (*own, *flags)}
    return run


def _flag(name: str, title: str) -> inspect.Parameter:
    from adaptlam.settings.spec import Spec

    field, flag = Spec.model_fields[name], name.replace("_", "-")
    default = None if field.default_factory else field.default
    kind: Any = str | None
    names, text, placeholder = f"--{flag}", field.description, _placeholder(field.annotation)
    if name in _BY_KEY:
        kind, (names, text), placeholder = list[str] | None, _BY_KEY[name], "K=V"
    elif name in ("target", "source"):
        kind, default = list[str] | None, None
    elif isinstance(default, bool):
        kind, names, placeholder = bool | None, f"--{flag}/--no-{flag}", ""
    elif isinstance(default, tuple):
        default = (
            ",".join(item if isinstance(item, str) else f"{item:g}" for item in default) or None
        )
    option = typer.Option(
        names,
        help=text if default is None else f"{text} Default: {default}.",
        metavar=placeholder or None,
        show_default=False,
        rich_help_panel=title,
    )
    # Values stay text: the spec converts and checks them, as it does for YAML.
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


def _placeholder(annotation: Any) -> str:
    """A setting's choices, where it has only those."""
    options = [part for part in get_args(annotation) if part is not type(None)]
    choices = get_args(options[0]) if len(options) == 1 else options
    return "|".join(choices) if choices and all(isinstance(c, str) for c in choices) else "VALUE"
