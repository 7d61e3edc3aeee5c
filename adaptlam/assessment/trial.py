"""What controllers really earned on the plant, and how long a trial must be to tell.

Each controller's rows are cut into blocks of about an episode. A regression on the baseline's
blocks says what it would have earned under the disturbances that another controller met.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import ndtri, stdtrit

from adaptlam.assessment.estimates import LEVEL, EstimatedTotal
from adaptlam.data.pair import Layout, observation_titles
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.sizes import inverse, lasting_variance, spread
from adaptlam.networks import past
from adaptlam.training.policies.policy import Policy, actors_of

# Fewer blocks than this give no usable spread, so a short trial is cut into shorter ones.
MIN_BLOCKS, MIN_ROWS = 4, 20
BLOCKS_PER_FEATURE = 4
POWER = 0.8
# A trial of more than this many times the logs is not worth advising.
LONGEST_TRIAL = 4
# A policy made a controller's rows if it predicts this share of their moves to within this error.
# The others may be those of a fallback or a rate limit. A retrained policy errs by 5% or more.
OWN_MOVES, MOVE_ERROR, OWN_CHOICES = 0.25, 0.01, 0.95


@dataclass(frozen=True, eq=False)
class Contest:
    """The logs' rows by one controller, against those by the baseline."""

    logs: Transitions
    layout: Layout
    horizon: int
    ours: np.ndarray
    theirs: np.ndarray
    """Both are masks `[N]`, which may be the same."""

    @property
    def is_measurable(self) -> bool:
        enough = min(self.ours.sum(), self.theirs.sum()) >= MIN_ROWS
        return enough and min(map(len, self._blocks)) >= MIN_BLOCKS

    def earned(self, values: np.ndarray) -> EstimatedTotal:
        """Its mean total of `values` `[N]` in an episode."""
        totals = self._totals(values)[0]
        variance = _variance_of_mean(totals - totals.mean())
        return EstimatedTotal(float(totals.mean()), _half_width([(variance, len(totals) - 1)]))

    def gain(self, values: np.ndarray) -> EstimatedTotal:
        """Over what the baseline would have totalled, had it met the same disturbances."""
        (ours, theirs), (met, known) = self._totals(values), self._design
        solver = np.linalg.pinv(known)
        left, weights = ours - met @ solver @ theirs, met.mean(axis=0) @ solver
        misses = _held_out_misses(known, theirs)
        lasting = lasting_variance(misses) / max(np.square(misses).mean(), 1e-30)
        parts = [
            (_variance_of_mean(left - left.mean()), len(ours) - 1),
            (lasting * np.square(weights * misses).sum(), len(theirs) - known.shape[1]),
        ]
        return EstimatedTotal(float(left.mean()), _half_width(parts))

    @property
    def adjusted_for(self) -> list[str]:
        titles = observation_titles(self.layout) if self._chosen else []
        return list(dict.fromkeys(titles[self._summaries[0][k]] for k in self._chosen))

    def episodes_needed(self, gain: float, scatter: float, margin: float) -> int | None:
        """Of each controller, in turn, to show a true `gain` by `margin` half-widths.

        `scatter` is the gain's standard deviation from one episode to the next.
        """
        if not self.is_measurable:
            return None
        misses = _held_out_misses(self._design[1], self._totals(self.logs.rewards)[1])
        had = self.theirs.sum() / self.horizon
        noise = lasting_variance(misses) * had / len(misses)
        counts = np.arange(MIN_BLOCKS, max(LONGEST_TRIAL * had, 2 * MIN_BLOCKS))
        error = np.sqrt((noise + scatter**2) / counts + noise / (had + counts))
        enough = (margin * stdtrit(counts - 1, (1 + LEVEL) / 2) + ndtri(POWER)) * error <= gain
        return int(counts[enough.argmax()]) if enough.any() else None

    @cached_property
    def _blocks(self) -> list[list[np.ndarray]]:
        """The rows of each of its blocks, and of each of the baseline's."""
        both = [np.flatnonzero(mask) for mask in (self.ours, self.theirs)]
        if self.logs.tripped.any():
            # Ending early is a part of the result, so a block is an episode, however short.
            episodes = self.logs.episode_ids
            cuts = (np.flatnonzero(np.diff(episodes[rows])) + 1 for rows in both)
            whole = (np.split(rows, at) for rows, at in zip(both, cuts, strict=True))
            return [[rows[: self.horizon] for rows in each] for each in whole]
        length = max(min(self.horizon, min(map(len, both)) / MIN_BLOCKS), 1)
        return [np.array_split(rows, max(round(len(rows) / length), 1)) for rows in both]

    def _totals(self, values: np.ndarray) -> list[np.ndarray]:
        def total(rows: np.ndarray) -> float:
            return values[rows].mean(dtype=np.float64) * (len(rows) if trips else self.horizon)

        trips = self.logs.tripped.any()
        return [np.array(list(map(total, blocks))) for blocks in self._blocks]

    @cached_property
    def _summaries(self) -> tuple[list[int], list[np.ndarray]]:
        """The column of each of F summaries of the disturbances, and both sides' `[B, F]`."""
        columns, parts = list[int](), [np.zeros((len(self.logs), 0))]
        cycles = {cycle.column: cycle.period for cycle in self.layout.cyclic}
        for j in self.layout.disturbances:
            now, then = self.logs.observations[:, j], self.logs.next_observations[:, j]
            if j in cycles:
                own = [wave(2 * np.pi * now / cycles[j]) for wave in (np.cos, np.sin)]
            else:
                own = [now, np.square(now - now.mean()), np.abs(then - now)]
            columns += [j] * len(own)
            parts += own
        by_row = np.column_stack(parts)
        by_row = (by_row - by_row.mean(axis=0)) * inverse(spread(by_row))
        return columns, [np.array([by_row[r].mean(axis=0) for r in b]) for b in self._blocks]

    @cached_property
    def _chosen(self) -> list[int]:
        """Summaries are added while they help to predict the baseline's held-out rewards."""
        known, earned = self._summaries[1][1], self._totals(self.logs.rewards)[1]

        def error(chosen: list[int]) -> float:
            return np.square(_held_out_misses(_with_constant(known, chosen), earned)).mean()

        chosen: list[int] = []
        # One that hardly varies from block to block, as a daily schedule does, would fit rounding.
        varied = set(np.flatnonzero(known.std(axis=0) > 0.05).tolist())
        while varied and len(chosen) < len(earned) // BLOCKS_PER_FEATURE:
            best = min(varied, key=lambda k: error([*chosen, k]))
            if error([*chosen, best]) >= error(chosen) * (1 - 2 / len(earned)):
                break
            chosen.append(best)
            varied.remove(best)
        return chosen

    @cached_property
    def _design(self) -> list[np.ndarray]:
        return [_with_constant(side, self._chosen) for side in self._summaries[1]]


def _with_constant(summaries: np.ndarray, chosen: list[int]) -> np.ndarray:
    return np.column_stack([np.ones(len(summaries)), summaries[:, chosen]])


def _held_out_misses(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of a least-squares fit, at each row when that row is left out."""
    solver = np.linalg.pinv(x)
    return (y - x @ (solver @ y)) / np.maximum(1 - (x * solver.T).sum(axis=1), 1e-6)


def _variance_of_mean(deviations: np.ndarray) -> float:
    return float(lasting_variance(deviations) / max(len(deviations) - 1, 1))


def _half_width(parts: list[tuple[float, int]]) -> float:
    """From independent variances and their degrees of freedom, by Welch's rule."""
    variances, freedoms = np.array(parts).T
    freedom = 1 / (np.square(variances / variances.sum()) / freedoms.clip(1)).sum()
    return float(stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variances.sum()))


def made_by(policy: Policy, logs: Transitions, rows: np.ndarray) -> bool:
    """Whether the policy would have taken the logged actions of these rows, after their past.

    Near a steady state all controllers hold the same position, so it is the moves that tell.
    """
    actors, rows = actors_of(policy), rows[~logs.starts_episode[rows]][-2000:]
    layout, seen = actors.scaler.layout, torch.tensor(logs.frames[logs.frame_index[rows]])
    if not len(rows):
        return False
    if layout.memory:
        seen = torch.cat([seen, past.of_rows(layout, logs, rows)], dim=1)
    with torch.no_grad():
        wanted, taken = actors(seen[None])[0].numpy(), logs.actions[rows]
    if layout.discrete:
        return bool(np.mean(wanted == taken) >= OWN_CHOICES)
    per_unit = inverse(spread(logs.actions))
    missed, moves = (np.abs(x - taken) @ per_unit for x in (wanted, logs.actions[rows - 1]))
    return bool(np.sum(missed < MOVE_ERROR * moves) > OWN_MOVES * np.count_nonzero(moves))
