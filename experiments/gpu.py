"""Every check and timing that needs a GPU, and one table of their outcomes.

    python -m experiments.gpu --out runs/gpu [--peer PYTHON] [--inputs robots] [--minutes 30]

The parts that have never run on a GPU come first, and the table is written after each. It stops
after `--minutes`, and goes on when repeated. With `--device cpu` it rehearses at a tiny size.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from adaptlam import files
from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from experiments.resilience import rig

HERE = Path(__file__).parent
GPU_SHARE = 0.25
# With the options that have not run on a GPU. BCQ, for discrete actions, is in the tests.
LEARNERS = {
    "model": [],
    "bc": ["--memory=4"],
    "iql": ["--warm-up=0.5", "--behaviour-penalty=0.1"],
    "cql": ["--cql-stride=8"],
    "td3bc": [],
}


def python(given, *line, program=None):
    """The last line printed. At the deadline it is interrupted, so that it stops its Ray."""
    seconds = max(given.deadline - time.monotonic(), 0)
    command = [program or sys.executable, "-m", *map(str, line)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=HERE.parent) as process:
        try:
            printed = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, printed)
    return printed.strip().rpartition("\n")[2]


def killed_search(tuner, given):
    share = {"gpus_per_trial": GPU_SHARE} if given.device == "cuda" else {}
    with tempfile.TemporaryDirectory() as name:
        folder, run = Path(name), Path(name, "run")
        own = {"tuner": tuner, "steps": 1000, "device": given.device, "out": run}
        own |= {"method": "plain", "average_last": 0}
        flags = rig.flags(rig.datasets(folder) | rig.SMALL | own | share)
        first = rig.start(folder, "tune", *flags)
        rig.reaches(first, lambda: rig.rows(run))
        first.kill()
        first.wait()
        before = rig.rows(run)
        rig.finish(rig.start(folder, "tune", *flags))
        after = rig.rows(run)
    assert before == after[: len(before)] and len(after) > len(before)
    assert not any(row["error"] for row in after)
    return f"Kept {len(before)} rounds and finished all {len(after)}"


def learners(given):
    """Each learner through the command, in seconds on the CPU and on the device."""
    steps, found = 20 if given.device == "cpu" else 1000, []
    with tempfile.TemporaryDirectory() as name:
        data = {"target": Path(name, "target.npz"), "source": Path(name, "source.npz")}
        for path, rows, g in zip(data.values(), (400, 4000), (10, 8), strict=True):
            save(collect("Pendulum-v1", rows, Progress(), env_args={"g": g}), path)
        for algo in LEARNERS:
            seconds = []
            for device in dict.fromkeys(("cpu", given.device)):
                started, out = time.monotonic(), Path(name, algo, device)
                own = {"algo": algo, "steps": steps, "lam": 0.5, "device": device, "out": out}
                python(
                    given,
                    "adaptlam",
                    "train",
                    *rig.flags(data | own),
                    "--history=none",
                    *LEARNERS[algo],
                )
                seconds.append(f"{device} {time.monotonic() - started:.0f} s")
            found.append(f"{algo}: {', '.join(seconds)}")
    return "<br>".join(found)


def agreement(given):
    return python(given, "pytest", "-q", "tests/training/test_cuda.py")


def throughput(given):
    out = given.out / "throughput.json"
    brief = [] if given.device == "cuda" else ["--only=64,64", "--turns=1"]
    flags = f"--device={given.device}", "--seconds=0.25", f"--out={out}", *brief
    python(given, "experiments.throughput", *flags, program=given.peer)
    rows = json.loads(out.read_text())["cases"]
    return "<br>".join(f"{r['case']}: {r['21_over_1']}×, ms {r['ms_per_member']}" for r in rows)


def study(given, name, *line):
    smoke = ["--smoke"] * (given.device == "cpu")
    python(given, *line, f"--out={given.out / name}", *smoke)
    return f"Finished; see {name}/"


def procgen(given):
    plan = HERE / "procgen_paper.yaml"
    return study(given, "procgen", "adaptlam", "study", plan, f"--device={given.device}")


def robots(given):
    plan = HERE / "robots" / ("full.yaml" if given.device == "cuda" else "cpu.yaml")
    return study(given, "robots", "experiments.robots.study", plan, f"--inputs={given.inputs}")


PARTS = {
    "optuna": ("Optuna on shares of a GPU, killed", lambda given: killed_search("optuna", given)),
    "pbt": ("PBT on shares of a GPU, killed", lambda given: killed_search("pbt", given)),
    "agreement": ("CUDA against the CPU, with the image encoder and the graphs' memory", agreement),
    "learners": ("A whole job with each learner, the model of the plant included", learners),
    "throughput": ("Time of 21 members over that of one", throughput),
    "procgen": ("The paper's Procgen protocol", procgen),
    "robots": ("The robots' protocol", robots),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), required=True)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--peer", metavar="PYTHON", help="That of an environment with d3rlpy.")
    parser.add_argument("--inputs", type=lambda text: Path(text).absolute(), help="The robots'.")
    parser.add_argument("--minutes", type=float, default=30, help="For all the parts together.")
    given = parser.parse_args()
    given.deadline = time.monotonic() + 60 * given.minutes
    given.out.mkdir(parents=True, exist_ok=True)
    stored, left = given.out / f"{given.device}.json", {}
    done = json.loads(stored.read_text()) if stored.exists() else {}
    for part in given.parts:
        if part == "robots" and not given.inputs:
            left[part] = "Not run: it needs --inputs"
        elif part not in done and time.monotonic() < given.deadline:
            try:
                done[part] = PARTS[part][1](given)
            except subprocess.TimeoutExpired:
                left[part] = "Out of time; repeat the command to go on"
            except (subprocess.CalledProcessError, AssertionError) as error:
                print(getattr(error, "output", error), file=sys.stderr)
                left[part] = "**Failed**"
        files.write(stored, json.dumps(done, indent=1))
        rows = (f"| {PARTS[p][0]} | {(done | left).get(p, 'Not run')} |\n" for p in PARTS)
        table = f"| Check | On {given.device} |\n|---|---|\n{''.join(rows)}"
        files.write(given.out / "table.md", table)
    print(table)
    sys.exit("**Failed**" in left.values())


if __name__ == "__main__":
    main()
