import os
import shutil

import pytest
import torch
from hypothesis import settings

pytest_plugins = ["tests.procgen_fixtures", "tests.ray_fixtures"]
pytest.register_assert_rewrite("tests.commands")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A job outlives a failure in assessing. Here, and in the commands that tests start, it must not.
NO_HIDDEN_FAILURES = os.environ["PYTHONWARNINGS"] = "error:Assessing failed:RuntimeWarning"
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
# The networks here are tiny, and a second thread only gets in the way.
torch.set_num_threads(1)
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

MARKERS = {"ray_cluster": "ray", "chromium": "browser", "procgen_wheel": "slow", "s3": "slow"}


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", NO_HIDDEN_FAILURES)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks tests by their fixtures. Files with Ray go first, so both workers finish together."""
    for item in items:
        for fixture in MARKERS.keys() & item.fixturenames:
            item.add_marker(MARKERS[fixture])
    with_ray = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in with_ray)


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


@pytest.fixture
def brief(monkeypatch):
    """Leaves out the report and the model behind a verdict, which are most of a tiny job's time."""
    monkeypatch.setattr("adaptlam.jobs.finish.write_report", lambda run: None)
    monkeypatch.setattr("adaptlam.jobs.inputs.Inputs.can_model", False)


@pytest.fixture(scope="session")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    return program
