"""The Python interface. `options` are the settings of `Spec`, as in docs/settings.md.

`env` may also be a function that makes a Gymnasium or legacy gym environment.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from adaptlam.data.io import Dataset
from adaptlam.jobs import jobs
from adaptlam.jobs.inputs import prepare
from adaptlam.progress import Progress, TerminalProgress
from adaptlam.runs.results import Prediction, Result
from adaptlam.runs.rundir import RunDir
from adaptlam.training.policies.policy import Policy


def predict(
    target: Dataset, source: Dataset, *, progress: bool = False, **options: Any
) -> Prediction:
    """Predict λ* from the data alone. It needs no environment and no Ray, and writes nothing."""
    return jobs.predict(prepare(target, source, options), _display(progress))


def train(
    target: Dataset,
    source: Dataset,
    *,
    out: str | Path,
    scorer: Callable[[Policy], float] | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Train in this process with `lam`: a value, several, "auto" or "adaptive".

    `seeds` is 1 unless given. With `env` or `scorer`, the policies are scored and compared too.
    """
    inputs = prepare(target, source, {"seeds": 1} | options, scorer)
    return jobs.train(inputs, out, _display(progress))


def tune(
    target: Dataset,
    source: Dataset,
    *,
    out: str | Path,
    scorer: Callable[[Policy], float] | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Predict λ*, search for it on Ray Tune, compare the two, and keep the best policy.

    Policies are scored in `env`, or by `scorer` (higher is better), or with neither, offline.
    """
    return jobs.tune(prepare(target, source, options, scorer), out, _display(progress))


def load_result(directory: str | Path) -> Result:
    """What a finished run found."""
    return RunDir(directory).result()


def _display(wanted: bool) -> Progress:
    return TerminalProgress() if wanted else Progress()
