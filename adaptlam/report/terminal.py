"""Summaries for the terminal. Names from the user are printed as text, never as markup."""

from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Table

from adaptlam import rundir
from adaptlam.data.summary import Summary
from adaptlam.report import wording
from adaptlam.report.wording import number, span, weight
from adaptlam.results import Prediction, Result

_LAMBDA = "λ is the weight on the source data: 0 trains on the target alone, 1 on the source alone."


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _warnings(console: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)


def show_markdown(text: str) -> None:
    _console().print(Markdown(text))


def show_dataset(summary: Summary) -> None:
    console, table = _console(), Table(box=None, show_header=False)
    unit = "" if summary.action_kind == "discrete" else "-dimensional,"
    for label, value in (
        ("Transitions", f"{summary.transitions:,}"),
        ("Episodes", f"{summary.episodes:,}, of which {summary.terminal_episodes:,} end terminal"),
        ("Observations", f"{summary.observation_kind}, shape {summary.observation_shape}"),
        ("Actions", f"{summary.action_size}{unit} {summary.action_kind}"),
        ("Rewards", span(summary.reward_range, max(map(abs, summary.reward_range)))),
        ("Mean return", number(summary.mean_return)),
    ):
        table.add_row(label, value)
    console.print(summary.name, style="bold", soft_wrap=True)
    console.print(table)
    _warnings(console, summary.warnings)


def show_prediction(prediction: Prediction) -> None:
    console, table = _console(), Table(box=None, show_header=False)
    low, high = map(weight, prediction.interval)
    console.print(
        f"Predicted λ = {weight(prediction.lam)} (90% interval {low} to {high})", style="bold"
    )
    console.print(_LAMBDA)
    table.add_row("ς", number(prediction.varsigma), "error of learning from the small target alone")
    table.add_row("ξ", number(prediction.xi), "error of trusting the source")
    table.add_row("β", number(prediction.beta), "how much denser the target is where it has data")
    console.print(table)
    _warnings(console, prediction.warnings)


def show_result(result: Result, directory: Path) -> None:
    console = _console()
    console.print(f"\n{wording.verdict(result)}", style="bold")
    console.print(_LAMBDA)
    if wording.best(result):
        console.print(_comparison(result))
        console.print(
            "Return is the reward per episode; higher is better. Regret is the return lost against "
            "the best row; 'tied' means that its interval includes 0.\n",
            style="dim",
        )
    for line in wording.findings(result):
        console.print(line)
    _warnings(console, result.warnings)
    choice = "" if result.policy else ", lam=..."
    console.print(f"\nReport: {directory / rundir.REPORT}", soft_wrap=True)
    console.print(f"Policy: adaptlam.load_policy({str(directory)!r}{choice})", soft_wrap=True)


def _comparison(result: Result) -> Table:
    scale, top = wording.score_scale(result), wording.best(result)
    table = Table("Choice", box=box.SIMPLE_HEAD)
    for heading in ("λ", "Return", "Regret", "95% interval"):
        table.add_column(heading, justify="right")
    table.add_column("Standing")
    for row in result.comparison:
        leads = top is not None and row.lam == top.lam
        table.add_row(
            row.name,
            weight(row.lam),
            number(row.score, scale),
            number(row.regret, scale),
            "" if leads else span(row.regret_interval, scale),
            wording.standing(row, result),
            style="bold" if leads else None,
        )
    return table
