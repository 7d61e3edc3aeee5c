"""Random finite MDPs, with exact solutions."""

from dataclasses import dataclass

import numpy as np

import adaptlam

GAMMA = 0.9


@dataclass
class MDP:
    moves: np.ndarray
    """[S, A, S]."""
    rewards: np.ndarray

    @classmethod
    def random(cls, rng, states, actions):
        moves = rng.dirichlet(np.full(states, 0.3), (states, actions))
        return cls(moves, rng.uniform(size=(states, actions)))

    def shifted(self, rng, gap):
        other = MDP.random(rng, *self.rewards.shape)
        return MDP((1 - gap) * self.moves + gap * other.moves, self.rewards)

    def backup(self, q):
        return self.rewards + GAMMA * self.moves @ q.max(axis=1)

    def optimal_q(self):
        """By policy iteration, which shares nothing with the learner's value iteration."""
        states = np.arange(len(self.rewards))
        policy = np.zeros_like(states)
        while True:
            system = np.eye(len(states)) - GAMMA * self.moves[states, policy]
            values = np.linalg.solve(system, self.rewards[states, policy])
            q = self.rewards + GAMMA * self.moves @ values
            if np.allclose(q.max(axis=1), values, rtol=0, atol=1e-12):
                return q
            policy = q.argmax(axis=1)

    def dataset(self, rng, rows):
        states, actions = (rng.integers(size, size=rows) for size in self.rewards.shape)
        following = (
            self.moves[states, actions].cumsum(axis=1)[:, :-1] < rng.random((rows, 1))
        ).sum(axis=1)
        return adaptlam.load(
            {
                "observations": states,
                "actions": actions,
                "rewards": self.rewards[states, actions],
                "next_observations": following,
                "terminals": np.zeros(rows),
                "timeouts": np.ones(rows),
            }
        )
