"""The suite's Ray, and the rule that only a test marked `ray` may use one."""

import os
from pathlib import Path

import pytest

from tuners import cluster

# Ray's workers yield to every other process by default, and so starve on a busy machine.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
REFUSAL = "This test uses Ray: give it the ray_cluster fixture, or mark it with pytest.mark.ray."


@pytest.fixture(scope="session")
def ray_cluster():
    """One real Ray for the whole suite, with a logical GPU to schedule on.

    It has one CPU, because each worker of each search spends seconds importing. A test that needs
    trials side by side asks for half a CPU each.
    """
    with cluster.local(cpus=1, gpus=1):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Covers the test's fixtures of every scope, and the processes that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("ray"):
            for start in ("connect", "private"):
                patch.setattr(cluster, start, lambda *_, **__: pytest.fail(REFUSAL))
            patch.setenv("PYTHONPATH", str(Path(__file__).with_name("no_ray")), prepend=os.pathsep)
        return (yield)
