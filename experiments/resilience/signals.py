"""Ctrl-C and SIGTERM while Ray starts and while it trains; a rival command; a killed study."""

import json
import signal
import time

import yaml

from experiments.resilience import rig

STUDY = {
    "name": "killed",
    "target": {},
    "sources": {"long": {"length": 1.0}},
    "source_size": 500,
    "replicates": 4,
    "lambdas": [0, 0.5, 1],
    "settings": {"steps": 500, "hidden": 16, "batch_size": 16, "episodes": 2},
    "matrix": [
        {"envs": ["CartPole-v1"], "algos": ["cql"], "sources": ["long"], "target_sizes": [100]}
    ],
}


def stop(process, number):
    """Seconds until it and its Ray have gone."""
    others, started = rig.family(process), time.monotonic()
    assert others
    process.send_signal(number)
    assert "Traceback" not in rig.finish(process, 130), process.log.read_text()
    assert rig.survivors(others) == []
    return round(time.monotonic() - started, 1)


def check(folder):
    options = rig.SMALL | rig.datasets(folder) | {"steps": 10**6, "pilot_steps": 5}
    found = {}
    for number, tuner in ((signal.SIGINT, "grid"), (signal.SIGTERM, "pbt")):
        line = "tune", *rig.flags(options | {"tuner": tuner, "out": folder / tuner})
        process = rig.start(folder, *line)
        rig.until(lambda: len(rig.family(process)) > 2, every=0.05)  # noqa: B023
        found[f"{number.name}, starting"] = stop(process, number)
        process = rig.start(folder, *line)
        rig.until(lambda: "Searching" in process.log.read_text())  # noqa: B023
        assert "Another command is writing" in rig.finish(rig.start(folder, *line), 2)
        time.sleep(5)
        found[f"{number.name}, training"] = stop(process, number)

    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY))
    line, out, kept = (
        ("study", folder / "study.yaml", f"--out={folder}/study"),
        folder / "study",
        {},
    )
    for number in (signal.SIGTERM, signal.SIGKILL):
        process = rig.start(folder, *line)
        rig.until(lambda: len(list(out.glob("runs/*.json"))) > len(kept), every=0.05)  # noqa: B023
        if number == signal.SIGTERM:
            found["SIGTERM, study"] = stop(process, number)
        else:
            process.kill()
            process.wait()
        kept = {path: path.read_bytes() for path in out.glob("runs/*.json")} | kept
    rig.finish(rig.start(folder, *line))
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert len(kept) < len(list(out.glob("runs/*.json"))) == 16
    assert json.loads((out / "results.json").read_text())
    return {"seconds to stop": found}
