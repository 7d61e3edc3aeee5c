"""SIGKILL at 20 random moments of `tune`, five for each tuner, and the same command after each."""

import json
import random
import time
from collections import Counter

from experiments.resilience import rig

KILLS_EACH = 5
JOB = rig.SMALL | {"steps": 1200, "pilot_steps": 200, "history": "none"}
# Two packs of 4 λ × 6 seeds on each core.
TUNERS = {
    "grid": {"trials": 16, "seeds": 6, "compare_seeds": 4},
    "optuna": {"trials": 10},
    "pbt": {"generations": 8},
    "pb2": {"generations": 8},
}
ORPHANS = []
STAGES = ("run.json", "prediction.json", "search.json", "study.db", "training.json", "result.json")


def timeless(value):
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items() if key != "cpu_seconds"}
    return [timeless(item) for item in value] if isinstance(value, list) else value


def records(run):
    return {name: rig.rows(run, name) for name in ("search.json", "training.json")}


def kill_once(folder, line, run, rng):
    """Most kills follow a newly written record at random, or nearly all would hit the start-up."""

    def written():
        return [(run / name).stat().st_mtime_ns for name in STAGES if (run / name).exists()]

    before, process, late = written(), rig.start(folder, *line), rng.random() < 0.8
    if late:
        rig.until(lambda: written() != before or process.poll() is not None, every=0.02)
    time.sleep(rng.uniform(0, 5 if late else 12))
    others = rig.family(process)
    if process.poll() is not None:
        return None
    process.kill()
    process.wait()
    ORPHANS.extend(others)
    return ["nothing", *(name for name in STAGES if (run / name).exists())][-1]


def survive(folder, run, options, rng, most):
    """How far each killed command had got. A run may finish before `most` kills."""
    line, moments, kept = ["tune", *rig.flags(options), f"--out={run}"], [], []
    while len(moments) < most and (moment := kill_once(folder, line, run, rng)):
        moments.append(moment)
        kept.append(records(run))
    rig.finish(rig.start(folder, *line))
    final = records(run)
    for name, rows in final.items():
        # Rows hold their CPU seconds, so one that was trained again would differ.
        assert all(rows[: len(earlier[name])] == earlier[name] for earlier in kept)
        population = name == "search.json" and "generations" in options
        places = Counter(
            (r["round"], r["trial"] if population else json.dumps(r["point"])) for r in rows
        )
        assert set(places.values()) == {1}
    searched = json.loads((run / "result.json").read_text())["searched"]
    assert len(searched["trials"]) == options["trials"]
    steps = options["trials"] * options["seeds"] * options["steps"]
    assert searched["cost"]["gradient_steps"] == steps
    assert not [*run.rglob("*.tmp"), *run.glob("generations"), *run.glob(".checkpoints")]
    return moments


def check(folder):
    data, rng, found = rig.datasets(folder), random.Random(0), {}
    for tuner, own in TUNERS.items():
        options, found[tuner] = JOB | data | {"tuner": tuner} | own, []
        while left := KILLS_EACH - len(found[tuner]):
            run = folder / f"{tuner}-{left}-{rng.randrange(10**6)}"
            found[tuner] += survive(folder, run, options, rng, left)
        if tuner == "grid":
            survive(folder, folder / "whole", options, rng, 0)
            results = [timeless(json.loads(p.read_text())) for p in folder.glob("*/result.json")]
            assert all(result == results[0] for result in results[1:])
        print(tuner, found[tuner], flush=True)
    # Two idle agents of Ray's spend a minute trying to report the death.
    left = rig.survivors(ORPHANS, 120)
    assert not left, left
    return {"last record before each kill": found}
