"""What the stages of a running job share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from adaptlam.assessment.assessor import Assessor
from adaptlam.dynamics.store import Models
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.predict import stored_decision, stored_prediction, with_features
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.prediction.decision import Decision
from adaptlam.prediction.history.past_jobs import Past
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.results import Prediction
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.spec import Spec
from tuners.nodes import Resources

if TYPE_CHECKING:
    from tuners.shared_arrays import SharedArrays


@dataclass(frozen=True)
class JobContext:
    scoring: ScoringPlan
    run: RunDir
    progress: Progress
    models: Models
    predicted: Prediction | None
    decision: Decision
    resources: Resources | None = None
    """With these, training runs on the connected Ray; without, in this process."""
    past: Past | None = None
    """The jobs that calibrate its predictions."""

    @property
    def inputs(self) -> Inputs:
        return self.scoring.inputs

    @property
    def spec(self) -> Spec:
        return self.inputs.spec

    @cached_property
    def assessor(self) -> Assessor:
        return self.inputs.assessor(self.models)

    @cached_property
    def shared_arrays(self) -> "SharedArrays":
        from tuners.shared_arrays import SharedArrays

        return SharedArrays()


def predict_and_decide(
    scoring: ScoringPlan,
    past: Past | None,
    run: RunDir,
    progress: Progress,
    resources: Resources | None = None,
) -> JobContext:
    """The first stages of a job that has claimed `run`. With no `past`, λ is not predicted."""
    models = scoring.inputs.models(run.folder.child(rundir.DYNAMICS))
    unscored = scoring.rows_outside(*scoring.scorings)
    scoring = replace(scoring, inputs=with_features(scoring.inputs, models, progress, unscored))
    if past is None:
        predicted, decision = None, stored_decision(scoring.inputs, models, run, progress)
    else:
        predicted = stored_prediction(scoring.for_prediction(), past, models, run, progress)
        decision = Decision.of(predicted)
    return JobContext(scoring, run, progress, models, predicted, decision, resources, past)


def for_learner(job: JobContext, algo: str) -> JobContext:
    """The same job with another of its learners, which has a prediction of its own."""
    if algo == job.spec.algo:
        return job
    inputs = job.inputs.with_learner(algo)
    models, record = (
        replace(job.models, half=inputs.half),
        rundir.for_learner(rundir.PREDICTION, algo),
    )
    assert job.past
    predicted = stored_prediction(inputs, job.past, models, job.run, job.progress, record)
    scoring = replace(job.scoring, inputs=inputs)
    return JobContext(scoring, job.run, job.progress, models, predicted, Decision.of(predicted))
