"""Known episodes, and the transitions that a reader must find in a log of them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Step:
    episode: int
    t: int
    obs: list
    action: object
    reward: float
    next_obs: list
    terminated: bool
    truncated: bool

    @property
    def done(self):
        return self.terminated or self.truncated


def play(seed, discrete=False, count=6, lengths=(3, 9), terminal=0.5, time_limit=False):
    """Episodes of a slow drift from scattered starts. Every value is exact in float32."""
    rng, episodes = np.random.default_rng(seed), []
    for number, start in enumerate(rng.permutation(count)):
        ended = bool(rng.random() < terminal)
        length = lengths[1] if time_limit and not ended else int(rng.integers(*lengths))
        seen = 8 * start + rng.integers(1, 32, (length + 1, 3)).cumsum(axis=0) / 256
        actions = (
            rng.integers(3, size=length) if discrete else rng.integers(1, 99, (length, 2)) / 128
        )
        rewards, last = rng.integers(1, 12, length) / 4, np.arange(length) == length - 1
        parts = seen[:-1], actions, rewards, seen[1:], last & ended, last & (not ended)
        rows = zip(*(part.tolist() for part in parts), strict=True)
        episodes.append([Step(number, t, *row) for t, row in enumerate(rows)])
    return episodes


def chain(episodes):
    return [step for episode in episodes for step in episode]


def expected(episodes, final_known):
    """Each episode's transitions. Nothing depends on what follows a terminal step."""
    found = []
    for episode in episodes:
        steps = episode if final_known or episode[-1].terminated else episode[:-1]
        found.append(
            [(s.obs, s.action, s.reward, None if s.terminated else s.next_obs) for s in steps]
        )
    return sorted(filter(None, found))


def contents(data):
    """As `expected` gives them."""
    ended = zip(data.terminated, data.next_observations.tolist(), strict=True)
    following = [None if terminal else seen for terminal, seen in ended]
    parts = data.observations.tolist(), data.actions.tolist(), data.rewards.tolist(), following
    found = [[] for _ in range(data.episodes)]
    for episode, *step in zip(data.episode_ids, *parts, strict=True):
        found[episode].append(tuple(step))
    return sorted(found)
