"""One real service, with small jobs and a Ray of its own, from the command line and Python."""

import ipaddress
import json
from contextlib import suppress

import psutil
import pytest

import adaptlam
from adaptlam.prediction.history.store import SqliteHistory
from experiments.resilience import rig
from tests import pages, samples
from tests.commands import invoke

# Its pilots alone would take minutes, so it is still running whenever a test gets to it.
ENDLESS = rig.SMALL | {"pilot_steps": 10**6, "method": "plain"}
SMALL_STEPS = 10**7


@pytest.fixture(scope="module")
def service(tmp_path_factory, ray_cluster):
    """Another Ray runs beside its own, and must get none of its jobs or ports."""
    folder, env = tmp_path_factory.mktemp("service"), samples.users_variables()
    with rig.Service(folder, f"--small-steps={SMALL_STEPS}", env=env) as service:
        service.data = rig.datasets(service.folder)
        yield service
        running(service, ENDLESS)
        others = rig.family(service.process)
        service.process.terminate()
        assert "Traceback" not in rig.finish(service.process, 130)
        assert rig.survivors(others) == []


def running(service, options):
    job_id = service.client.submit(**service.data, **options).id
    rig.until(lambda: service.client.job(job_id).stage)
    return job_id


def process_of(service, job_id):
    """That which holds the job's run directory, if any does."""
    for process in rig.family(service.process):
        with suppress(psutil.Error):
            if any(file.path.endswith(f"{job_id}/.lock") for file in process.open_files()):
                return process


def ended(service, job_id):
    rig.until(lambda: service.client.job(job_id).finished)
    return service.client.job(job_id)


def test_the_manuals_example_and_then_the_command_line(service, tmp_path, monkeypatch):
    """Both find the token in the service's home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADAPTLAM_SERVER", service.url)
    monkeypatch.setenv("ADAPTLAM_HOME", str(service.folder / "home"))
    taught = sum(entry.teaches for entry in SqliteHistory().entries())
    odd = {"source_names": ["\x1b[2J"], "method": "corrected", "source_size": 9}
    with pytest.raises(adaptlam.InputError, match=r"\\x1b\[2J has 9 transitions"):
        service.client.submit(**service.data, **rig.SMALL | odd)
    misfit = service.client.submit(**service.data, **rig.SMALL | {"learning_rate": 1e30})

    samples.pendulum_files()
    names, brief = {}, "steps=4, hidden=8, episodes=1, seeds=1, trials=2, folds=2, gamma=0.5"
    exec(pages.example("docs/service.md", "python").replace("steps=2000", brief), names)
    job_id, result = names["job"].id, names["result"]
    assert names["policy"].lam == result.policy.lam == service.client.job(job_id).policy_lambda
    assert (result.target_name, result.source_names) == ("target.npz", ("source.npz",))
    assert service.client.assessment(job_id) == result.assessment
    assert result.predicted.calibrated.history.entries == taught
    assert SqliteHistory().entries()[-1].name.endswith(job_id)
    assert "Starting Ray" not in service.process.log.read_text() + service.client.logs(job_id)

    assert json.loads(invoke("jobs", "--json").stdout)["jobs"][0]["state"] == "succeeded"
    assert "Searching for λ: done" in invoke("jobs", "logs", job_id).stdout
    assert "nothing to cancel" in invoke("jobs", "cancel", job_id, status=2).stderr
    assert "Another service is using" in invoke("serve", "--port", 0, status=2).stderr
    line = "submit", *rig.flags(service.data | ENDLESS | {"key": "once"})
    new = invoke(*line).stdout.strip()
    invoke("jobs", "cancel", new)
    assert f"Job {new} was cancelled" in invoke(*line, "--wait", status=1).stderr
    with pytest.raises(adaptlam.RunError, match=r"failed\. .*diverged"):
        service.client.wait(misfit.id)
    for command in ("show", "logs"):
        assert "diverged" in invoke("jobs", command, misfit.id).stdout

    line = "submit", "--based-on", job_id, "--command", "assess", "--more-logs", "source.npz"
    assert "the policy" in invoke(*line, "--out", "again").stdout
    assert "Side by side" in (tmp_path / "again/report.html").read_text()
    invoke("jobs", "remove", job_id, misfit.id)
    assert not any(entry.name.endswith(job_id) for entry in SqliteHistory().entries())
    assert "no such job" in invoke("jobs", "show", job_id, status=2).stderr


def test_a_small_job_outlives_another_and_the_server_that_forked_it(service):
    doomed, other = running(service, ENDLESS), running(service, ENDLESS)
    survivor, killed = process_of(service, other), []
    for _ in range(3):
        killed.append(rig.until(lambda: (p := process_of(service, doomed)) not in killed and p))
        killed[-1].kill()
    job = ended(service, doomed)
    assert (job.state, job.attempts, "killed 3 times" in job.error) == ("failed", 3, True)

    survivor.parent().kill()
    assert (service.client.job(other).attempts, survivor.is_running()) == (1, True)
    service.client.cancel(other)
    assert (ended(service, other).state, rig.survivors([survivor])) == ("cancelled", [])


def test_a_larger_job_starts_a_ray_that_stays_on_loopback(service):
    """tests/release follows such a job to its end."""
    job_id = running(service, ENDLESS | {"pilot_steps": SMALL_STEPS})
    assert "Joining Ray at 127.0.0.1" in service.client.logs(job_id)
    ends = []
    for process in (service.process, *rig.family(service.process)):
        with suppress(psutil.Error):
            ends += [e for c in process.net_connections("inet") for e in (c.laddr, c.raddr) if e]
    assert service.port in {end.port for end in ends}
    assert all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    service.client.cancel(job_id)
    assert ended(service, job_id).state == "cancelled"
