"""The stored curves and predictions, gathered by setting: a family, a gap and a target size."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam.prediction.history.entries import Entry, Estimates, JobFeatures
from adaptlam.prediction.history.past_jobs import features_of
from adaptlam.scoring import stats
from experiments.benchmark import store
from experiments.benchmark.family import Case, Family

MATTERS = 0.1


@dataclass(frozen=True)
class Setting:
    family: Family
    cases: list[Case]
    curves: np.ndarray
    """`[draws, λ]`, in units of the family's span from random actions to its best mean return."""
    predictions: list[dict[str, Any]]

    @property
    def tabular(self) -> bool:
        return self.family.spec(self.cases[0]).algo == "tabular"

    @property
    def best(self) -> float:
        return self.family.lambdas[int(self.curves.mean(axis=0).argmax())]

    def regret(self, lambdas: Any) -> np.ndarray:
        """For each draw: its return at the other draws' best λ, less that at its own λ."""
        chosen = zip(np.broadcast_to(lambdas, len(self.curves)), self.curves, strict=True)
        earned = [np.interp(lam, self.family.lambdas, curve) for lam, curve in chosen]
        return _picked_elsewhere(self.curves) - np.array(earned)

    @cached_property
    def tied(self) -> np.ndarray:
        """Which λ cannot be told from the best, by a paired 95% interval over the draws."""
        return np.array([stats.includes_zero(lost) for lost in stats.regrets(self.curves.T)])

    @property
    def flat(self) -> bool:
        """The best mix hardly beats the worst. The ends do not count, as λ = 0 is usually poor."""
        mixes = self.curves[:, [0.1 <= lam <= 0.9 for lam in self.family.lambdas]]
        return bool(np.mean(_picked_elsewhere(mixes) + _picked_elsewhere(-mixes)) < MATTERS)

    def covers(self, interval: tuple[float, float]) -> bool:
        """Whether it meets a tied λ, or the stretch between two neighbouring ones."""
        grid, (low, high) = np.array(self.family.lambdas), interval
        ends = np.where(np.append(self.tied[1:], False), np.roll(grid, -1), grid)
        return bool(np.any(self.tied & (grid <= high) & (ends >= low)))

    def features(self, draw: int) -> JobFeatures:
        return features(self.cases[draw], self.predictions[draw])

    def entry(self, draw: int, averaged: bool) -> Entry:
        """A draw as a past job, with its own curve or with the setting's mean curve."""
        paired = self.curves - self.curves.mean(axis=1, keepdims=True)
        noise = np.sqrt(np.median(paired.var(axis=0, ddof=1)) / (len(paired) if averaged else 1))
        curve = self.curves.mean(axis=0) if averaged else self.curves[draw]
        return Entry(
            id="-".join(map(str, self.cases[draw][2:])),
            name=self.family.name,
            features=self.features(draw),
            curve=tuple(zip(self.family.lambdas, curve.round(3).tolist(), strict=True)),
            noise=round(float(noise), 4),
            # A user's job does not measure random actions.
            span=1 if averaged else None,
        )


def _picked_elsewhere(curves: np.ndarray) -> np.ndarray:
    """Each draw's value where the others are highest. Its own maximum would be partly noise."""
    return curves[np.arange(len(curves)), (curves.sum(axis=0) - curves).argmax(axis=1)]


def features(case: Case, prediction: dict[str, Any]) -> JobFeatures:
    values = dict(zip(Estimates.model_fields, prediction["estimates"], strict=True))
    changes = {"target_transitions": case.size, "estimates": Estimates(**values)}
    return _features(store.FAMILIES[case.family]).model_copy(update=changes)


@cache
def _features(family: Family) -> JobFeatures:
    case = next(family.cases("tuning"))
    return features_of(family.pair(case), family.spec(case), None)


@cache
def span(name: str) -> tuple[float, float]:
    """The return of random actions, and the best mean return of any setting and λ."""
    curves = store.read(store.RESULTS / "curves", name)
    means = [np.mean([curves[case] for case in cases], axis=0) for cases in _grouped(curves)]
    family = store.FAMILIES[name]
    return family.floor(), family.ceiling or float(np.max(means))


def load(suite: str, predictions: Path = store.RESULTS / "predictions") -> list[Setting]:
    settings = []
    for name, family in store.FAMILIES.items():
        curves, found = store.read(store.RESULTS / "curves", name), store.read(predictions, name)
        for cases in _grouped(case for case in found if case.suite == suite):
            low, high = span(name)
            scaled = (np.array([curves[case] for case in cases]) - low) / (high - low)
            settings.append(Setting(family, cases, scaled, [found[case] for case in cases]))
    return settings


def _grouped(cases: Any) -> list[list[Case]]:
    return [list(group) for _, group in groupby(sorted(cases), key=lambda case: case[:-1])]
