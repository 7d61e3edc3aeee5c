"""The stage that learns a job's image encoder, which every later one shares."""

from dataclasses import dataclass, replace

import numpy as np

from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Pair
from adaptlam.dynamics.store import Models
from adaptlam.dynamics.storing import Storable
from adaptlam.jobs.inputs import Inputs, on_driver
from adaptlam.progress import Progress
from adaptlam.training import features


@dataclass(frozen=True)
class Encoder(Storable):
    weights: np.ndarray


def with_features(
    inputs: Inputs, models: Models, progress: Progress, rows: np.ndarray | None = None
) -> Inputs:
    """With every frame encoded, if the job's encoder is the learned one.

    Given `rows` of the target, it learns from no others.
    """
    pair, spec = inputs.pair, on_driver(inputs.spec)
    if not features.lacks_features(pair, spec):
        return inputs
    seen = pair if rows is None else pair.replacing(target=pair.target.take(rows))
    with progress.stage("Learning the image encoder", 2) as advance:
        weights = models.once(
            "encoder", Encoder, lambda: Encoder(features.fit(seen, spec)), pair.target, pair.source
        ).weights
        advance(1)
        target, *sources = (
            features.encoded(data, weights, spec.device) for data in (pair.target, *inputs.sources)
        )
        advance(1)
    several = tuple(sources) if inputs.several else ()
    return replace(
        inputs, pair=Pair(target, concatenate(sources), encoder=weights), several=several
    )
