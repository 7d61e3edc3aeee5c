"""How far actuators move, and what the logged reward charges for it that the model misses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptlam.assessment.simulation import Simulation
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import Episodes
from adaptlam.dynamics.excitation import smooth_features
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.runs.assessment import Travel

# In standard errors: how large a price must be to count, and how much is then added to it.
CLEAR, ADDED = 3.0, 2.0


@dataclass(frozen=True, eq=False)
class Wear:
    """A move is the square of a continuous action's change, or 1 for a change of choice."""

    rest: np.ndarray | None
    """`[A]`: the mean logged action, from which a first move is made. None if discrete."""
    prices: np.ndarray
    """`[A]`: the most that the logs may charge for a move, or 0 if they clearly charge none."""
    logged: np.ndarray
    """`[N, A]`: the move in each of the target's rows."""

    @classmethod
    def fit(cls, target: Transitions, misses: np.ndarray) -> "Wear":
        """`misses` `[N]` are the model's in the reward, on rows held out."""
        rest = None if target.action_kind == "discrete" else target.actions.mean(axis=0)
        follows = ~target.starts_episode
        first = _moves(target.actions[None], rest)[0]
        logged = np.where(follows[:, None], _moves(target.actions, rest), first)
        count, rows = logged.shape[1], np.flatnonzero(follows & target.next_known)
        if not len(rows):
            return cls(rest, np.zeros(count), logged)
        step = (
            target.observations,
            target.actions.reshape(len(target), -1),
            target.next_observations,
        )
        x = np.hstack([logged[rows], *(smooth_features(part[rows], part[rows]) for part in step)])
        per_unit, y = inverse(spread(x)), misses[rows] - misses[rows].mean()
        x = (x - x.mean(axis=0)) * per_unit
        solver = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T)
        prices = -solver[:count] @ y
        errors = np.linalg.norm(solver[:count], axis=1) * (y - x @ (solver @ y)).std()
        most = (prices + ADDED * errors) * per_unit[:count]
        return cls(rest, np.where(prices > CLEAR * errors, most, 0), logged)

    def rewards(self, simulation: Simulation, played: Episodes) -> list[np.ndarray]:
        """For each action `[H, E]`: the policy's, once it pays for moves beyond the logs'."""
        paths = simulation.paths
        moves = _moves(paths.actions, self.rest) * paths.alive[..., None]
        return [
            simulation.totals(simulation.rewards - price * moves[..., j]).by_member.mean(axis=1)
            + price * played.by_step(self.logged[:, j])
            for j, price in enumerate(self.prices)
        ]


def travel(
    simulation: Simulation, target: Transitions, names: Sequence[str], horizon: int
) -> tuple[Travel, ...]:
    """Of each action in `horizon` steps, at the policy's pace and at the logs'."""
    rest = None if target.action_kind == "discrete" else target.actions[0]
    actions, alive = (
        x[:, simulation.plain] for x in (simulation.paths.actions, simulation.paths.alive)
    )
    if len(alive) < 2:
        return ()
    policy = np.average(np.sqrt(_moves(actions, rest))[1:], axis=(0, 1), weights=alive[1:] + 1e-30)
    logged = logged_moves(target).sum(axis=0) / max(len(target) - target.episodes, 1)
    each = zip(names, horizon * policy, horizon * logged, strict=True)
    return tuple(Travel(column=name, policy=ours, logged=theirs) for name, ours, theirs in each)


def logged_moves(logs: Transitions) -> np.ndarray:
    """`[N, A]`: how far each actuator went to its row's position, or 1 for a change of choice."""
    rest = None if logs.action_kind == "discrete" else logs.actions[0]
    return np.sqrt(_moves(logs.actions, rest)) * ~logs.starts_episode[:, None]


def _moves(actions: np.ndarray, rest: np.ndarray | None) -> np.ndarray:
    """`[T, ..., A]`, along the first axis of `actions`."""
    if rest is None:
        return 1.0 * (np.diff(actions, axis=0, prepend=actions[:1]) != 0)[..., None]
    return np.square(np.diff(actions, axis=0, prepend=np.broadcast_to(rest, actions[:1].shape)))
