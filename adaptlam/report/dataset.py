"""What `inspect` prints for a dataset. Names from the file are printed as text, never as markup."""

import re
from collections.abc import Sequence

from rich import box
from rich.table import Table

from adaptlam.data.names import listed
from adaptlam.data.summary import Summary, Transition
from adaptlam.data.transitions import Interpretation
from adaptlam.report import terminal
from adaptlam.report.wording import number, span

MAX_NAMES, MAX_VALUES = 24, 4


def show_dataset(summary: Summary, in_full: bool = False) -> None:
    """With `in_full`, also how the file was read and its first transitions."""
    out = terminal.console()
    out.print(_printable(summary.name), style="bold", soft_wrap=True)
    out.print(_facts(_figures(summary)))
    if in_full and summary.interpretation:
        out.print("\nHow it was read", style="bold")
        out.print(_facts(_reading(summary.interpretation)))
    if in_full:
        out.print("\nThe first transitions", style="bold")
        out.print(_transitions(summary.first_transitions, summary.has_rewards))
    terminal.show_warnings(out, summary.warnings)


def _printable(text: str) -> str:
    """A name may hold codes that would steer the terminal."""
    return re.sub(r"[\0-\x1f\x7f-\x9f]", lambda code: repr(code[0])[1:-1], text)


def _facts(rows: Sequence[tuple[str, str]]) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(label, _printable(value))
    return table


def _figures(summary: Summary) -> list[tuple[str, str]]:
    unit = "" if summary.action_kind == "discrete" else "-dimensional,"
    rows = [
        ("Transitions", f"{summary.transitions:,}"),
        ("Episodes", f"{summary.episodes:,}, of which {summary.terminal_episodes:,} end terminal"),
        ("Observations", f"{summary.observation_kind}, shape {summary.observation_shape}"),
        ("Actions", f"{summary.action_size}{unit} {summary.action_kind}"),
    ]
    if summary.period:
        rows.append(("Period", f"{summary.period:g} s"))
    if summary.has_rewards:
        rows.append(("Rewards", span(summary.reward_range, max(map(abs, summary.reward_range)))))
        rows.append(("Mean return", number(summary.mean_return)))
    else:
        rows.append(("Rewards", "none. --reward FORMULA gives a job one."))
    return rows if summary.mean_cost is None else [*rows, ("Mean cost", number(summary.mean_cost))]


def _reading(found: Interpretation) -> list[tuple[str, str]]:
    dropped = [
        f"{count:,} {'row' if count == 1 else 'rows'}: {reason}."
        for reason, count in found.dropped.items()
    ]
    return [
        ("Layout", found.layout),
        *((f"  {role}", listed(names, MAX_NAMES)) for role, names in found.roles.items()),
        ("Left out", listed(found.left_out, MAX_NAMES) or "nothing"),
        *_under("Not found", [", ".join(found.absent)] if found.absent else []),
        *_under("Episodes", found.episodes or ["Nothing marks an end, so it is one episode."]),
        ("Ends", found.terminals),
        *_under("Dropped", dropped or ["nothing"]),
    ]


def _under(label: str, lines: Sequence[str]) -> list[tuple[str, str]]:
    return [("" if place else label, line) for place, line in enumerate(lines)]


def _transitions(first: Sequence[Transition], has_rewards: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("Observation", "Action", "Reward", "Next observation", "End"):
        table.add_column(heading, overflow="fold")
    for step in first:
        parts = (step.observation, step.action, step.reward, step.next_observation)
        end = "terminal" if step.terminated else "time-out" * step.truncated
        seen, action, reward, following = map(_values, parts)
        table.add_row(seen, action, reward if has_rewards else "none", following, end)
    return table


def _values(values: list[float] | float | None) -> str:
    if values is None:
        return "image"
    if not isinstance(values, list):
        return f"{values:.4g}"
    return " ".join(map(_values, values[:MAX_VALUES])) + " …" * (len(values) > MAX_VALUES)
