"""The stages of `train`, for benchmarks that try many candidates on one pair of datasets.

A pack's member equals its solo run, so the recommended candidate here is what `train` would save.
"""

from dataclasses import replace

from adaptlam.dynamics.store import Models
from adaptlam.jobs.predict import predict_with
from adaptlam.methods.sources import prepare_sources
from adaptlam.prediction.decision import Decision
from adaptlam.prediction.history.past_jobs import Past
from adaptlam.progress import Progress
from adaptlam.training.pack import Member, Pack

_SOURCE_MODELS = {}


def predicted(inputs, models):
    """With the shipped prior, and no history."""
    return predict_with(inputs, Past("none", []), models, Progress())


def trained(inputs, models, prediction, candidates):
    """A pack with a member for each candidate."""
    spec, methods = inputs.spec, [candidate.method for candidate in candidates]
    as_given = Decision.of(prediction).as_given(spec)
    data = prepare_sources(inputs.pair, inputs.sources, methods, models, as_given)
    members = [Member(c.lam, spec.seed, source=data.source_for(c)) for c in candidates]
    pack = Pack(data.pair, members, spec)
    pack.train(spec.steps)
    return pack


class SharedModels(Models):
    """A source's model never sees the target, so the draws of the target share it."""

    def of_source(self, source):
        found = _SOURCE_MODELS
        if (mark := (source.fingerprint(), self.effort)) not in found:
            found[mark] = super().of_source(source)
        return replace(found[mark], seed=self.seed)
