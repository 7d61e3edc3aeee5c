"""What correcting and several sources cost, on the demo's task. Run it on a quiet machine.

With --released, the default `train` and a gradient step are also timed in turns with another
installation of adaptlam.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import adaptlam
from adaptlam.cli.demo import DEMOS
from adaptlam.data.io import save
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.jobs.collect import collect
from adaptlam.prediction.review import Review
from adaptlam.progress import Progress

DEMO = DEMOS["pendulum"]
LEARNER = {k: v for k, v in DEMO.settings.items() if k not in ("env_args", "seeds", "episodes")}
TURNS = 2


def recorded(role, times=1, seed=0, **changes):
    rows, arguments = getattr(DEMO, role)
    return collect(DEMO.env, rows * times, Progress(), env_args=arguments | changes, seed=seed)


def correct(target, source):
    """All that correcting adds: the models, their check on held-out folds, and moving the rows."""
    models = Models(Plant(Pair(target, source).layout))
    Review(models.validated(target, source)).reason(models.layout)
    models.of_target(target, source).correct(source)


def seconds(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def train(python, folder, **settings):
    """Wall seconds of the whole command, and CPU milliseconds of one of its gradient steps."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    # The other installation must not find this checkout.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as out:
        line = [python, "-m", "adaptlam", "train", "--target=target.npz", "--source=source.npz"]
        line += [*flags, "--history=none", "--json", f"--out={out}"]
        started = time.perf_counter()
        done = subprocess.run(line, cwd=folder, env=variables, check=True, capture_output=True)
        wall = time.perf_counter() - started
    cost = json.loads(done.stdout)["comparison"][0]["cost"]
    return wall, 1000 * cost["cpu_seconds"] / cost["gradient_steps"]


def side_by_side(released, target, source):
    jobs = {
        "default train, s": ({}, 0),
        "train with the demo's learner, s": (LEARNER, 0),
        "gradient step at λ = 0.5, ms": ({"lam": 0.5, "steps": 3000, "method": "plain"}, 1),
    }
    with tempfile.TemporaryDirectory() as folder:
        save(target, Path(folder, "target.npz"))
        save(source, Path(folder, "source.npz"))
        for title, (settings, figure) in jobs.items():
            turns = [
                [train(python, folder, **settings)[figure] for python in (released, sys.executable)]
                for _ in range(TURNS)
            ]
            before, now = map(min, zip(*turns, strict=True))
            print(f"{title}: {now:.2f} against {before:.2f}, {now / before:.2f}×", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", metavar="PYTHON", help="That of the other installation.")
    arguments = parser.parse_args()
    target, source = recorded("target"), recorded("source", seed=1)
    large = recorded("target", 10), recorded("source", 10, seed=1)
    for title, pair in (("demo size", (target, source)), ("ten times", large)):
        print(f"correcting, {title}: {seconds(correct, *pair):.1f} s", flush=True)
    eight = [recorded("source", seed=2 + k, g=4.0 + k) for k in range(8)]
    one, many = (seconds(adaptlam.predict, target, s, history="none") for s in (source, eight))
    print(f"predict: {one:.1f} s with one source, {many:.1f} s with eight, {many / one:.2f}×")
    if arguments.released:
        side_by_side(arguments.released, target, source)


if __name__ == "__main__":
    main()
