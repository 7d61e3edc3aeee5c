"""The sources as each candidate trains on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.store import Models
from adaptlam.methods import method_named
from adaptlam.settings.candidate import PLAIN, Candidate


@dataclass(frozen=True)
class TrainingData:
    pair: Pair
    """The target's training rows, and the source as given."""
    prepared: Mapping[str, Transitions] = field(default_factory=dict)
    """What each method has made of the source."""

    def source_for(self, candidate: Candidate) -> Transitions:
        return self.pair.source if candidate.method == PLAIN else self.prepared[candidate.method]


def prepare_sources(pair: Pair, methods: Iterable[str], models: Models) -> TrainingData:
    """Apply each method, which sees no row of the target but those in `pair`."""
    names = dict.fromkeys(methods)
    return TrainingData(
        pair, {name: method_named(name)(models).prepare(pair.target, pair.source) for name in names}
    )
