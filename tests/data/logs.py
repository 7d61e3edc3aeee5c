"""Known episodes, and the ways in which people and tools log them.

A structure turns episodes into rows, a container stores rows, and a layout stores episodes as
another tool does.
"""

import csv
import json
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import zip_longest

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import parquet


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


# Structures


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


# Containers


def columns(rows):
    return {key: [own[key] for own in rows] for key in rows[0]}


def arrays(rows):
    found = {key: np.array(values) for key, values in columns(rows).items()}
    return {key: own.astype("S") if own.dtype.kind == "U" else own for key, own in found.items()}


def spread(own):
    """With a column for each value of a vector."""
    cells = {}
    for key, value in own.items():
        cells |= (
            {f"{key}_{i}": v for i, v in enumerate(value)} if type(value) is list else {key: value}
        )
    return cells


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: v if v == v else "" for key, v in own.items()} for own in rows)
    return path


def write_json(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(own) + "\n" for own in rows))
    return path


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    # Arrow wants one type in a column, and reads a NaN from pandas as a null.
    table = {key: pa.array(own, from_pandas=True) for key, own in columns(rows).items()}
    parquet.write_table(pa.table(table), path)
    return path


def write_npz(path, named):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez(file, **named)
    return path


def write_hdf5(path, named):
    with h5py.File(path, "w") as file:
        file.update(named)
    return path


def with_nulls(own):
    return {key: value if value == value else None for key, value in own.items()}


CONTAINERS = {
    "npz": lambda path, rows: write_npz(path, arrays(rows)),
    "hdf5": lambda path, rows: write_hdf5(path, arrays(rows)),
    "csv": lambda path, rows: write_csv(path, list(map(spread, rows))),
    "csv of vectors": write_csv,
    "parquet": write_parquet,
    "json": lambda path, rows: write_json(path, map(with_nulls, rows)),
}


# Layouts


def lerobot(root, episodes, version):
    def frame(s):
        place = {"timestamp": s.t / 10, "frame_index": s.t, "episode_index": s.episode}
        picture = {"observation.image": {"bytes": b"PNG", "path": "frame.png"}}
        outcome = {"next.reward": s.reward, "next.done": s.terminated}
        return {"observation.state": s.obs, "action": s.action} | picture | outcome | place

    together, name = (1, "episode_{:06d}") if version == "v2.1" else (4, "file-{:03d}")
    for number, at in enumerate(range(0, len(episodes), together)):
        path = root / f"data/chunk-{number // 2:03d}/{name.format(number)}.parquet"
        write_parquet(path, list(map(frame, chain(episodes[at : at + together]))))
    info = {"codebase_version": version, "total_frames": len(chain(episodes))}
    write_json(
        root / "meta/info.json", [info | {"features": {"observation.top": {"dtype": "video"}}}]
    )
    return root


def robomimic(episodes, observed=("obs", "next_obs")):
    named = {}
    for number, episode in enumerate(episodes):
        own = arrays([flagged(s, "next_obs") for s in episode])
        demo = {"actions": own["action"], "rewards": own["reward"], "dones": own["terminated"] * 1}
        demo["states"] = np.ones((len(episode), 5))
        for key in observed:
            demo |= {f"{key}/eef": own[key][:, :2], f"{key}/object": own[key][:, 2:]}
            demo[f"{key}/view"] = np.full((len(episode), 4, 4, 3), number, np.uint8)
        named |= {f"data/demo_{number * 5}/{key}": values for key, values in demo.items()}
    return named


def rllib_row(s):
    names = {"action": "actions", "reward": "rewards", "next_obs": "new_obs"}
    names |= {"terminated": "terminateds", "truncated": "truncateds"}
    return renamed([flagged(s, "next_obs")], **names)[0]


def rllib_json(root, episodes, wrapped):
    """A file for each worker, and a batch of four steps on each line."""
    for worker, steps in enumerate(streams(episodes, 2)):
        rows = [
            rllib_row(s) | {"eps_id": long_id(s), "t": s.t, "agent_index": 0, "infos": s.t or {}}
            for s in steps
        ]
        batches = [columns(rows[at : at + 4]) for at in range(0, len(rows), 4)]
        lines = [
            {"type": "MultiAgentBatch", "count": 4, "policy_batches": {"default_policy": batch}}
            if wrapped
            else {"type": "SampleBatch"} | batch
            for batch in batches
        ]
        write_json(root / f"output-2024-01-01_00-00-00_worker-{worker}_0.json", lines)
    return root


def rllib_parquet(root, episodes):
    """Files of five rows, whose numbers go beyond 9."""
    steps = [s for _, s in in_turns(episodes, 2, 3)]
    rows = [rllib_row(s) | {"eps_id": f"{long_id(s):032x}", "agent_id": None} for s in steps]
    for number, at in enumerate(range(0, len(rows), 5), 8):
        write_parquet(root / f"env/run-1-{number}/part.parquet", rows[at : at + 5])
    return root


def padded(groups, axis, fill=0, more=0):
    """Arrays of these lists of steps, filled up to one length on the time `axis`."""
    length, each = max(map(len, groups)) + more, []
    for steps in groups:
        own = arrays([flagged(s, "next_obs", "done") for s in steps])
        each.append({})
        for key, values in own.items():
            full = np.full((length, *values.shape[1:]), fill, float if fill else values.dtype)
            full[: len(values)] = values
            each[-1][key] = full
    return {key: np.stack([own[key] for own in each], 1 - axis) for key in each[0]}


def sb3(episodes, envs):
    own = padded(streams(episodes, envs), 0, more=3)
    actions = own["action"] if own["action"].ndim == 3 else own["action"][..., None]
    seen = {"observations": own["obs"], "next_observations": own["next_obs"], "actions": actions}
    return seen | {"rewards": own["reward"], "dones": own["done"], "timeouts": own["truncated"]}


def without(named, *keys):
    return {key: values for key, values in named.items() if key not in keys}


def with_mask(episodes):
    lengths = np.array(list(map(len, episodes)))
    mask = np.arange(lengths.max()) < lengths[:, None]
    return without(padded(episodes, 1), "next_obs") | {"mask": mask}


def neorl(episodes):
    own = arrays([row(s, "next_obs") | {"done": s.terminated} for s in chain(episodes)])
    return own | {"index": np.cumsum([0, *map(len, episodes[:-1])])}


def scope_rl(episodes):
    rows = [row(s, "done") | {"terminal": s.truncated, "pscore": 0.5} for s in chain(episodes)]
    return arrays(renamed(rows, obs="state")) | {"state_dim": 3}


def exorl(root, episodes):
    for number, episode in enumerate(episodes):
        steps = one_row_late([episode], zeros, 0.0)
        own = arrays([row(s) | {"discount": float(not s.terminated)} for s in steps])
        named = {"observation": own["obs"], "action": own["action"], "physics": own["obs"]}
        named |= {key: own[key][:, None] for key in ("reward", "discount")}
        write_npz(root / f"buffer/episode_{number:06d}_{len(episode)}.npz", named)
    return root


LAYOUTS = {
    "LeRobot v2.1": (False, lambda path, e: lerobot(path, e, "v2.1")),
    "LeRobot v3": (False, lambda path, e: lerobot(path, e, "v3.0")),
    "robomimic": (True, lambda path, e: write_hdf5(path, robomimic(e))),
    "robomimic, no next_obs": (False, lambda path, e: write_hdf5(path, robomimic(e, ["obs"]))),
    "RLlib's JSON": (True, lambda path, e: rllib_json(path, e, False)),
    "RLlib's JSON by policy": (True, lambda path, e: rllib_json(path, e, True)),
    "RLlib's Parquet": (True, rllib_parquet),
    "RLDS with a row for each episode": (
        True,
        lambda path, e: write_parquet(path, [{"steps": rlds([own], zeros)} for own in e]),
    ),
    "lists with a row for each episode": (
        False,
        lambda path, e: write_parquet(
            path, [columns([row(s, "terminated") for s in own]) for own in e]
        ),
    ),
    "Stable-Baselines3": (True, lambda path, e: write_npz(path, sb3(e, 3))),
    "Stable-Baselines3, one environment": (True, lambda path, e: write_npz(path, sb3(e, 1))),
    "padded with a mask": (False, lambda path, e: write_npz(path, with_mask(e))),
    "padded with lengths": (
        True,
        lambda path, e: write_npz(path, padded(e, 1) | {"lengths": list(map(len, e))}),
    ),
    "padded with zeros": (True, lambda path, e: write_npz(path, padded(e, 1))),
    "padded with NaN": (True, lambda path, e: write_npz(path, padded(e, 1, np.nan))),
    "NeoRL": (True, lambda path, e: write_npz(path, neorl(e))),
    "SCOPE-RL": (False, lambda path, e: write_npz(path, scope_rl(e))),
    "ExORL": (True, exorl),
}
