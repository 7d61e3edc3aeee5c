"""The example loop, on a real exported file."""

import numpy as np
import pandas as pd
import pytest

import adaptlam
from adaptlam.envs.guarded_loop import HOLD, RAMP, GuardedLoop
from tests import plant

pytestmark = pytest.mark.slow


def test_it_falls_back_without_a_bump_and_its_log_is_read_as_it_is(tmp_path):
    data = plant.logs(100, 0), plant.logs(100, 1)
    adaptlam.train(*data, out=tmp_path / "run", lam=0.5, method="plain", **plant.QUICK)
    policy, onnx, log = (
        adaptlam.load_policy(tmp_path / "run"),
        tmp_path / "a.onnx",
        tmp_path / "a.csv",
    )
    adaptlam.export_policy(policy, onnx, guard=True)
    loop, minutes = GuardedLoop(onnx, lambda seen: [[-0.9]], 0.9, log), iter(range(999))

    def steps(count, seen=(0.1, 0.1), **how):
        times = (
            pd.Timestamp("2026-01-01") + pd.Timedelta(minutes=next(minutes)) for _ in range(count)
        )
        readings = {"observation 1": seen[1], "observation 0": seen[0]}
        return [float(loop.step(time, readings, **how)[0]) for time in times]

    wanted = float(policy.act([0.1, 0.1])[0])
    assert steps(RAMP + 1) == pytest.approx(np.linspace(0.9, wanted, RAMP + 1), abs=1e-5)
    assert steps(RAMP + 1, (50, 0)) == pytest.approx(np.linspace(wanted, -0.9, RAMP + 1), abs=1e-5)
    back = steps(HOLD + RAMP)
    assert back[:HOLD] == pytest.approx([-0.9] * HOLD) and back[-1] == pytest.approx(
        wanted, abs=1e-5
    )
    assert steps(2, (np.nan, 0)) == pytest.approx([wanted] * 2, abs=1e-5)
    assert steps(RAMP + 1, on_trial=False, dither=0.05)[-1] == pytest.approx(-0.85)

    logs = adaptlam.load(log, columns="controller=Controller")
    assert (logs.episodes, logs.period, logs.observation_shape) == (2, 60, (2,))
    assert logs.controllers.tolist() == ["policy"] * (3 * RAMP + HOLD + 1) + ["PI"] * RAMP

    (tmp_path / "other.csv").write_text("a,b\n")
    with pytest.raises(ValueError, match="other columns"):
        GuardedLoop(onnx, None, 0, tmp_path / "other.csv")
