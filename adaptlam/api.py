"""The Python interface. `options` are the settings of `Spec`, as in docs/settings.md.

`env` may also be a function that makes a Gymnasium or legacy gym environment.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from adaptlam.data.io import Dataset
from adaptlam.jobs.assess import assess as assess_job
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.predict import predict as predict_job
from adaptlam.jobs.train import train as train_job
from adaptlam.jobs.tune import tune as tune_job
from adaptlam.networks.torch_state import usual_modes
from adaptlam.progress import Progress, TerminalProgress
from adaptlam.report.notebook import Prediction, Result
from adaptlam.runs.assessment import Assessment
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.specfile import read_options
from adaptlam.training.footprint import running_out_reported
from adaptlam.training.policies.policy import Policy


@usual_modes()
@running_out_reported()
def predict(
    target: Dataset, source: Dataset, *, progress: bool = False, **options: Any
) -> Prediction:
    """Predict λ* from the data alone. It needs no environment and no Ray, and writes nothing.

    Args:
        target: The small dataset from the real system, as anything that `load` takes.
        source: The large dataset from elsewhere, with the same columns, or a list of several.
        progress: Show progress on stderr.
        **options: Settings by name.
    """
    return Prediction.of(predict_job(prepare(target, source, options), _display(progress)))


@usual_modes()
@running_out_reported()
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

    Args:
        target, source, progress, **options: As for `predict`.
        out: A new run directory or `s3://BUCKET/PREFIX`, or this same run's, to resume it.
        scorer: From a policy to one number, higher being better.
    """
    inputs = prepare(target, source, {"seeds": 1} | options, scorer, out=out)
    return Result.of(train_job(inputs, out, _display(progress)))


@usual_modes()
@running_out_reported()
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
    The arguments are those of `train`.
    """
    inputs = prepare(target, source, options, scorer, out=out)
    return Result.of(tune_job(inputs, out, _display(progress)))


@usual_modes()
@running_out_reported()
def assess(
    policy: Callable[[Any], Any] | str | Path,
    target: Dataset | None = None,
    source: Dataset | None = None,
    *,
    tried: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Assessment:
    """Say whether a policy beats the controller that made the logs, with no environment.

    Args:
        policy: A run directory, a `Policy`, or a function from observations `[N, D]`, in the
            target's columns, to actions `[N]` or `[N, A]`. It is called once for each step, and
            row i is the same episode on every call, so a controller can keep state.
        target, source, progress, **options: As for `predict`. A run supplies its own by default.
        tried: What the logs' `controller` column calls this policy, if its actions do not show it.
    """
    given = options | {"target": target, "source": source, "tried": tried}
    return assess_job(policy, given, _display(progress))


def load_settings(path: str | Path) -> dict[str, Any]:
    """The settings in a job's YAML file, to pass on as keywords."""
    return read_options(Path(path).expanduser())


def load_result(directory: str | Path) -> Result:
    """What the finished run in `directory` found."""
    return Result.of(RunDir(directory).result())


def _display(wanted: bool) -> Progress:
    return TerminalProgress() if wanted else Progress()
