"""Many-step predictions of logged episodes, by models that were fitted without them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import inverse, spread
from adaptlam.runs.assessment import Replay
from adaptlam.scoring.assessment.ensemble import Ensemble, Trajectories

# Longer replays of an unstable plant diverge however good the model is.
CHECKED_STEPS, FAR_WORSE = 5, 1.5
SHOWN_STEPS, SHOWN_COLUMNS, MOST_STARTS = 40, 5, 100


@dataclass(frozen=True)
class Replays:
    ensemble: Ensemble
    target: Transitions

    @cached_property
    def error(self) -> float:
        """The model's miss `CHECKED_STEPS` ahead, over that of the better of two naive guesses.

        Those are that nothing changes, and that everything returns to its mean. Some columns
        are disturbances that no model could predict, so this is the best column's, unless the
        median one is far worse than naive.
        """
        ahead, target = self._ahead(), self.target
        if not ahead.any():
            return np.inf
        steps = int(min(CHECKED_STEPS, np.quantile(ahead[ahead > 0], 0.75)))
        starts = np.flatnonzero(ahead >= steps)
        starts = starts[:: -(-len(starts) // MOST_STARTS)]
        real, before = target.next_observations[starts + steps - 1], target.observations[starts]
        guess = self._replay(starts, steps)[-1, :, 1:]
        naive = np.minimum(np.sqrt(np.square(real - before).mean(axis=0)), spread(target.visited))
        ratios = np.sqrt(np.square(real - guess).mean(axis=0)) * inverse(naive)
        ratios = ratios[naive > 0]
        return float(max(ratios.min(), np.median(ratios) / FAR_WORSE)) if len(ratios) else 0.0

    def shown(
        self, first: int, paths: Trajectories, episode: int, names: list[str]
    ) -> tuple[Replay, ...]:
        """The stretch from row `first`, beside that `episode` of the policy's `paths`."""
        steps = min(SHOWN_STEPS, self._ahead()[first], len(paths.rewards))
        if not steps:
            return ()
        rows, member = slice(first, first + steps), self.ensemble.fold[first]
        logged = np.column_stack([self.target.rewards[rows], self.target.next_observations[rows]])
        predicted = self._replay(np.array([first]), steps)[:, 0]
        ours = np.column_stack(
            [
                paths.rewards[:steps, member, episode],
                paths.observations[1:, member, episode][:steps],
            ]
        )
        parted = np.abs(ours - logged).mean(axis=0)[1:] * inverse(spread(self.target.frames))
        columns = [0, *np.sort(1 + np.argsort(-parted)[:SHOWN_COLUMNS])]
        return tuple(
            Replay(
                column=["reward", *names][j],
                logged=_short(logged[:, j]),
                predicted=_short(predicted[:, j]),
                policy=_short(ours[:, j]),
            )
            for j in columns
        )

    def _ahead(self) -> np.ndarray:
        """`[N]`: how many known moves from each row on are in its episode and its fold."""
        breaks = (np.diff(self.target.episode_ids) != 0) | (np.diff(self.ensemble.fold) != 0)
        stops, rows = np.append(np.flatnonzero(breaks), len(breaks)) + 1, np.arange(len(breaks) + 1)
        stop = stops[np.searchsorted(stops, rows, side="right")]
        return stop - rows - ~self.target.next_known[stop - 1]

    def _replay(self, starts: np.ndarray, steps: int) -> np.ndarray:
        """`[steps, starts, 1 + D]`: rewards and next observations under the logged actions."""
        found = np.empty((steps, len(starts), 1 + self.target.observation_shape[0]))
        for k in np.unique(self.ensemble.fold[starts]):
            member, ours = self.ensemble.members[k], self.ensemble.fold[starts] == k
            seen = self.target.observations[starts[ours]]
            for step in range(steps):
                rewards, after, _ = member.predict(seen, self.target.actions[starts[ours] + step])
                seen = after.clip(*member.columns.bounds)
                found[step, ours] = np.column_stack([rewards, seen])
        return found


def _short(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)
