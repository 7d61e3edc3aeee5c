"""Results as a table, and as a notebook shows them."""

from html import escape
from typing import Any

from adaptlam.report import figures, wording
from adaptlam.report.page import data_url
from adaptlam.runs.results import Prediction, Result, Score, best


def table(result: Result, trials: bool) -> Any:
    import pandas as pd

    def row(score: Score) -> dict[str, Any]:
        found: dict[str, Any] = {"lam": score.lam}
        for name, value, ends in (
            ("score", score.score, score.interval),
            ("regret", score.regret, score.regret_interval),
        ):
            keys, values = (name, f"{name}_low", f"{name}_high"), (value, *(ends or (None, None)))
            found |= {
                k: float("nan") if v is None else v for k, v in zip(keys, values, strict=True)
            }
        return found | {"tied_with_best": score.tied_with_best} | score.settings

    if trials:
        return pd.DataFrame(map(row, result.searched.trials if result.searched else ()))
    names = pd.Index([choice.name for choice in result.comparison], name="choice")
    return pd.DataFrame([row(c) | c.cost.model_dump() for c in result.comparison], names)


def result_html(result: Result) -> str:
    parts = [f"<p><b>{escape(wording.verdict(result))}</b></p>"]
    if best(result.comparison):
        picture = data_url(figures.return_against_lambda(result))
        parts.append(f'<img src="{picture}" alt="Return against λ">')
    parts.append(result.table().iloc[:, :8].to_html(float_format=wording.number, na_rep=""))
    return "".join(parts) + _list(wording.findings(result), result.warnings)


def prediction_html(prediction: Prediction) -> str:
    lines = [*wording.predictions(prediction), wording.disagreement(prediction)]
    return _list(lines, prediction.warnings)


def _list(lines: list[str], warnings: tuple[str, ...]) -> str:
    items = [*lines, *(f"Warning: {warning}" for warning in warnings)]
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
