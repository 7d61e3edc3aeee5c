"""Judging each source by how well it predicts single steps of held-out target episodes."""

from dataclasses import dataclass

from adaptlam.data.pair import Layout
from adaptlam.dynamics.validation import Validation, decide
from adaptlam.runs.results import ColumnError, SourceReview

USE, CORRECT, USELESS = "use it as it is", "correct it, then use it", "of no use"
UNNEEDED = "adds nothing to the others"


@dataclass(frozen=True)
class Review:
    """With no `validation`, the source was not modelled."""

    validation: Validation | None = None

    @property
    def useless(self) -> bool:
        found = self.validation
        return (
            found is not None
            and found.given_error >= 1
            and found.corrected_error >= found.alone_error
        )

    @property
    def corrects(self) -> bool:
        return self.validation is not None and not self.useless and decide(self.validation).correct

    @property
    def reason(self) -> str:
        if self.validation is None:
            return "It was not modelled, so it is judged by ξ alone."
        if self.useless:
            return (
                "Corrected or not, it predicts held-out episodes of the target no better than the "
                "target's other episodes do alone."
            )
        return decide(self.validation).reason

    def row(self, name: str, weight: float, needed: bool, layout: Layout) -> SourceReview:
        """`needed` is false for a source that gets no share beside the others."""
        verdict = USELESS if self.useless else CORRECT if self.corrects else USE
        row = SourceReview(
            name=name,
            weight=weight,
            verdict=verdict if needed or self.useless else UNNEEDED,
            reason=self.reason,
            corrected=self.corrects,
        )
        if (found := self.validation) is None:
            return row
        size = layout.observation_shape[0]
        names = "reward", *(layout.observation_names or (f"observation {i}" for i in range(size)))
        columns = zip(names, found.given_errors, found.corrected_errors, strict=True)
        errors = {
            "error": found.given_error,
            "corrected_error": found.corrected_error,
            "columns": tuple(
                ColumnError(name=n, error=a, corrected_error=b) for n, a, b in columns
            ),
        }
        return row.model_copy(update=errors)
