"""What the stages of a running job share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from adaptlam.dynamics.store import Models
from adaptlam.jobs.features import with_features
from adaptlam.jobs.inputs import Inputs
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.rundir import RunDir
from adaptlam.scoring.assessment.assessor import Assessor
from adaptlam.settings.spec import Spec
from tuners.nodes import Resources

if TYPE_CHECKING:
    from tuners.shared_arrays import SharedArrays


@dataclass(frozen=True)
class Context:
    inputs: Inputs
    scoring: ScoringPlan
    run: RunDir
    progress: Progress
    resources: Resources | None = None
    """With these, training runs on the connected Ray; without, in this process."""
    as_given: set[int] = field(default_factory=set)
    """The places of the sources that the prediction has decided not to correct."""
    failures: list[str] = field(default_factory=list)
    """What has gone wrong in assessing, which a repeat of the job tries again."""

    @classmethod
    def begin(
        cls,
        scoring: ScoringPlan,
        run: RunDir,
        progress: Progress,
        resources: Resources | None = None,
    ) -> "Context":
        """For the plan's inputs, in a run directory that the job has claimed."""
        models = scoring.inputs.models(run.folder.child(rundir.DYNAMICS))
        inputs = with_features(
            scoring.inputs, models, progress, scoring.rows_outside(*scoring.scorings)
        )
        return cls(inputs, replace(scoring, inputs=inputs), run, progress, resources)

    @property
    def spec(self) -> Spec:
        return self.inputs.spec

    @cached_property
    def models(self) -> Models:
        return self.inputs.models(self.run.folder.child(rundir.DYNAMICS))

    @cached_property
    def assessor(self) -> Assessor:
        return self.inputs.assessor(self.models)

    @cached_property
    def shared_arrays(self) -> "SharedArrays":
        from tuners.shared_arrays import SharedArrays

        return SharedArrays()
