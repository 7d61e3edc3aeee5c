"""The Python interface. `options` are the settings of `Spec`, as in docs/settings.md."""

from pathlib import Path
from typing import Any

from adaptlam.data.io import Dataset
from adaptlam.pipeline import jobs
from adaptlam.pipeline.inputs import prepare
from adaptlam.progress import Progress, TerminalProgress
from adaptlam.results import Prediction, Result


def predict(
    target: Dataset, source: Dataset, *, progress: bool = False, **options: Any
) -> Prediction:
    """Predict λ* from the data alone. It needs no environment and no Ray, and writes nothing."""
    return jobs.predict(prepare(target, source, options), _display(progress))


def train(
    target: Dataset, source: Dataset, *, out: str | Path, progress: bool = False, **options: Any
) -> Result:
    """Train in this process with `lam`: a value, several, or "auto" for the predicted one.

    `seeds` is 1 unless given. With `env`, the policies are scored and compared too.
    """
    return jobs.train(prepare(target, source, {"seeds": 1} | options), out, _display(progress))


def tune(
    target: Dataset, source: Dataset, *, out: str | Path, progress: bool = False, **options: Any
) -> Result:
    """Predict λ*, search for it on Ray Tune, compare the two in `env`, and keep the best policy."""
    return jobs.tune(prepare(target, source, options), out, _display(progress))


def _display(wanted: bool) -> Progress:
    return TerminalProgress() if wanted else Progress()
