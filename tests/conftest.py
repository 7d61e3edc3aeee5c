import os

import pytest
import torch
from hypothesis import settings

from tuners import cluster

pytest_plugins = ["tests.procgen_fixtures"]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Ray's workers yield to every other process by default, and so starve on a busy machine.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
# The networks here are tiny, and a second thread only gets in the way.
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """The slow files go first, so that both workers finish together."""
    slow = ("test_live", "test_tune", "test_commands", "test_docs", "test_study", "test_recovery")
    items.sort(key=lambda item: item.path.stem not in slow)


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """Keeps the tests' jobs out of the user's history."""
    ours = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADAPTLAM_HOME", str(ours))
        yield ours


@pytest.fixture(autouse=True)
def empty_history(own_home):
    (own_home / "history.db").unlink(missing_ok=True)


@pytest.fixture(scope="session")
def ray_cluster():
    """One real Ray for the whole suite, with a logical GPU to schedule on."""
    with cluster.local(cpus=2, gpus=1):
        yield
