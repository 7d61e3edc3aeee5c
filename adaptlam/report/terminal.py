"""Summaries for the terminal. Names from the user are printed as text, never as markup."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Table

from adaptlam.errors import printable
from adaptlam.prediction.history.entries import Entry
from adaptlam.progress import text_console
from adaptlam.report import assessment, wording
from adaptlam.report.wording import number, span, weight
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.results import Prediction, Result, SourceReview, best

_LAMBDA = "λ is the weight on the source data: 0 trains on the target alone, 1 on the source alone."


def console() -> Console:
    return text_console()


def show_warnings(out: Console, warnings: Iterable[str]) -> None:
    for warning in warnings:
        out.print(f"Warning: {warning}", style="yellow", soft_wrap=True)


def show_markdown(text: str) -> None:
    console().print(Markdown(printable(text)))


def show_prediction(prediction: Prediction) -> None:
    out, states = console(), {"As given": prediction, "Corrected": prediction.corrected}
    for line in wording.predictions(prediction):
        out.print(line, style="bold")
    out.print(_LAMBDA)
    _show_sources(out, prediction.sources)
    shown = {title: found for title, found in states.items() if found}
    table = Table("", *shown, "", box=None, show_header=len(shown) > 1)
    for symbol, name, meaning in (
        ("ς", "varsigma", "error of learning from the small target alone"),
        ("ξ", "xi", "error of trusting the source"),
        ("β", "beta", "how much denser the target is where it has data"),
    ):
        table.add_row(symbol, *(number(getattr(found, name)) for found in shown.values()), meaning)
    out.print(table)
    for line in (wording.disagreement(prediction), *wording.memory(prediction)):
        out.print(line)
    show_warnings(out, prediction.warnings)


def _show_sources(out: Console, rows: Sequence[SourceReview]) -> None:
    if len(rows) < 2 and not any(row.columns for row in rows):
        return
    table = Table("Source", "Weight", "Error", "Corrected", "Verdict", box=box.SIMPLE_HEAD)
    table.columns[0].overflow = "fold"
    for row in rows:
        errors = (number(error, 1) for error in (row.error, row.corrected_error))
        table.add_row(row.name, weight(row.weight), *errors, row.verdict)
    out.print(table)
    out.print(f"{wording.ERRORS}\n", style="dim")


def show_history(entries: Sequence[Entry], path: Path) -> None:
    out, table = console(), Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    if not entries:
        out.print(f"The history in {path} is empty. Finished jobs join it.", soft_wrap=True)
        return
    for heading in ("Id", "Finished", "Algo", "N", "N′", "Best λ"):
        table.add_column(heading, no_wrap=True)
    table.add_column("Run", overflow="fold")
    for entry in entries:
        job = entry.features
        table.add_row(
            entry.id,
            (entry.finished or "")[:10],
            job.algo,
            f"{job.target_transitions:,}",
            f"{job.source_transitions:,}",
            weight(max(entry.curve, key=lambda point: point[1])[0]) if entry.has_curve else "–",
            entry.name,
        )
    out.print(table)
    out.print("– marks a job that teaches nothing: it has no prediction or no λ curve.")
    out.print(f"Kept in {path}", soft_wrap=True)


def show_assessment(found: Assessment) -> None:
    out = console()
    out.print(f"\n{assessment.headline(found)}", style="bold")
    out.print(f"Next: {found.advice}")
    out.print(_figures(assessment.table(found)))
    out.print(assessment.basis(found), style="dim")
    if found.trial:
        out.print(_figures(assessment.trial_table(found)))
    for line in (*assessment.trial_notes(found), *found.reasons, *assessment.next_data(found)):
        out.print(f"- {line}")


def _figures(rows: assessment.Table) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for k, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if k else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*row)
    return table


def show_result(result: Result, directory: str | None) -> None:
    out = console()
    if result.assessment:
        show_assessment(result.assessment)
    out.print(f"\n{wording.verdict(result)}", style="bold")
    out.print(_LAMBDA)
    _show_sources(out, wording.sources(result))
    if result.tried_several:
        headings, *rows = wording.candidates(result)
        table = Table(*headings, box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*row, style="bold" if row[-1] == "kept" else None)
        out.print(table)
        out.print(f"{result.policy.reason}\n" if result.policy else "")
    elif best(result.comparison):
        out.print(_comparison(result))
        out.print(
            f"A higher {wording.MEASURES[result.scoring]} is better. Regret is what a row loses "
            "against the best; 'tied' means that its interval includes 0.\n",
            style="dim",
        )
    for line in wording.findings(result):
        out.print(line)
    show_warnings(out, wording.warnings(result))
    if directory is None:
        return
    choice = "" if result.policy else ", lam=..."
    out.print(f"\nReport: {directory}/{rundir.REPORT}", soft_wrap=True)
    out.print(f"Policy: adaptlam.load_policy({directory!r}{choice})", soft_wrap=True)


def _comparison(result: Result) -> Table:
    scale, measure = wording.score_scale(result), wording.MEASURES[result.scoring]
    table = Table("Choice", box=box.SIMPLE_HEAD)
    for heading in ("λ", measure.capitalize(), "Regret", "95% interval"):
        table.add_column(heading, justify="right")
    table.add_column("Standing")
    for row in result.comparison:
        leads = wording.leads(row, result)
        table.add_row(
            wording.titled(row),
            wording.mix(row),
            number(row.score, scale),
            number(row.regret, scale),
            "" if leads else span(row.regret_interval, scale),
            wording.standing(row, result),
            style="bold" if wording.is_marked(row, result) else None,
        )
    return table
