"""Judging each source by how well it predicts single steps of held-out target episodes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from adaptlam.data.pair import Layout, action_titles, observation_titles
from adaptlam.dynamics.excitation import CONFOUNDED, LOG_THE_CAUSE
from adaptlam.dynamics.validation import Validation
from adaptlam.runs.results import USELESS, ColumnError, SourceReview

USE, CORRECT = "use it as it is", "correct it, then use it"
UNNEEDED, CONTRADICTED = (
    "adds nothing to the others",
    "the logs contradict it, so it is not corrected",
)
BEYOND_SOURCE = (
    "The logs lie where the source has few rows, and two fits of it disagree there. A correction "
    "would mend the fit and spoil the rows, so the source is not corrected."
)
# Guessing the average has an error of 1. An exact source of a noisy plant can be a little above.
WORSE_THAN_GUESSING = 1.02
# An unrelated source explains less than this share of the moves that the corrected model explains.
MIN_SKILL = 1 / 3
# A column is wrong if correcting lowers its error by this much more than an offset and gains do.
WRONG_BY = 0.1


@dataclass(frozen=True)
class Review:
    """With no `validation`, the source was not modelled."""

    validation: Validation | None = None
    beyond_source: bool = False
    """As `Validation.follows_the_fit`."""

    @cached_property
    def _uselessness(self) -> str | None:
        return _why_useless(self.validation) if self.validation else None

    @property
    def useless(self) -> bool:
        """It gets no weight. If a sign is in dispute, the least weight on it can ruin a policy."""
        found = self.validation
        return bool(found and (self._uselessness or found.excitation.reversed.any()))

    @property
    def contradicted(self) -> bool:
        """Correcting would take away most of an action's effect, on the word of the logs alone."""
        found = self.validation
        return bool(found and not self._uselessness and found.excitation.contradicted.any())

    @property
    def corrects(self) -> bool:
        if self.validation is None or self.useless or self.contradicted or self.beyond_source:
            return False
        return self.validation.improvement.clear

    @property
    def already_right(self) -> bool:
        """Correcting finds nothing to mend, and the target's own rows predict it no better."""
        found = self.validation
        if found is None or found.improvement.clear:
            return False
        return found.mean(found.given_errors) <= found.mean(found.alone_errors)

    def reason(self, layout: Layout) -> str:
        if (found := self.validation) is None:
            return "It was not modelled, so it is judged by ξ alone."
        if not self.contradicted:
            beyond = BEYOND_SOURCE if self.beyond_source else None
            return self._uselessness or beyond or found.improvement.reason
        names = zip(action_titles(layout), found.excitation.contradicted, strict=False)
        which = " and ".join(name for name, contradicted in names if contradicted)
        return (
            f"{CONFOUNDED.format(which)} So the source is not corrected: {LOG_THE_CAUSE}, or pass "
            "--method corrected if the source really is that wrong."
        )

    def warnings(self, name: str) -> list[str]:
        """For a job that leaves correcting to `auto`."""
        if not self.contradicted:
            return []
        return [
            f"The logs contradict {name} on what an action does, so it is not corrected. If that "
            f"is a disturbance's doing, {LOG_THE_CAUSE}."
        ]

    def row(self, name: str, weight: float, needed: bool, layout: Layout) -> SourceReview:
        """`needed` is false for a source that gets no share beside the others."""
        verdicts = {
            CONTRADICTED: self.contradicted,
            USELESS: self.useless,
            UNNEEDED: not needed,
            CORRECT: self.corrects,
        }
        row = SourceReview(
            name=name,
            weight=weight,
            verdict=next((verdict for verdict, holds in verdicts.items() if holds), USE),
            reason=self.reason(layout),
            corrected=self.corrects,
        )
        if (found := self.validation) is None:
            return row
        titles, fitted = ("reward", *observation_titles(layout)), found.model.plant.fitted
        columns = zip(titles, found.given_errors, found.corrected_errors, strict=True)
        errors = {
            "error": found.mean(found.given_errors),
            "corrected_error": found.mean(found.corrected_errors),
            "columns": tuple(
                ColumnError(name=n, error=a, corrected_error=b)
                for n, a, b in compress(columns, fitted)
            ),
        }
        return row.model_copy(update=errors)


def _why_useless(found: Validation) -> str | None:
    """A right reward never saves a source, since a formula is easy to copy."""
    moving = found.scales[1:] > 0
    rescaled, corrected = (x[1:][moving] for x in (found.rescaled_errors, found.corrected_errors))
    structure = found.model.source.structure()[moving]
    if np.count_nonzero(~structure & (rescaled > corrected + WRONG_BY)) > structure.sum():
        return "Its next observations are noise: they do not follow from the state and the action."
    # A large error alone does not show this: an offset or a gain gives one, and is easy to mend.
    own_skill, corrected_skill = ((1 - np.square(x)).clip(0).sum() for x in (rescaled, corrected))
    if own_skill < MIN_SKILL * corrected_skill and rescaled.mean() > WORSE_THAN_GUESSING:
        return (
            "Even with an offset and each action's gain fitted, it predicts the target's moves "
            "hardly better than guessing their average."
        )
    if (
        min(_worse_mean(found, x) for x in (found.given_errors, found.corrected_errors))
        > WORSE_THAN_GUESSING
    ):
        return "Even corrected, it predicts the target's steps worse than guessing their average."
    return None


def _worse_mean(found: Validation, errors: np.ndarray) -> float:
    """Of `errors` `[1 + D]`, with the reward's or without."""
    return max(found.mean(errors), float(errors[1:][found.model.plant.predicted].mean()))
