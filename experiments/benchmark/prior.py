"""Write the meta-learner's prior, which ships in the package, from the stored results."""

from collections.abc import Iterable

from adaptlam import files
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import Entry
from experiments.benchmark import settings
from experiments.benchmark.settings import Setting

DRAWS = 2


def prior_of(known: Iterable[Setting]) -> list[Entry]:
    """Single draws' estimates, noise and all, beside their settings' mean curves."""
    return [setting.entry(draw, averaged=True) for setting in known for draw in range(DRAWS)]


if __name__ == "__main__":
    prior = prior_of(settings.load("tuning") + settings.load("reporting"))
    files.write(calibration.PRIOR, entries.to_text(prior))
    print(f"{len(prior)} entries, {entries.digest(prior)}")
