"""The results that Python users get: the stored records, able to show themselves in a notebook."""

from html import escape
from typing import Any, Self

from adaptlam.report import assessment, wording
from adaptlam.runs import results
from adaptlam.runs.results import ScoreSummary, best


class Prediction(results.Prediction):
    """The predicted λ*, and what it rests on. It has the keys of `predict --json`."""

    @classmethod
    def of(cls, record: results.Prediction) -> Self:
        return cls(**dict(record))

    def _repr_html_(self) -> str:
        return _list([*wording.predictions(self), wording.disagreement(self)], self.warnings)


class Result(results.Result):
    """What a job found. It has the keys of result.json."""

    predicted: Prediction | None

    @classmethod
    def of(cls, record: results.Result) -> Self:
        predicted = record.predicted and Prediction.of(record.predicted)
        return cls.model_validate(dict(record) | {"predicted": predicted})

    def table(self, *, trials: bool = False) -> Any:
        """The comparison as a pandas DataFrame, or with `trials`, the search."""
        return _table(self, trials)

    def _repr_html_(self) -> str:
        from adaptlam.report.figures import return_against_lambda
        from adaptlam.report.page import data_url

        parts = [f"<p><b>{escape(wording.verdict(self))}</b></p>"]
        if found := self.assessment:
            lines = [found.advice, *found.reasons, *assessment.trial_notes(found)]
            lines += assessment.next_data(found)
            parts.insert(0, f"<p><b>{escape(assessment.headline(found))}</b></p>{_list(lines, ())}")
        if best(self.comparison) and not self.tried_several:
            parts.append(
                f'<img src="{data_url(return_against_lambda(self))}" alt="Return against λ">'
            )
        table = self.table().drop(columns=list(results.Cost.model_fields))
        parts.append(table.to_html(float_format=wording.number, na_rep=""))
        return "".join(parts) + _list(wording.findings(self), self.warnings)


def _table(result: Result, trials: bool) -> Any:
    import pandas as pd

    def row(score: ScoreSummary) -> dict[str, Any]:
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
        tried = result.searched.trials if result.searched else ()
        return pd.DataFrame([row(trial) | {"method": trial.method} for trial in tried])
    names = pd.Index([choice.name for choice in result.comparison], name="choice")
    more = ("method", "algo", "gain") if result.tried_several else ("method",)
    rows = [
        row(c) | c.cost.model_dump() | {name: getattr(c, name) for name in more}
        for c in result.comparison
    ]
    return pd.DataFrame(rows, names)


def _list(lines: list[str], warnings: tuple[str, ...]) -> str:
    items = [*lines, *(f"Warning: {warning}" for warning in warnings)]
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
