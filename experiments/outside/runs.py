"""Train on target-gym's plants with the shipped command, and store what each policy really earns.

TARGET_GYM_PYTHON names the Python that has the package. It does only the cases that the files
lack, so it can be stopped and repeated.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import adaptlam
from adaptlam import files
from adaptlam.data.formula import formula_of
from adaptlam.training.policies.policy import layout_of
from experiments.outside.plants import DESIGN, PLANTS
from experiments.outside.remote import Remote

RESULTS = Path(__file__).parents[1] / "results/outside"
# The seed of each draw of the logs, and their noise as a share of the action's range.
DRAWS = {
    "design": {0: 0.005, 1: 0.0},
    "report": {100: 0.005, 101: 0.005, 102: 0.005, 103: 0.0},
}


def datasets(folder, suite, name, draw):
    """The files of the logs and of the source, made if they are not there."""
    log, source = (folder / suite / name / f"{part}.parquet" for part in (f"log-{draw}", "source"))
    if not log.exists():
        Remote(name).log(log, DRAWS[suite][draw], draw)
    if not source.exists():
        factors = getattr(PLANTS[name], f"{suite}_simulator")
        Remote(name, factors).source(source, min(DRAWS[suite]))
    return log, source


def command(*arguments, python=sys.executable):
    """The CPU seconds and the peak megabytes of one command."""
    line = [python, "-m", "adaptlam", *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(line, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            raise RuntimeError(output.read().decode()[-2000:])
    return round(usage.ru_utime + usage.ru_stime, 1), usage.ru_maxrss // 1024


def flags(name):
    described = PLANTS[name].description | {"horizon": Remote(name).horizon, "history": "none"}
    return [f"--{key}={value}" for key, value in described.items()]


def measure(name, data, algo, memory):
    with tempfile.TemporaryDirectory() as out:
        given = ["--target", data[0], "--source", data[1], *flags(name), "--memory", memory]
        seconds, megabytes = command("train", *given, "--algo", algo, "--out", out)
        result, policy = adaptlam.load_result(out), adaptlam.load_policy(out)
    found = result.assessment
    return Remote(name).score(policy, formula_of("reward", layout_of(policy))) | {
        "lambda": policy.lam,
        "kept": result.policy.candidate,
        "memory": result.memory,
        "verdict": found.verdict,
        "interval": found.interval,
        "gain": found.gain_interval,
        "reason": found.reasons[0][:100],
        "kept the clone": any("clone" in warning for warning in result.warnings),
        "seconds": seconds,
        "megabytes": megabytes,
    }


def read(suite, name, folder=RESULTS):
    path = folder / suite / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def store(suite, name, key, value, folder=RESULTS):
    rounded = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.5g}"))
    found = read(suite, name, folder) | {key: rounded}
    lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(found.items()))
    files.write(folder / suite / f"{name}.json", f"{{\n{lines}\n}}\n")
    print(name, key, rounded, flush=True)


def parser(description):
    found = argparse.ArgumentParser(description=description)
    found.add_argument("plants", nargs="*")
    found.add_argument("--suite", choices=DRAWS, default="report")
    found.add_argument("--data", type=Path, default=Path("runs/outside"))
    found.add_argument("--out", type=Path, default=RESULTS)
    return found


def main():
    options = parser(__doc__)
    options.add_argument("--algos", nargs="+", default=["model", "auto", "bc", "iql", "td3bc"])
    options.add_argument("--draws", nargs="+", type=int)
    given = options.parse_args()
    suite = given.suite
    for name in given.plants or (DESIGN if suite == "design" else PLANTS):
        plant = Remote(name)
        if "pid" not in read(suite, name, given.out):
            recorded = {"recorded": plant.ask("recorded")}
            store(suite, name, "pid", plant.score(plant.pid) | recorded, given.out)
        for draw in given.draws or DRAWS[suite]:
            for algo in given.algos:
                if f"{algo} {draw}" not in (done := read(suite, name, given.out)):
                    # The other learners get the memory that the model learner took.
                    memory = done.get(f"model {draw}", {}).get("memory", "auto")
                    found = measure(name, datasets(given.data, suite, name, draw), algo, memory)
                    store(suite, name, f"{algo} {draw}", found, given.out)


if __name__ == "__main__":
    main()
