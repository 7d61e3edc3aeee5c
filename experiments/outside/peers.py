"""What a user might do instead: d3rlpy on the same files, or MPC on the wrong simulator.

It also times a job against release 0.2.0's default, and an exported step against an MPC's solve.
"""

import os
import pickle
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import adaptlam
from adaptlam.data.mixing import concatenate
from experiments.outside.plants import PLANTS
from experiments.outside.remote import SCORING_SEED, Remote
from experiments.outside.runs import DRAWS, command, datasets, flags, parser, read, store

D3RLPY_LEARNERS = "bc", "iql", "td3bc"
MPC_EPISODES = 3


def d3rlpy_returns(name, data, python):
    columns = PLANTS[name].description["columns"]
    rows, found = concatenate([adaptlam.load(path, columns=columns) for path in data]), {}
    arrays = {key: getattr(rows, key) for key in ("observations", "actions", "rewards")}
    arrays |= {"terminals": rows.terminated, "timeouts": rows.truncated}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    for learner in D3RLPY_LEARNERS:
        with subprocess.Popen(
            [python, "-P", Path(__file__).with_name("d3rlpy_side.py")], **pipes
        ) as peer:

            def act(seen, peer=peer):
                pickle.dump(seen, peer.stdin)
                peer.stdin.flush()
                return pickle.load(peer.stdout)

            pickle.dump((arrays, learner), peer.stdin)
            found[learner] = Remote(name).score(act)["return"]
    return found


def wrong_mpc(name, suite):
    """It sees the plant's whole state, and plans with the simulator's parameters."""
    plant, factors, seconds = Remote(name), getattr(PLANTS[name], f"{suite}_simulator"), []

    def mpc(_):
        action, taken = plant.ask("mpc", factors)
        seconds.append(taken)
        return action

    def earned(act):
        episodes = (plant.play(act, 1, SCORING_SEED + k) for k in range(MPC_EPISODES))
        return float(np.mean([rewards[running].sum() for _, _, rewards, _, _, running in episodes]))

    return {"return": earned(mpc), "pid": earned(plant.pid), "solve": float(np.median(seconds))}


def timings(name, data, release):
    """In turn, on one core. The release reads the files' own reward column."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    plant, paths = PLANTS[name], ("--target", data[0], "--source", data[1])
    roles = f"--columns=observations={plant.observations}; actions={plant.actions}"
    with tempfile.TemporaryDirectory() as out:
        old = command(
            "train", *paths, roles, "--history=none", "--out", f"{out}/old", python=release
        )
        new = command("train", *paths, *flags(name), "--algo=model", "--out", f"{out}/new")
        default = command("train", *paths, *flags(name), "--out", f"{out}/default")
        policy = adaptlam.load_policy(f"{out}/new")
        adaptlam.export_policy(policy, f"{out}/policy.onnx", guard=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(f"{out}/policy.onnx", options)
    state, seconds = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32), []
    for seen in adaptlam.load(data[0], columns=plant.description["columns"]).observations:
        started = time.perf_counter()
        state = session.run(None, {"observations": seen[None], "state": state})[-1]
        seconds.append(time.perf_counter() - started)
    return {"release": old, "model": new, "default": default, "step": float(np.median(seconds))}


def main():
    options = parser(__doc__)
    options.add_argument("--d3rlpy", metavar="PYTHON", help="a Python that has d3rlpy")
    options.add_argument("--release", metavar="PYTHON", help="one that has adaptlam 0.2.0")
    options.add_argument("--mpc", action="store_true")
    given = options.parse_args()
    suite = given.suite
    for name in given.plants or PLANTS:
        data, done = (
            datasets(given.data, suite, name, min(DRAWS[suite])),
            read(suite, name, given.out),
        )
        for key, wanted, measure, arguments in (
            ("d3rlpy", given.d3rlpy, d3rlpy_returns, (data, given.d3rlpy)),
            ("wrong mpc", given.mpc, wrong_mpc, (suite,)),
            ("timing", given.release, timings, (data, given.release)),
        ):
            if wanted and key not in done:
                store(suite, name, key, measure(name, *arguments), given.out)


if __name__ == "__main__":
    main()
