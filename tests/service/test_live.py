"""One real service with its own Ray, used from the command line, Python and a browser."""

import ipaddress
import json
from contextlib import suppress

import numpy as np
import psutil
import pytest

import adaptlam
from adaptlam.prediction.history.store import Store
from experiments.resilience import rig
from tests import pages, samples
from tests.commands import invoke

ALARM = "<img src=x onerror=document.title='hijacked'>"


@pytest.fixture(scope="module")
def service(tmp_path_factory, ray_cluster):
    """Another Ray runs beside its own, and must get none of its jobs or ports."""
    env = samples.users_variables()
    with rig.Service(tmp_path_factory.mktemp("service"), env=env) as service:
        service.data = rig.datasets(service.folder)
        yield service
        others = rig.family(service.process)
        service.process.terminate()
        assert "Traceback" not in rig.finish(service.process, 130)
        assert rig.survivors(others) == []


@pytest.fixture(scope="module")
def page(service, chromium):
    from playwright.sync_api import sync_playwright

    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.set_default_timeout(120_000)
        yield page


def sockets(service):
    for process in (service.process, *rig.family(service.process)):
        with suppress(psutil.Error):
            yield from process.net_connections("inet")


def test_a_job_from_the_page_to_its_policy(service, page, tmp_path):
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(service.url)
    page.get_by_label("Token").fill("wrong")
    page.get_by_text("Sign in").click()
    page.get_by_text("The token is missing or wrong").wait_for()
    page.get_by_label("Token").fill(service.token)
    page.get_by_text("Sign in").click()
    page.get_by_label("Target data").set_input_files(service.data["target"])
    page.get_by_label("Source data").set_input_files(service.data["source"])
    page.get_by_label("Name").fill(ALARM)
    page.get_by_label("Other settings").fill('{"stepz": 1}')
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("Did you mean 'steps'").wait_for()
    page.get_by_label("Other settings").fill(
        json.dumps(rig.SMALL | {"trials": 5, "method": "plain"})
    )
    page.get_by_role("button", name="Submit").click()
    page.locator("#job-state", has_text="Searching").wait_for()
    ends = [end for found in sockets(service) for end in (found.laddr, found.raddr) if end]
    assert service.port in {end.port for end in ends}
    assert all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    page.locator("#curve circle").first.wait_for()
    page.get_by_role("button", name="Open report").click()
    page.frame_locator("iframe").get_by_text("Regret and cost", exact=True).wait_for()
    page.get_by_role("button", name="Close").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download policy").click()
    download.value.save_as(tmp_path / "policy")
    page.locator("#scatter circle").first.wait_for()
    counts = [page.locator(f"#{plot} circle").count() for plot in ("curve", "scatter")]
    assert (counts, page.title(), errors) == ([5, 2], "adaptlam jobs", [])
    assert page.locator("#jobs button").all_text_contents() == [ALARM]
    assert all(url.startswith((service.url, "data:", "blob:")) for url in asked)

    (job,) = service.client.jobs()
    result = service.client.result(job.id)
    assert service.client.assessment(job.id) == result.assessment
    assert page.locator("#verdict").text_content().lower().startswith(result.assessment.verdict)
    assert (job.attempts, job.predicted, job.searched) == (
        2,
        result.predicted.lam,
        result.searched.lam,
    )
    assert service.client.curve(job.id) == [
        (t.lam, pytest.approx(t.score)) for t in result.searched.trials
    ]
    assert adaptlam.load_policy(tmp_path / "policy").lam == result.policy.lam


def test_the_manuals_example_and_then_the_command_line(service, tmp_path, monkeypatch):
    """Both find the token in the service's home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADAPTLAM_SERVER", service.url)
    monkeypatch.setenv("ADAPTLAM_HOME", str(service.folder / "home"))
    taught = sum(entry.teaches for entry in Store().entries())
    arrays = {"observations": np.eye(60), "actions": np.arange(60) % 2, "rewards": np.ones(60)}
    misfit = service.client.submit(
        arrays | {"terminals": np.ones(60)}, service.data["source"], **rig.SMALL
    )

    samples.pendulum_files()
    names, brief = {}, "steps=4, hidden=8, episodes=1, seeds=1, trials=2, folds=2"
    exec(pages.example("docs/service.md", "python").replace("steps=2000", brief), names)
    job_id, result = names["job"].id, names["result"]
    assert names["policy"].lam == result.policy.lam
    assert result.predicted.calibrated.history.entries == taught
    assert Store().entries()[-1].name.endswith(job_id)

    assert json.loads(invoke("jobs", "--json").stdout)["jobs"][0]["state"] == "succeeded"
    assert "Searching for λ: done" in invoke("jobs", "logs", job_id).stdout
    assert "nothing to cancel" in invoke("jobs", "cancel", job_id, status=2).stderr
    assert "Another service is using" in invoke("serve", "--port", 0, status=2).stderr
    line = "submit", *rig.flags(service.data | rig.SMALL | {"key": "once"})
    new = invoke(*line).stdout.strip()
    invoke("jobs", "cancel", new)
    assert f"Job {new} was cancelled" in invoke(*line, "--wait", status=1).stderr
    with pytest.raises(
        adaptlam.RunError, match=r"failed\. The target .* has observations of shape"
    ):
        service.client.wait(misfit.id)
