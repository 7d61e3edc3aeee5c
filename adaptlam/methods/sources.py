"""The sources as each candidate trains on them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from adaptlam.data.mixing import mixture
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.dynamics.store import Models
from adaptlam.methods import method_named
from adaptlam.settings.candidate import Candidate


@dataclass(frozen=True)
class TrainingData:
    pair: Pair
    """The target's training rows, and the source as given."""
    prepared: Mapping[str, Sequence[Transitions]] = field(default_factory=dict)
    """What each method has made of each source. With no entry, a method leaves it as given."""
    rehearsals: tuple[Rehearsal, ...] = ()
    """For the model learner, one for each source."""

    def rehearsals_for(self, candidate: Candidate) -> dict[Rehearsal, float]:
        both = zip(self.rehearsals, candidate.shares or [1.0], strict=True)
        return {rehearsal: share for rehearsal, share in both if share}

    def source_for(self, candidate: Candidate) -> Transitions:
        return mixture(self.prepared.get(candidate.method, [self.pair.source]), candidate.shares)


def prepare_sources(
    pair: Pair,
    sources: Sequence[Transitions],
    methods: Iterable[str],
    models: Models,
    as_given: Collection[int] = (),
) -> TrainingData:
    """Apply each method, which sees no row of the target but those in `pair`, to each source.

    `as_given` has the places of the sources that no method may change.
    """
    prepared = {}
    for name in dict.fromkeys(methods):
        method = method_named(name)(models)
        prepared[name] = [
            source if k in as_given else method.prepare(pair.target, source)
            for k, source in enumerate(sources)
        ]
    # Joined, several sources would travel to the workers twice. Only their layout is needed.
    return TrainingData(pair.replacing(source=sources[0]), prepared)
