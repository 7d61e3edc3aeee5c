"""What a family of tasks provides, and the two suites of settings that it is run on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from adaptlam.data.pair import Pair
from adaptlam.settings.spec import Spec


class Suite(NamedTuple):
    gaps: tuple[float, ...]
    """0 is no difference between the domains, and 1 the family's largest."""
    sizes: tuple[int, ...]
    draws: int


TUNING = Suite((0.1, 0.3, 0.8), (150, 500, 2000), 2)
REPORTING = Suite((0, 0.4, 1), (100, 400, 1600), 4)


class Case(NamedTuple):
    """One draw of the target's data at one setting."""

    family: str
    suite: str
    gap: float
    size: int
    draw: int

    @property
    def data_seed(self) -> int:
        """Every case has target data of its own."""
        return ((round(self.gap * 100) + 1) * 10_000 + self.size) * 100 + self.draw


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    name: str
    lambdas: tuple[float, ...]
    ceiling: float | None = None
    """The optimal return, where it is known."""
    tuning: Suite = TUNING
    """Methods are chosen here."""
    reporting: Suite = REPORTING
    """Figures are published from here. It shares no gap and no size with `tuning`."""

    def cases(self, suite: str) -> Iterator[Case]:
        gaps, sizes, draws = getattr(self, suite)
        for draw, gap, size in product(range(draws), gaps, sizes):
            yield Case(self.name, suite, gap, size, draw)

    def spec(self, case: Case) -> Spec:
        raise NotImplementedError

    def pair(self, case: Case) -> Pair:
        raise NotImplementedError

    def curve(self, case: Case) -> list[float]:
        """The return in the target at each of `lambdas`."""
        raise NotImplementedError

    def floor(self) -> float:
        """The return of random actions."""
        raise NotImplementedError
