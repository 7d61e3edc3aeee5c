"""SIGKILL at 100 random moments of `train`, `tune` and the service, then the same command again.

    python -m experiments.resilience.kills [JOB]...

Each job runs once undisturbed, and its killed runs must end with the very same policies. With no
JOB named, those already in experiments/results/kills.json are skipped.
"""

import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from adaptlam.cli import main as adaptlam_main
from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from experiments.resilience import rig
from tuners import cluster

RESULTS = Path(__file__).parent.parent / "results" / "kills.json"
TINY = {"hidden": 16, "batch_size": 16, "history": "none", "steps": 1000, "pilot_steps": 500}
BRIEF = TINY | {"steps": 500, "pilot_steps": 200, "gamma": 0.8}
SCORED = TINY | {"env": "CartPole-v1", "episodes": 2}
PLAIN = {"method": "plain", "average_last": 0}
SEARCH = SCORED | PLAIN | {"seeds": 1, "steps": 500, "pilot_steps": 200}
# Optuna and PB2 choose by the order in which trials end, so only one at a time repeats exactly.
SIDE_BY_SIDE = SEARCH | {"cpus_per_trial": 0.5}
# PB2's model chooses only from the third generation on.
FOUR_ROUNDS = {"generations": 4, "steps": 1000}
# The command, the kills in a run, the runs, the data and the settings.
JOBS = {
    "predicted": ("train", 6, 2, "CartPole-v1", SCORED),
    "corrected": ("train", 6, 2, "Pendulum-v1", TINY | {"algo": "iql", "method": "corrected"}),
    "adaptive": ("train", 7, 2, "CartPole-v1", TINY | PLAIN | {"algo": "bcq", "lam": "adaptive"}),
    "sweep": ("train", 7, 2, "CartPole-v1", SCORED | PLAIN | {"lam": "0,0.3,1", "seeds": 9}),
    "offline": (
        "train",
        14,
        1,
        "CartPole-v1",
        BRIEF | PLAIN | {"lam": "0.2,0.8", "score_by": "model"},
    ),
    "averaged": ("train", 14, 1, "Pendulum-v1", BRIEF | {"algo": "td3bc", "policy_delay": 2}),
    "grid": ("tune", 3, 1, "CartPole-v1", SEARCH | {"tuner": "grid", "trials": 4}),
    "optuna": ("tune", 3, 1, "CartPole-v1", SEARCH | {"trials": 5, "prune": True}),
    "pbt": ("tune", 5, 1, "CartPole-v1", SIDE_BY_SIDE | {"tuner": "pbt", "generations": 3}),
    "pb2": ("tune", 3, 1, "CartPole-v1", SEARCH | {"tuner": "pb2", **FOUR_ROUNDS}),
    "service": ("serve", 6, 1, "CartPole-v1", SEARCH | {"trials": 4}),
}
# Its Ray dies with it. The other searches join one that stays up, which saves starting it.
WITH_OWN_RAY = ("grid",)
# What a job is doing once it has written each record.
STAGES = {
    "": "starting",
    "run.json": "predicting",
    "prediction.json": "training or searching",
    "study.db": "comparing",
    "training.json": "choosing and assessing",
    "assessment.json": "reporting",
}
SOURCES = {"CartPole-v1": {"length": 1.0}, "Pendulum-v1": {"g": 6.0}}
# Commands are forked from a process that has done the imports, or those would be most of the time.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["adaptlam.api", "adaptlam.cli.commands"])


def figures(value, path=""):
    """A record's values by their paths, without the CPU seconds."""
    if not isinstance(value, dict | list):
        return {} if path.endswith("cpu_seconds") else {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in figures(part, f"{path}/{key}").items()}


def assert_same(run, whole):
    """Losses that were summed in other pieces agree only to rounding. The policies are exact."""
    found, wanted = (figures(json.loads((d / "result.json").read_text())) for d in (run, whole))
    assert found.keys() == wanted.keys(), found.keys() ^ wanted.keys()
    for key, value in wanted.items():
        slack = 1e-4 * (1 + abs(value)) if "/losses/" in key and value else None
        assert found[key] == value or (slack and abs(found[key] - value) < slack), key
    names = [{path.relative_to(d) for path in d.rglob("*") if path.is_file()} for d in (run, whole)]
    assert names[0] == names[1], names[0] ^ names[1]
    for name in names[0]:
        if name.suffix == ".safetensors":
            assert (run / name).read_bytes() == (whole / name).read_bytes(), name


def progress(run):
    """The number of lasting files, which only grows, and the stage."""
    count = 0
    for folder, _, names in os.walk(run):
        if "checkpoints" not in folder and "generations" not in folder:
            count += sum(not name.startswith(".") for name in names)
    done = [stage for record, stage in STAGES.items() if not record or (run / record).exists()]
    if done[-1] == STAGES["run.json"] and (run / "tensorboard").exists():
        return count, STAGES["prediction.json"]
    return count, done[-1]


def _command(line, log, variables):
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    os.environ.update(variables, ADAPTLAM_HOME=str(log.parent / "home"))
    os.environ["RAY_OVERRIDE_RESOURCES"] = '{"CPU": 1}'
    sys.argv = ["adaptlam", *line]
    adaptlam_main()


class Command:
    """One run of `train` or `tune`."""

    def __init__(self, folder, command, options):
        self.run, self._log = Path(tempfile.mkdtemp(dir=folder)), folder / "commands.log"
        flags = [flag.removesuffix("=True") for flag in rig.flags(options | {"out": self.run})]
        self._line = [command, *flags]

    def start(self):
        arguments = self._line, self._log, dict(os.environ)
        self._process = FORKS.Process(target=_command, args=arguments)
        self._process.start()

    def has_ended(self):
        assert self._process.exitcode in (None, 0), self._log.read_text()[-3000:]
        return self._process.exitcode == 0

    def kill(self):
        """Its other processes, or None if it had ended."""
        others = rig.family(psutil.Process(self._process.pid)) if self._process.is_alive() else []
        self._process.kill()
        self._process.join()
        return others if self._process.exitcode else None


class Submitted:
    """One job of a service, which is what gets killed."""

    def __init__(self, service, options):
        self._service, self._id = service, service.client.submit(**options).id
        self.run = service.folder / "home/service/runs" / self._id

    def start(self):
        if self._service.process.poll() is not None:
            self._service.start()

    def has_ended(self):
        if not (self.run / "report.html").exists():
            return False
        return bool(self._service.client.wait(self._id, timeout=300))

    def kill(self):
        others = rig.family(self._service.process)
        self._service.process.kill()
        self._service.process.wait()
        return others


def timeline(job):
    """For each stage of an undisturbed run, its moments: a count of files, and the time since."""
    moments, seen, since = {}, None, 0
    job.start()
    while not job.has_ended():
        (count, stage), now = progress(job.run), time.monotonic()
        if count != seen:
            seen, since = count, now
        moments.setdefault(stage, []).append((count, now - since))
        time.sleep(0.05)
    return moments


def survive(job, moments, orphans):
    """Kill it at each moment, and let it finish. Gives where each kill fell."""
    kills = []
    for count, delay in sorted(moments):
        job.start()
        rig.until(lambda: progress(job.run)[0] >= count or job.has_ended(), 900, 0.03)  # noqa: B023
        time.sleep(delay)
        if (others := job.kill()) is None:
            return kills
        orphans += others
        held = [path.stem.partition("-")[0] for path in job.run.glob("checkpoints/*.zip")]
        stage = progress(job.run)[1]
        kills.append({"stage": stage, "checkpoints": sorted(held)})
    job.start()
    rig.until(job.has_ended, 900)
    return kills


def trial(name, new_job):
    whole, rng, kills, orphans = new_job(), random.Random(name), [], []
    stages = timeline(whole)
    if JOBS[name][0] == "tune":
        # Its few kills go to the stages that run on Ray. The others are the same as in `train`.
        stages = {stage: stages[stage] for stage in (STAGES["prediction.json"], STAGES["study.db"])}
    # Each stage in turn, however short, and as many moments again by the clock.
    turns, everywhere = list(stages), [moment for stage in stages.values() for moment in stage]
    rng.shuffle(turns)
    (each, runs), drawn = JOBS[name][1:3], 0
    while (left := each * runs - len(kills)) > 0:
        moments = []
        for _ in range(min(each, left)):
            pool = everywhere if drawn % 2 else stages[turns[drawn // 2 % len(turns)]]
            moments.append(rng.choice(pool))
            drawn += 1
        job = new_job()
        kills += survive(job, moments, orphans)
        assert_same(job.run, whole.run)
    return kills, orphans


def check(name, folder):
    command, _, _, env, options = JOBS[name]
    data = {role: folder / f"{role}.npz" for role in ("target", "source")}
    save(collect(env, 200, Progress()), data["target"])
    save(collect(env, 1000, Progress(), env_args=SOURCES[env], seed=1), data["source"])
    if command == "serve":
        with rig.Service(folder) as service:
            kills, orphans = trial(name, lambda: Submitted(service, options | data))
    else:
        with ExitStack() as stack:
            if command == "tune" and name not in WITH_OWN_RAY:
                stack.enter_context(cluster.local(cpus=1))
                data["address"] = sys.modules["ray"].get_runtime_context().gcs_address
            kills, orphans = trial(name, lambda: Command(folder, command, options | data))
    # Two idle agents of Ray's spend a minute trying to report the death.
    assert rig.survivors(orphans, 180) == []
    return {"command": command, "kills": kills}


def main():
    def stored():
        return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}

    for name in sys.argv[1:] or [name for name in JOBS if name not in stored()]:
        with tempfile.TemporaryDirectory() as folder:
            found = stored() | {name: check(name, Path(folder))}
        lines = (f" {json.dumps(key)}: {json.dumps(job)}" for key, job in sorted(found.items()))
        RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for command in ("train", "tune", "serve"):
        kills = [k for job in stored().values() if job["command"] == command for k in job["kills"]]
        print(command, len(kills), dict(Counter(kill["stage"] for kill in kills)))


if __name__ == "__main__":
    main()
