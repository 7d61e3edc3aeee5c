"""From the body of a request to a job that has passed every check."""

import json
import secrets
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

from adaptlam.data.short_names import as_list, short_name
from adaptlam.errors import InputError
from adaptlam.service import rehearsal
from adaptlam.service.admission import admit, is_small
from adaptlam.service.context import Context
from adaptlam.service.layout import Order
from adaptlam.service.records import JobRecord
from adaptlam.service.wire import Command, Job, RefusalError, one_line
from adaptlam.settings.data import laid_over
from adaptlam.settings.spec import TUNE_SETTINGS

LONGEST_NAME = 200
# What a job of each kind does not take over from an earlier one.
_NOT_INHERITED = {"tune": ("lam", "shares"), "train": TUNE_SETTINGS, "assess": ()}


class Submission(NamedTuple):
    name: str
    order: Order
    based_on: str | None


def read(body: bytes, context: Context) -> Submission:
    """With the settings and files of the job that it is based on."""
    try:
        options = json.loads(body)
        # Python reads NaN and half a surrogate pair, which nothing further on could write.
        json.dumps(options, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        options = None
    if not isinstance(options, dict):
        raise InputError("The body is not a JSON object. Send the job's settings as one.")
    name, based_on, tried = (_line(options, key) for key in ("name", "based_on", "tried"))
    file_names, logs = options.pop("file_names", []), options.pop("more_logs", None) or []
    if not all(
        isinstance(x, list) and all(isinstance(n, str) for n in x) for x in (file_names, logs)
    ):
        raise InputError("file_names and more_logs must be lists of names.")
    earlier = context.records.get(based_on) if based_on else None
    command = options.pop("command", None) or ("tune" if earlier is None else earlier.trains_by)
    if command not in get_args(Command):
        raise InputError(f"command must be one of {', '.join(get_args(Command))}.")
    file_names = [one_line(short_name(own)) for own in file_names]
    if earlier:
        options, file_names = _inherited(earlier, command, options, file_names, logs)
    elif logs or command == "assess":
        raise InputError("An assess job, and more_logs, need an earlier job. Give it as based_on.")
    if tried and command != "assess":
        raise InputError("tried is for a job that assesses. Leave it out.")
    policy_of = None
    if earlier and command == "assess":
        if not (policy_of := earlier.policy_of) and earlier.job.state != "succeeded":
            raise RefusalError(
                409, f"Job {based_on} has no policy to assess: it has not succeeded."
            )
        policy_of = policy_of or based_on
    order = Order(
        command=command,
        options=options,
        file_names=file_names,
        policy_of=policy_of,
        tried=tried or None,
    )
    return Submission(name, order, based_on or None)


def admitted(body: bytes, context: Context) -> JobRecord:
    name, order, based_on = read(body, context)
    spec = admit(order.options, context.rules, order.command)
    if len(order.file_names) not in (0, 1 + len(spec.source)):
        raise InputError("file_names must list the target's name, and then each source's.")
    settings = spec.model_dump(mode="json", exclude_unset=True)
    order = order.model_copy(update={"options": settings})
    small = rehearsal.check(context.storage, order, spec, context.on_cluster)
    job = Job(
        id=secrets.token_hex(6),
        name=name,
        state="queued",
        submitted=datetime.now(UTC),
        command=order.command,
        based_on=based_on,
        algo=spec.algo,
        tuner=spec.tuner,
        env=spec.env,
        file_names=order.file_names,
    )
    return JobRecord(
        job=job,
        options=settings,
        storage=context.storage.root.location,
        small=order.command != "tune" or (small and is_small(spec, context.rules.limits)),
        policy_of=order.policy_of,
        tried=order.tried,
    )


def _line(options: dict[str, Any], key: str) -> str:
    text = options.pop(key, None) or ""
    if not isinstance(text, str) or len(text) > LONGEST_NAME or not text.isprintable():
        raise InputError(f"{key} must be one line of at most {LONGEST_NAME} characters.")
    return text


def _inherited(
    earlier: JobRecord, command: str, given: dict[str, Any], names: list[str], logs: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """`names` are those of the new files: the target's or the further logs', then the sources'."""
    old = {k: v for k, v in earlier.options.items() if k not in _NOT_INHERITED[command]}
    if new_source := given.get("source"):
        old.pop("source_names", None)
    options = {k: v for k, v in laid_over(old, given).items() if v is not None}
    target, *sources = earlier.job.file_names or [""] * (1 + len(as_list(old["source"])))
    if given.get("target"):
        target, names = "".join(names[:1]), names[1:]
    if logs:
        options["target"] = list(
            dict.fromkeys([*filter(_is_text, as_list(options.get("target"))), *logs])
        )
        target = " + ".join(filter(None, [target, *names[: len(logs)]]))[-LONGEST_NAME:]
    if new_source:
        sources = names[len(logs) :] or [""] * len(as_list(new_source))
    return options, [target, *sources]


def _is_text(value: object) -> bool:
    return isinstance(value, str)
