import os
import time

import psutil
import pytest

from experiments.resilience import rig
from tuners import cluster
from tuners.nodes import Resources


def leave_early(folder):
    """Stop reading while a task waits for the file `go`. Returns that task's process."""
    from tuners.tasks import run_all

    def work(waits):
        if waits:
            (folder / f"{os.getpid()}.pid").touch()
        while not list(folder.glob("go" if waits else "*.pid")):
            time.sleep(0.02)
        (folder / f"ended-{waits}").touch()

    outcomes = run_all(work, [(True, ()), (False, ())], {}, Resources(0.5))
    assert next(outcomes) == (1, None)
    worker = psutil.Process(int(next(folder.glob("*.pid")).stem))
    outcomes.close()
    return worker


@pytest.mark.usefixtures("ray_cluster")
def test_tasks_left_on_a_callers_ray_are_cancelled(tmp_path):
    with cluster.connect():
        worker = leave_early(tmp_path)
    left = rig.survivors([worker], 240)
    (tmp_path / "go").touch()
    assert left == []


@pytest.mark.usefixtures("ray_cluster")
def test_tasks_on_our_own_ray_are_left_to_its_shutdown(tmp_path, monkeypatch):
    import ray

    monkeypatch.setattr(ray, "cancel", lambda *_, **__: pytest.fail("a task was cancelled"))
    try:
        leave_early(tmp_path)
    finally:
        (tmp_path / "go").touch()
    rig.until((tmp_path / "ended-True").exists)
