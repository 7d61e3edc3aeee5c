"""What the form shows of the logs: their columns, their roles, and what a formula gives."""

from dataclasses import replace
from pathlib import Path

from adaptlam.data import io
from adaptlam.data.formats import table
from adaptlam.data.formula import terms_of
from adaptlam.data.matching import with_stated_actions
from adaptlam.data.pair import Pair
from adaptlam.data.plant import as_stated
from adaptlam.data.roles import key_of
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError
from adaptlam.report.wording import number
from adaptlam.service.layout import Order, StoragePaths
from adaptlam.service.wire import Column, Preview, one_line
from adaptlam.settings.fields import Columns
from adaptlam.settings.spec import Spec, make_spec

MAX_COLUMNS = 200


def of_logs(location: str, order: Order) -> Preview:
    """The columns are those of the newest file. They are given even where reading then fails."""
    columns: list[Column] = []
    try:
        # A formula that is half typed must not take the columns away.
        spec = make_spec(order.options | {"reward": None, "cost": None, "source": None})
        with StoragePaths(location).fetched(spec) as (target, _):
            name = "".join(order.file_names[:1]) or "target"
            columns = _columns(target[-1] if isinstance(target, list) else target, spec, name)
            logs = io.load_as(name, target, io.Reading(spec, spec.target_size, by_role=True))
        read = logs.interpretation.roles if logs.interpretation else {}
        roles = {key_of(title): role for role, titles in read.items() for title in titles}
        columns = [
            own.model_copy(update={"read_as": roles.get(key_of(own.title), "")}) for own in columns
        ]
        return Preview(columns=columns, findings=_findings(logs, make_spec(order.options)))
    except InputError as error:
        return Preview(columns=columns, problem=str(error))


def _columns(path: Path, spec: Spec, name: str) -> list[Column]:
    try:
        first = table.first_row(path, spec)[:MAX_COLUMNS]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return [
        Column(title=one_line(title), first=one_line(cell[:40]), role=_stated(title, spec.columns))
        for title, cell in first
    ]


def _stated(title: str, mapping: Columns) -> str:
    """As the form's menus write a role."""
    for role, entries in sorted(
        mapping.items(), key=lambda item: item[0] not in ("setpoints", "cyclic")
    ):
        for entry in entries:
            before, _, after = entry.rpartition(":")
            name, detail = {"setpoints": (after, before), "cyclic": (before, after)}.get(
                role, (entry, "")
            )
            if key_of(name) == key_of(title):
                return f"{role}:{detail}" if detail else role
    return ""


def _findings(logs: Transitions, spec: Spec) -> list[str]:
    apart = f", {logs.period:g} s apart" if logs.period else ""
    runs = "one unbroken run" if logs.episodes == 1 else f"{logs.episodes:,} unbroken runs"
    found = [f"{len(logs):,} steps{apart}, in {runs}."]
    # A role may be for a source's column alone.
    if logs.interpretation:
        logs = replace(logs, interpretation=replace(logs.interpretation, absent={}))
    logs = with_stated_actions(logs, (), spec)
    layout, (logs,) = as_stated(Pair(logs, logs).layout, [logs], spec.columns, spec)
    each = {"The reward": logs.rewards, "The cost": logs.costs}
    each |= {f"Its term {text}": term.of_rows(logs) for text, term in terms_of(layout)}
    for name, values in sorted(each.items(), key=lambda item: item[0] == "The cost"):
        if values is not None:
            low, mean, high = (
                number(float(x)) for x in (values.min(), values.mean(), values.max())
            )
            found.append(f"{name} is {mean} a step on average, from {low} to {high}.")
    return [*found, *logs.warnings]
