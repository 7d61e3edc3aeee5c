import time

import pytest

from tuners import cluster
from tuners.nodes import Resources


def leave_early(tmp_path):
    """Stop reading while a slow task runs. Returns the file that it writes if it ends."""
    from tuners.tasks import run_all

    def work(slow):
        if slow:
            (tmp_path / "started").touch()
            time.sleep(2)
            (tmp_path / "ended").touch()
        while not (tmp_path / "started").exists():
            time.sleep(0.02)

    outcomes = run_all(work, [(True, ()), (False, ())], {}, Resources(0.5))
    assert next(outcomes) == (1, None)
    outcomes.close()
    time.sleep(3)
    return tmp_path / "ended"


@pytest.mark.usefixtures("ray_cluster")
def test_tasks_left_on_a_callers_ray_are_cancelled(tmp_path):
    with cluster.connect():
        assert not leave_early(tmp_path).exists()


@pytest.mark.usefixtures("ray_cluster")
def test_tasks_on_our_own_ray_are_left_to_its_shutdown(tmp_path):
    assert leave_early(tmp_path).exists()
