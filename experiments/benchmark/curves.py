"""Train every λ on every case, and store the returns."""

from experiments.benchmark import store
from experiments.benchmark.family import Case, Family


def curve(family: Family, case: Case) -> list[float]:
    return [float(f"{value:.4g}") for value in family.curve(case)]


if __name__ == "__main__":
    store.fill("curves", curve, __doc__)
