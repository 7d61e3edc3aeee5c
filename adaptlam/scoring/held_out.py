"""What fitted Q learns from: held-out target rows, and the source moved toward them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.linear import Dynamics

MOST_SOURCE_ROWS = 20_000


@dataclass(frozen=True)
class EvaluationData:
    """Each seed has its own resample of the held-out episodes, so seeds differ as samples would."""

    pair: Pair
    target_rows: dict[int, np.ndarray]
    source_rows: dict[int, np.ndarray]


def evaluation_data(
    pair: Pair, held: np.ndarray, groups: np.ndarray, seeds: Sequence[int]
) -> EvaluationData:
    """From the target's rows `held`, which belong to `groups`, and from no other row of it."""
    source = splits.at_most(pair.source, MOST_SOURCE_ROWS, 0)
    small, rows = pair.replacing(pair.target.take(held), source), np.arange(len(source))
    resamples = {s: splits.resample(groups, np.random.default_rng([s, 0xF9E])) for s in seeds}
    if pair.layout.observation_kind != "vector":
        return EvaluationData(small, resamples, dict.fromkeys(seeds, rows))
    model = Dynamics(small)
    shifts = [model.source_features @ model.correction(drawn) for drawn in resamples.values()]
    pools = {seed: rows + k * len(source) for k, seed in enumerate(seeds)}
    return EvaluationData(small.replacing(source=_shifted(source, shifts)), resamples, pools)


def _shifted(source: Transitions, shifts: list[np.ndarray]) -> Transitions:
    """A copy of the source for each shift of its effects, one after another."""
    copies, shift = len(shifts), np.concatenate(shifts).astype(np.float32)
    following = np.tile(source.next_observations, (copies, 1)) + shift[:, 1:]
    terminated = np.tile(source.terminated, copies)
    return replace(
        source,
        frames=np.concatenate([source.frames, following]),
        frame_index=np.tile(source.frame_index, copies),
        next_frame_index=len(source.frames) + np.arange(len(following)),
        actions=np.concatenate([source.actions] * copies),
        rewards=np.tile(source.rewards, copies) + shift[:, 0],
        placeholders=np.tile(~source.next_known, copies),
        terminated=terminated,
        truncated=~terminated,
    )
