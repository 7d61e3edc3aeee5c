"""The ways in which people turn episodes into the rows of a log."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import zip_longest

import numpy as np

from tests.data.logs.known import chain


def row(s, *more):
    return {name: getattr(s, name) for name in ("obs", "action", "reward", *more)}


def flagged(s, *more):
    return row(s, "terminated", "truncated", *more)


def blank(s):
    return np.full(np.shape(s.action), np.nan).tolist()


def zeros(s):
    return np.zeros_like(s.action).tolist()


def streams(episodes, count):
    return [chain(episodes[env::count]) for env in range(count)]


def in_turns(episodes, count=3, length=1):
    """Each step with its environment, which hands in `length` at a time."""
    pieces = [
        [[(env, s) for s in own[at : at + length]] for at in range(0, len(own), length)]
        for env, own in enumerate(streams(episodes, count))
    ]
    return chain(chain(zip_longest(*pieces, fillvalue=[])))


def shuffled(rows):
    return [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]


def when(s):
    """Hourly across the leap day, with a day or more between episodes."""
    return datetime(2024, 2, 28, 20) + timedelta(hours=40 * s.episode + s.t)


def with_closing(episodes, step, closing):
    return chain([*map(step, episode), closing(episode[-1])] for episode in episodes)


def final(s):
    return replace(s, obs=s.next_obs, t=s.t + 1)


def unflagged(s):
    return replace(s, terminated=False, truncated=False)


def rlds(episodes, dummy):
    def step(s):
        flags = {"is_first": s.t == 0, "is_last": False, "is_terminal": False}
        return row(s) | flags | {"discount": float(not s.terminated)}

    def last(s):
        flags = {"is_first": False, "is_last": True, "is_terminal": s.terminated, "discount": 0.0}
        return {"obs": s.next_obs, "action": dummy(s), "reward": 0.0} | flags

    return with_closing(episodes, step, last)


def one_row_late(episodes, action, reward):
    """What reset and step return, with these placeholders on an episode's first row."""
    return chain(
        [replace(unflagged(e[0]), action=action(e[0]), reward=reward), *map(final, e)]
        for e in episodes
    )


def rewards_late(episodes, first):
    def shifted(episode):
        steps = [*map(unflagged, episode), replace(final(episode[-1]), action=blank(episode[0]))]
        rewards = [first, *(s.reward for s in episode)]
        return [replace(s, reward=r) for s, r in zip(steps, rewards, strict=True)]

    return chain(map(shifted, episodes))


def with_resets(episodes, count=1):
    """As Gymnasium's vector environments step them: after an end, one step that only resets."""
    padded = [list(episode) for episode in episodes]
    for before, after in zip(episodes, padded[count:], strict=False):
        reset = replace(after[0], t=-1, obs=before[-1].next_obs, next_obs=after[0].obs, reward=0.0)
        after.insert(0, unflagged(reset))
    return padded


def long_id(s):
    return (s.episode + 3) * 738_219_467_150_923_841 % 10**18


def renamed(rows, **names):
    return [{names.get(key, key): value for key, value in own.items()} for own in rows]


# By name: whether the final observation is logged, the rows, and any --columns.
STRUCTURES = {
    "flags": (False, lambda e: [flagged(s) for s in chain(e)]),
    "next observations": (True, lambda e: [flagged(s, "next_obs") for s in chain(e)]),
    "next observations shifted in": (
        False,
        lambda e: [
            flagged(s) | {"next_obs": [np.nan] * 3 if s.done else s.next_obs} for s in chain(e)
        ],
    ),
    "done and truncated": (False, lambda e: [row(s, "done", "truncated") for s in chain(e)]),
    "not done": (
        True,
        lambda e: [row(s, "next_obs") | {"not_done": float(not s.terminated)} for s in chain(e)],
    ),
    "masks and dones": (
        False,
        lambda e: [row(s, "done") | {"masks": float(not s.terminated)} for s in chain(e)],
        "not_done=masks",
    ),
    "first flags": (
        False,
        lambda e: [row(s, "terminated") | {"is_first": s.t == 0} for s in chain(e)],
    ),
    "steps alone": (False, lambda e: [row(s, "terminated", "t") for s in chain(e)]),
    "steps alone, newest first": (
        False,
        lambda e: renamed([flagged(s, "t") for s in chain(e)[::-1]], t="step"),
    ),
    "shuffled": (False, lambda e: shuffled([flagged(s, "episode", "t") for s in chain(e)])),
    "long ids in turns": (
        False,
        lambda e: [row(s, "terminated") | {"eps_id": long_id(s)} for _, s in in_turns(e, 6)],
    ),
    "words for ids": (
        False,
        lambda e: shuffled(
            [flagged(s, "t") | {"episode": f"{s.episode}e{s.episode}f"} for s in chain(e)]
        ),
    ),
    "environments in turns": (
        False,
        lambda e: [flagged(s) | {"env_id": n} for n, s in in_turns(e)],
    ),
    "environments that share ids": (
        False,
        lambda e: [
            row(s, "terminated", "t") | {"worker": n, "episode": s.episode // 3}
            for n, s in in_turns(e)
        ],
    ),
    "fragments": (
        True,
        lambda e: [flagged(s, "next_obs") | {"eps_id": long_id(s)} for _, s in in_turns(e, 2, 3)],
    ),
    "fragments with steps": (
        False,
        lambda e: [flagged(s, "episode", "t") for _, s in in_turns(e, 2, 3)],
    ),
    "dates, shuffled": (
        False,
        lambda e: shuffled([row(s, "terminated") | {"when": str(when(s))} for s in chain(e)]),
        "step=when",
    ),
    "dates, newest first": (
        False,
        lambda e: [
            row(s, "terminated") | {"timestamp": f"{when(s):%d.%m.%Y %H:%M}"}
            for s in chain(e)[::-1]
        ],
    ),
    "seconds with gaps": (
        False,
        lambda e: [
            row(s, "terminated") | {"t": 1.7e9 + 60 * s.episode + 0.05 * s.t} for s in chain(e)
        ],
    ),
    "closing rows": (
        True,
        lambda e: with_closing(
            e,
            lambda s: flagged(s, "episode", "t"),
            lambda s: (
                dict.fromkeys(flagged(s, "t"), np.nan)
                | {"episode": s.episode, "obs": s.next_obs, "action": blank(s)}
            ),
        ),
    ),
    "closing rows that hold the flags": (
        True,
        lambda e: with_closing(
            e,
            lambda s: flagged(unflagged(s)),
            lambda s: flagged(replace(final(s), action=blank(s), reward=0.0)),
        ),
    ),
    "dummy closing rows": (
        True,
        lambda e: with_closing(
            e,
            lambda s: flagged(unflagged(s)),
            lambda s: flagged(replace(final(s), action=zeros(s), reward=0.0)),
        ),
        "final=terminated,truncated",
    ),
    "RLDS": (True, lambda e: rlds(e, zeros)),
    "RLDS that repeats its last action": (True, lambda e: rlds(e, lambda s: s.action)),
    "opening rows": (True, lambda e: [flagged(s) for s in one_row_late(e, blank, np.nan)]),
    "opening rows with ids": (
        True,
        lambda e: [row(s, "terminated", "episode", "t") for s in one_row_late(e, blank, 0.0)],
    ),
    "dummy opening rows": (
        True,
        lambda e: [flagged(s) for s in one_row_late(e, zeros, 0.0)],
        "previous_actions=action; previous_rewards=reward",
    ),
    "dm_env's time steps": (
        True,
        lambda e: [
            row(s)
            | {"step_type": 2 if s.done else min(s.t, 1), "discount": float(not s.terminated)}
            for s in one_row_late(e, zeros, 0.0)
        ],
    ),
    "rewards one row late": (True, lambda e: [flagged(s) for s in rewards_late(e, np.nan)]),
    "rewards one row late, from 0": (
        True,
        lambda e: [flagged(s, "episode") for s in rewards_late(e, 0.0)],
    ),
    "autoreset": (True, lambda e: [flagged(s, "next_obs") for s in chain(with_resets(e))]),
    "autoreset in turns": (
        True,
        lambda e: [
            flagged(s, "next_obs", "episode") | {"env": n}
            for n, s in in_turns(with_resets(e, 2), 2)
        ],
    ),
}
