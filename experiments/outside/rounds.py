"""Two rounds on a plant, by the tutorial's commands: train, export, try, assess and train again.

It then draws the logs and the trial anew 40 times, and counts how often the trial's interval holds
the true gain. `zone` is the tutorial's room, and the others need TARGET_GYM_PYTHON.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import adaptlam
from adaptlam.cli import plant_demo
from adaptlam.envs.guarded_loop import GuardedLoop
from adaptlam.envs.zone import Zone
from experiments.outside.plants import PLANTS
from experiments.outside.remote import LOG_ROWS, Remote
from experiments.outside.runs import command, store

DRAWS, TRUTH_SEED, START = 40, 9000, pd.Timestamp("2026-03-02")


class PresentPI:
    """As in the tutorial."""

    def reset(self, position):
        self.position, self.integral = position[0], None

    def __call__(self, readings):
        error = readings["Setpoint (°C)"] - readings["T_zone (°C)"]
        start = self.position - 8 * error if self.integral is None else self.integral
        self.integral = np.clip(start + 0.6 * error, 0, 100)
        return np.clip(8 * error + self.integral, 0, 100)


class Room:
    """One unbroken run, in which the two controllers take turns by the day."""

    def __init__(self):
        self.job = plant_demo.JOB | {"source": "env:adaptlam.envs.zone:Zone"}

    def history(self, path, seed):
        plant_demo.history(plant_demo.PI(), seed).to_csv(path, index=False)

    def run(self, onnx, path, turns, seed):
        """The mean return of these days, on each of which the policy is on trial or not."""
        room, pi = Zone(**plant_demo.REAL), PresentPI()
        loop, seen = GuardedLoop(onnx, pi, 40, path), room.reset(seed=seed)[0]
        for step, on_trial in enumerate(np.repeat(turns, plant_demo.STEPS_A_DAY).tolist()):
            time = START + pd.Timedelta(minutes=15 * step)
            readings = dict(zip(plant_demo.TITLES, seen, strict=False))
            seen = room.step(loop.step(time, readings, on_trial))[0]
        return plant_demo.daily_return(pd.read_csv(path))

    def truth(self, onnx, path, on_trial):
        return self.run(onnx, path, [on_trial] * 300, TRUTH_SEED)


class Batches:
    """One of target-gym's plants. Its historian leaves a gap between episodes."""

    def __init__(self, name, folder):
        self._plant, described = Remote(name), PLANTS[name]
        self._horizon = self._plant.horizon
        self._titles = f"{described.observations},{described.actions}".split(",")
        Remote(name, described.report_simulator).source(source := folder / "source.parquet", 100)
        own = {"source": str(source), "horizon": self._horizon - 1, "algo": "model"}
        self.job = described.description | own

    def _time(self, episode, step):
        return START + pd.Timedelta(minutes=2 * self._horizon * episode + step)

    def history(self, path, seed):
        count = round(LOG_ROWS / self._horizon)
        seen, actions, *_, running = self._plant.play(self._plant.pid, count, seed)
        table = pd.DataFrame(np.concatenate([seen, actions], axis=2)[running], columns=self._titles)
        table.insert(0, "Timestamp", list(map(self._time, *np.nonzero(running))))
        table.to_csv(path, index=False)

    def run(self, onnx, path, turns, seed):
        loops, wanted, steps = [], [], iter(range(self._horizon))

        def act(seen):
            wanted[:], step = self._plant.pid(seen).clip(-1, 1), next(steps)
            named = [dict(zip(self._titles, row, strict=False)) for row in seen]
            for e in range(len(loops), len(turns)):
                log = path.with_suffix(f".{e}")
                loops.append(GuardedLoop(onnx, lambda _, e=e: wanted[e], wanted[e], log))
            return [
                loop.step(self._time(e, step), named[e], turns[e]) for e, loop in enumerate(loops)
            ]

        rewards = self._plant.play(act, len(turns), seed)[2]
        logs = [path.with_suffix(f".{e}") for e in range(len(turns))]
        pd.concat(map(pd.read_csv, logs)).to_csv(path, index=False)
        for log in logs:
            log.unlink()
        # Nothing says where a log's last row led, so it is no step of the job's.
        return float(rewards[:, :-1].sum(axis=1).mean())

    def truth(self, onnx, path, on_trial):
        return self.run(onnx, path, [on_trial] * (20_000 // self._horizon), TRUTH_SEED)


def two_rounds(plant, folder):
    job, history, trial = (folder / name for name in ("job.yaml", "history.csv", "trial.csv"))
    plant.history(history, 100)
    job.write_text(yaml.safe_dump(plant.job | {"target": str(history), "history": "none"}))
    runs, files = ([folder / f"{k}{end}" for k in (1, 2)] for end in ("", ".onnx"))

    def train(k, *more):
        command("train", job, *more, "--out", runs[k])
        files[k].unlink(missing_ok=True)
        command("export", runs[k], "--guard", "--out", files[k])

    def fresh(path):
        path.unlink(missing_ok=True)
        return path

    train(0)
    first = adaptlam.load_result(runs[0]).assessment
    turns = [True, False] * (first.plan.episodes or 4)
    plant.run(files[0], fresh(trial), turns, 101)
    both = {"columns": "controller=Controller", "baseline": "PI"}
    flags = ["--target", history, "--target", trial, *(f"--{k}={v}" for k, v in both.items())]
    command("assess", runs[0], *flags, "--report", fresh(folder / "trial.html"))
    measured = adaptlam.assess(runs[0], [history, trial], **both)
    train(1, *flags)
    ways = (files[0], False), (files[0], True), (files[1], True)
    true = [plant.truth(onnx, fresh(folder / "truth.csv"), on) for onnx, on in ways]

    drawn, logs = [], [folder / "other-history.csv", folder / "other-trial.csv"]
    for draw in range(DRAWS):
        plant.history(logs[0], 1000 + 2 * draw)
        plant.run(files[0], fresh(logs[1]), turns, 1001 + 2 * draw)
        # A measured policy needs no model, and so next to nothing of the source.
        drawn.append(adaptlam.assess(runs[0], logs, source_size=200, **both))
    intervals = np.array([found.trial.controllers[1].gain_interval for found in drawn])
    return {
        "true": dict(zip(("old", "first", "second"), true, strict=True)),
        "estimated": [first.verdict, *first.gain_interval],
        "turns": len(turns),
        "measured": [measured.verdict, *measured.gain_interval, measured.trial.held],
        "second is taken for the first": adaptlam.assess(runs[1], [history, trial], **both).basis
        == "trial",
        "recognised": sum(found.basis == "trial" for found in drawn),
        "hold the truth": int((np.prod(intervals - (true[1] - true[0]), axis=1) <= 0).sum()),
        "called better": sum(found.verdict == "better" for found in drawn),
        "median width": float(np.median(np.ptp(intervals, axis=1))),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=["zone", "cstr", "four_tank"])
    parser.add_argument("--keep", type=Path, help="Work here, and go on from what is there.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.plants:
            (folder := Path(given.keep or scratch, name).absolute()).mkdir(
                parents=True, exist_ok=True
            )
            plant = Room() if name == "zone" else Batches(name, folder)
            store("rounds", "plants", name, two_rounds(plant, folder))


if __name__ == "__main__":
    main()
