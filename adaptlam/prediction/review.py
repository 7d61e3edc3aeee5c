"""Judging each source by how well it predicts single steps of held-out target episodes."""

from dataclasses import dataclass

from adaptlam.data.pair import Layout
from adaptlam.dynamics.validation import Validation, decide
from adaptlam.runs.results import ColumnError, SourceReview

USE, CORRECT, USELESS = "use it as it is", "correct it, then use it", "of no use"
UNNEEDED, COVERAGE_ONLY = (
    "adds nothing to the others",
    "wrong throughout, so only its coverage is used",
)
# A useless source explains less than this share of what the corrected model explains.
LEAST_SKILL = 0.2


@dataclass(frozen=True)
class Review:
    """With no `validation`, the source was not modelled."""

    validation: Validation | None = None

    @property
    def useless(self) -> bool:
        """A large error does not show that: an offset gives one, and is easy to remove."""
        if (found := self.validation) is None or found.given_error < 1:
            return False
        varies = found.scales > 0
        given, corrected = (
            (1 - errors[varies] ** 2).clip(0).sum()
            for errors in (found.offset_free_errors, found.corrected_errors)
        )
        return bool(given <= LEAST_SKILL * corrected)

    @property
    def corrects(self) -> bool:
        return self.validation is not None and decide(self.validation).correct

    @property
    def already_right(self) -> bool:
        """Correcting finds nothing to mend, and the target's own rows predict it no better."""
        found = self.validation
        return bool(found and not self.corrects and found.given_error <= found.alone_error)

    @property
    def reason(self) -> str:
        if self.validation is None:
            return "It was not modelled, so it is judged by ξ alone."
        if self.useless:
            return (
                "Even with any offset removed, it predicts the target's steps hardly better than "
                "guessing their average."
            )
        return decide(self.validation).reason

    def row(self, name: str, weight: float, needed: bool, layout: Layout) -> SourceReview:
        """`needed` is false for a source that gets no share beside the others."""
        if self.useless:
            verdict = COVERAGE_ONLY if weight else USELESS
        else:
            verdict = UNNEEDED if not needed else CORRECT if self.corrects else USE
        row = SourceReview(
            name=name,
            weight=weight,
            verdict=verdict,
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
