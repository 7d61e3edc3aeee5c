"""The service's page in Chromium, on one real service whose jobs are small and so need no Ray."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import adaptlam
from experiments.resilience import rig
from tests import samples

PHONE, DESK = {"width": 375, "height": 667}, {"width": 1280, "height": 900}
NAME = "<img src=x onerror=document.title='hijacked'> an oven with a long name"
READING = {"Columns": "observations=Température; actions=heat; rewards=gain", "Encoding": "cp1252"}
BRIEF = {"steps": 10, "hidden": 8, "batch_size": 16, "seeds": 1, "gamma": 0.5, "folds": 2}
BRIEF |= {"tuner": "grid", "grid": [0.2, 0.8], "method": "plain"}
# It takes many seconds, and is cancelled long before.
LONG = BRIEF | {"pilot_steps": 6000}


def write_log(path, episodes, drift):
    """An oven to be kept near 0, in the encoding of a Windows export."""
    rng, lines = np.random.default_rng(episodes), ["Température,heat,gain,timeout"]
    for _ in range(episodes):
        x = rng.normal()
        for step in range(10):
            heat = rng.integers(2)
            lines.append(f"{x},{heat},{-x * x},{int(step == 9)}")
            x = 0.9 * x + heat - 0.5 + drift + 0.05 * rng.normal()
    path.write_text("\n".join(lines), "cp1252")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    for name, episodes, drift in (("oven", 12, 0), ("sim", 20, 0.1), ("sister", 21, 0.6)):
        write_log(folder / f"{name}.csv", episodes, drift)
    with rig.Service(folder, env=samples.users_variables()) as service:
        yield service


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture(scope="module")
def tab(browser):
    tab = browser.new_page()
    tab.set_default_timeout(120_000)
    tab.asked, tab.errors = [], []
    tab.on("request", lambda request: tab.asked.append(request.url))
    tab.on("pageerror", lambda error: tab.errors.append(error))
    return tab


@pytest.fixture
def page(tab, service, finished):
    """Loaded afresh and signed in, showing the finished job."""
    tab.set_viewport_size(DESK)
    tab.goto(f"{service.url}/#token={service.token}&job={finished}")
    tab.reload()
    tab.locator("#verdict").wait_for()
    yield tab
    for job in service.client.jobs():
        if not job.finished:
            service.client.cancel(job.id)
    assert (tab.title(), tab.errors) == ("adaptlam jobs", [])
    assert all(url.startswith((service.url, "data:", "blob:")) for url in tab.asked)


@pytest.fixture(scope="module")
def finished(tab, service):
    """The id of a job from the form, with two sources that were picked one after the other."""
    tab.goto(service.url)
    sign_in(tab, service.token)
    fill(tab, service, BRIEF, **READING, Name=NAME)
    tab.get_by_label("Source data").set_input_files(service.folder / "sister.csv")
    job_id = submit(tab)
    service.client.wait(job_id)
    return job_id


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def fill(page, service, more, target="oven.csv", **fields):
    page.get_by_label("Target data").set_input_files(service.folder / target)
    page.get_by_label("Source data").set_input_files(service.folder / "sim.csv")
    page.get_by_label("Other settings").fill(json.dumps(more))
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)


def press_submit(page):
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("button", name="Submit")).to_be_enabled()
    return page.locator("#refusal").text_content()


def submit(page):
    assert press_submit(page) == ""
    return re.search(r"ubmitted as (\w+)", page.locator("#receipt").text_content())[1]


def saved(page, button, folder):
    with page.expect_download() as download:
        button.click()
    download.value.save_as(path := Path(folder, download.value.suggested_filename))
    return path


def report_is_drawn(page):
    heading = page.frame_locator("iframe").get_by_role("heading", level=1)
    expect(heading).to_be_in_viewport()
    return heading.text_content()


def test_a_finished_job_leads_with_its_verdict_and_names_its_files(page, service, finished):
    result = service.client.result(finished)
    assert result.source_names == ("sim.csv", "sister.csv")
    title, verdict = page.locator("#job").inner_text().split("\n\n")[:2]
    assert title == f"{NAME} ({finished})"
    assert verdict.lower().startswith(f"{result.assessment.verdict}: ")
    row = page.locator("tr.chosen td").all_text_contents()
    assert row[:2] == [NAME, f"verdict: {result.assessment.verdict}"]
    rows = page.locator("#sources tbody tr").all_inner_texts()
    assert [row.split("\t")[::2] for row in rows] == [
        [source.name, source.verdict] for source in result.predicted.sources
    ]
    # Two λ, on both sources alike and on each alone.
    assert page.locator("#curve polyline").count() == 3
    assert [page.locator(f"#{plot} circle").count() for plot in ("curve", "scatter")] == [6, 2]


def test_the_page_names_the_lambda_of_the_policy_that_it_gives(page, tmp_path):
    file = saved(page, page.get_by_role("button", name="Download policy"), tmp_path)
    said = re.search(r"trained with λ\s=\s([\d.]+\d)", page.locator("#saved").text_content())[1]
    assert float(said) == pytest.approx(adaptlam.load_policy(file).lam, abs=0.0051)
    assert page.locator("tr.chosen td").last.text_content() == said


def test_a_report_is_drawn_each_time_it_is_opened(page):
    for close in (
        page.get_by_role("button", name="Close").click,
        lambda: page.keyboard.press("Escape"),
    ):
        page.get_by_text("Open report").click()
        assert "oven.csv" in report_is_drawn(page)
        close()
        expect(page.locator("#viewer")).to_be_hidden()
    page.get_by_text("Open report").click()
    report_is_drawn(page)


def test_a_job_and_its_report_have_links_and_the_report_can_be_saved(
    page, service, finished, tmp_path
):
    stored = service.folder / "home/service/runs" / finished / "report.html"
    file = saved(page, page.locator("#job").get_by_text("Save report"), tmp_path)
    assert (file.name, file.read_bytes()) == (f"{finished}.html", stored.read_bytes())
    page.get_by_text("Open report").click()
    report_is_drawn(page)
    link = page.url

    # A colleague has the link, but must sign in.
    page.evaluate("sessionStorage.clear()")
    page.reload()
    sign_in(page, service.token)
    report_is_drawn(page)
    assert page.url == link == f"{service.url}/#report={finished}"
    file = saved(page, page.locator("#viewer").get_by_text("Save report"), tmp_path / "again")
    assert file.read_bytes() == stored.read_bytes()

    page.goto(f"{service.url}/#job=../rules")
    page.get_by_text("There is no such job").wait_for()
    expect(page.locator("#job")).to_be_hidden()
    page.locator("#jobs").get_by_text(NAME).click()
    expect(page.locator("#job-title")).to_be_visible()
    assert page.url == f"{service.url}/#job={finished}"


def test_signing_out_forgets_the_token_and_a_link_brings_it_back(page, service):
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    assert (page.evaluate("sessionStorage.length"), "oven" in page.content()) == (0, False)

    page.evaluate("window.sameDocument = true")
    page.goto(f"{service.url}/#token={service.token}")
    page.get_by_text("New job").wait_for()
    assert (page.url, page.evaluate("window.sameDocument")) == (f"{service.url}/", True)


def test_a_bad_token_is_named_and_asked_for_again(page, service):
    page.get_by_role("button", name="Sign out").click()
    for token, message in ((f"“{service.token}”", "curly quote"), ("wrong", "missing or wrong")):
        sign_in(page, token)
        expect(page.locator("#trouble")).to_contain_text(message)
    page.goto(f"{service.url}/#token=%E2%80")
    expect(page.locator("#trouble")).to_contain_text("curly quote")
    sign_in(page, service.token)
    page.get_by_text("New job").wait_for()
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_second_press_makes_no_job_until_the_form_changes(page, service):
    before = len(list(service.client.jobs()))
    fill(page, service, LONG, **READING)
    first = submit(page)
    assert submit(page) == first
    assert "Already submitted" in page.locator("#receipt").text_content()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_label("Name").fill("another")
    assert submit(page) != first
    assert len(list(service.client.jobs())) == before + 2


def test_bad_data_is_refused_at_once_by_its_name_and_in_terms_of_the_form(page, service):
    before, notes = len(list(service.client.jobs())), service.folder / "--steps.txt"
    notes.write_text("Dear colleague,\nthe logs will follow.\n")
    fill(page, service, LONG, target=notes.name)
    assert press_submit(page).startswith("--steps.txt: ")
    fill(page, service, LONG)
    assert re.fullmatch(
        r"oven\.csv: .*“cp1252” in the field Encoding [^-]*-8\.", press_submit(page)
    )
    page.get_by_label("Encoding").fill("cp1252")
    assert re.fullmatch(r"oven\.csv: [^-]*=NAME” in the field Columns[^-]*", press_submit(page))
    page.get_by_label("Other settings").fill('{"bf16": true}')
    assert press_submit(page).endswith('Add "device": "cuda" in Other settings.')

    fill(page, service, LONG, target=notes.name)
    notes.unlink()
    assert "Choose it again" in press_submit(page)
    assert len(list(service.client.jobs())) == before


def test_a_source_can_be_taken_out_again(page, service):
    fill(page, service, LONG, **READING)
    page.get_by_label("Source data").set_input_files(service.folder / "sister.csv")
    page.get_by_role("button", name="Remove sim.csv").click()
    assert service.client.job(submit(page)).file_names == ["oven.csv", "sister.csv"]


def test_other_settings_cannot_overrule_a_field(page, service):
    fill(page, service, {}, **READING)
    page.get_by_label("Algorithm").select_option("iql")
    for more, field in (
        ({"algo": "td3bc"}, "Algorithm"),
        ({"env": "CartPole-v1"}, "Target environment"),
        ({"source": "other.npz"}, "Source data"),
    ):
        page.get_by_label("Other settings").fill(json.dumps(more))
        assert f"than the field {field}." in press_submit(page)
    page.get_by_label("Other settings").fill(json.dumps(LONG | {"algo": "iql"}))
    assert service.client.job(submit(page)).algo == "iql"


def test_a_phone_shows_everything_at_a_size_that_can_be_read(page):
    page.set_viewport_size(PHONE)
    page.reload()
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    name, *cells = (cell.bounding_box() for cell in page.locator("tr.chosen td").all())
    assert name["width"] > 300
    assert all(cell["x"] + cell["width"] <= PHONE["width"] for cell in cells)
    labels = page.locator("svg text").evaluate_all("all => all.map(t => t.getBoundingClientRect())")
    assert min(max(label["height"], label["width"]) for label in labels) >= 11
    page.get_by_text("Open report").click()
    report_is_drawn(page)


def test_a_phone_scrolls_to_the_new_job(page, service):
    page.set_viewport_size(PHONE)
    fill(page, service, LONG, **READING)
    job_id = submit(page)
    expect(page.locator("#job-title")).to_have_text(job_id)
    expect(page.locator("#job-title")).to_be_in_viewport(ratio=1)
