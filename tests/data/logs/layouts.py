"""Episodes stored as other tools store them."""

import numpy as np

from tests.data.logs.containers import (
    arrays,
    columns,
    write_hdf5,
    write_json,
    write_npz,
    write_parquet,
)
from tests.data.logs.known import chain
from tests.data.logs.structures import (
    flagged,
    in_turns,
    long_id,
    one_row_late,
    renamed,
    rlds,
    row,
    streams,
    zeros,
)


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
    (root / "progress.csv").write_text("iteration\n1")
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
