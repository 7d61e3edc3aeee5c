"""The plant demo: from a historian's file and a wrong simulator to a better controller."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adaptlam import files
from adaptlam.envs import guarded_loop, zone
from adaptlam.errors import InputError
from adaptlam.progress import Progress
from adaptlam.runs.results import Result

LOG = "historian.csv"
DAYS, STEPS_A_DAY = 21, 96
# What the simulator does not know.
REAL: dict[str, Any] = {"power": 1.6, "loss": 0.05, "delay": 3}
TITLES = "T_zone (°C)", "T_out (°C)", "Setpoint (°C)", "Hour", "Valve (%)"
JOB = {
    "columns": "observations=T_zone; actions=Valve; disturbances=T_out; "
    "setpoints=T_zone:Setpoint; cyclic=Hour:24",
    "reward": "-(next.T_zone - next.Setpoint)**2 - 0.005 * Valve",
    "horizon": STEPS_A_DAY,
    "algo": "model",
}


class PI:
    def __init__(self) -> None:
        self._integral = 40.0

    def __call__(self, seen: np.ndarray) -> list[float]:
        error = seen[2] - seen[0]
        self._integral = np.clip(self._integral + 0.6 * error, 0, 100)
        return [np.clip(8 * error + self._integral, 0, 100)]


def history(controller: Callable[[np.ndarray], Any], seed: int) -> pd.DataFrame:
    """Three weeks of the real room, as its historian would keep them."""
    room, rows = zone.Zone(**REAL), []
    seen = room.reset(seed=seed)[0]
    for _ in range(DAYS * STEPS_A_DAY):
        valve = controller(seen)
        rows.append([*seen, *valve])
        seen = room.step(valve)[0]
    table = pd.DataFrame(rows, columns=TITLES, dtype=float).round(2)
    table.insert(0, "Timestamp", pd.date_range("2026-01-05", periods=len(rows), freq="15min"))
    return table


def write_files(folder: Path, seed: int) -> None:
    """The log, the simulator and the loop. A file that is there with other content is kept."""
    modules = [Path(str(module.__file__)) for module in (zone, guarded_loop)]
    contents = {LOG: history(PI(), seed).to_csv(index=False).encode()}
    for name, content in (contents | {own.name: own.read_bytes() for own in modules}).items():
        if (path := folder / name).exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and will not be overwritten. Choose another --out.")
        files.write(path, content)


def plant_demo(out: Path, seed: int, progress: Progress) -> Result:
    from adaptlam.jobs.inputs import prepare
    from adaptlam.jobs.policies import load_policy
    from adaptlam.jobs.train import train

    progress.note(
        "Target: three weeks of a heated room under PI control. Source: a wrong simulator."
    )
    options = JOB | {"seed": seed, "seeds": 1, "history": "none"}
    log, source = history(PI(), seed), f"env:{zone.__name__}:Zone"
    result = train(prepare(log, source, options, out=out, target_name=LOG), out, progress)
    write_files(out, seed)
    logged, learnt = (daily_return(history(c, seed + 1)) for c in (PI(), load_policy(out)))
    progress.note(
        f"The job never saw the real room. There, in three other weeks, the PI earns {logged:.0f} "
        f"a day and the policy {learnt:.0f}."
    )
    return result


def daily_return(table: pd.DataFrame) -> float:
    air, _, setpoint, _, valve = table[list(TITLES)].to_numpy().T
    return STEPS_A_DAY * np.mean(-np.square(air - setpoint)[1:] - 0.005 * valve[:-1])
