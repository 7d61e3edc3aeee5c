"""The service's page in Chromium, on one real service whose jobs are small and so need no Ray."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import adaptlam
from adaptlam.envs.guarded_loop import GuardedLoop
from experiments.resilience import rig
from tests import samples

PHONE, DESK = {"width": 390, "height": 667}, {"width": 1280, "height": 900}
NAME = "<img src=x onerror=document.title='hijacked'> an oven with a long name"
READING = {"Columns": "observations=Température; actions=heat; rewards=gain", "Encoding": "cp1252"}
BRIEF = {"steps": 10, "hidden": 8, "batch_size": 16, "seeds": 1, "gamma": 0.5, "folds": 2}
BRIEF |= {"tuner": "grid", "grid": [0.2, 0.8], "method": "plain"}
ROUND = {"lam": 0.9, "method": "plain", "memory": 0, "steps": 300, "gamma": 0.5, "batch_size": 64}
ROUND |= {"hidden": 16, "learning_rate": 0.01, "folds": 2}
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
    page.get_by_label("Job").first.select_option("tune")
    page.get_by_label("Target data").set_input_files(service.folder / target)
    page.get_by_label("Source data").set_input_files(service.folder / "sim.csv")
    page.get_by_label("Other settings").fill(json.dumps(more))
    for label, text in fields.items():
        page.get_by_role("textbox", name=label, exact=True).fill(text)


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
    rows = page.locator("#figures table").last.locator("tbody tr").all_inner_texts()
    ranked = sorted(result.predicted.sources, key=lambda source: source.corrected_error)
    assert [row.split("\t")[::2] for row in rows] == [[own.name, own.verdict] for own in ranked]
    # Two λ, on both sources alike and on each alone.
    assert page.locator("#curve polyline").count() == 3
    assert [page.locator(f"#{plot} circle").count() for plot in ("curve", "scatter")] == [6, 2]


def test_the_page_names_the_lambda_of_the_policy_that_it_gives(page, tmp_path):
    file = saved(page, page.get_by_role("button", name="Download policy"), tmp_path)
    said = re.search(r"has λ = ([\d.]*\d)", page.locator("#saved").text_content())[1]
    assert float(said) == pytest.approx(adaptlam.load_policy(file).lam, abs=0.0051)
    assert float(page.locator("tr.chosen td").last.text_content()) == float(said)


def test_a_report_is_drawn_each_time_it_is_opened_and_leaves_no_history(page, service, finished):
    def escape_from_inside():
        page.frame_locator("iframe").get_by_role("heading", level=1).click()
        page.keyboard.press("Escape")

    page.evaluate("history.replaceState(null, '', '#')")
    page.evaluate(f"history.pushState(null, '', '#job={finished}')")
    for close in (
        page.get_by_role("button", name="Close").click,
        lambda: page.keyboard.press("Escape"),
        escape_from_inside,
    ):
        page.get_by_text("Open report").click()
        assert "oven.csv" in report_is_drawn(page)
        close()
        expect(page.locator("#viewer")).to_be_hidden()
        page.wait_for_url(f"{service.url}/#job={finished}")
    page.go_back()
    assert finished not in page.url


def test_a_slow_report_says_that_it_is_loading(page):
    held = []
    page.route("**/report", lambda route: held.append(route), times=1)
    page.get_by_text("Open report").click()
    expect(page.get_by_text("Loading the report")).to_be_visible()
    rig.until(lambda: page.wait_for_timeout(20) or held)[0].continue_()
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
    link = page.locator("#jobs").get_by_role("link", name=first)
    link.press("Enter")
    expect(page.locator("tr.chosen a")).to_have_text(first)
    expect(link).to_be_focused()
    assert len(list(service.client.jobs())) == before + 2


def test_bad_data_is_refused_at_once_by_its_name_and_in_terms_of_the_form(page, service):
    before, notes = len(list(service.client.jobs())), service.folder / "--steps.txt"
    notes.write_text("Dear colleague,\nthe logs will follow.\n")
    fill(page, service, LONG, target=notes.name)
    assert press_submit(page).startswith("--steps.txt: ")
    fill(page, service, LONG)
    assert re.fullmatch(r"oven\.csv: .*--encoding is the field Encoding\.\)", press_submit(page))
    page.get_by_label("Encoding").fill("cp1252")
    assert press_submit(page).endswith("(On this page, --columns is the field Columns.)")
    page.get_by_label("Other settings").fill('{"bf16": true}')
    assert press_submit(page).endswith('--device is "device" in Other settings.)')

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


ROLES = {
    "Level (m)": "measurement",
    "Valve (%)": "actuator",
    "Wanted (m)": "set-point of Level",
    "Draw": "disturbance",
}


def run_tank(act, steps, seed):
    """Rows of a tank's historian. `act` takes the time and the readings."""
    rng, level, draw, rows = np.random.default_rng(seed), 1.0, 0.0, []
    for step in range(steps):
        time = pd.Timestamp(f"2026-0{1 + seed}-01") + pd.Timedelta(minutes=step)
        seen = {"Level (m)": level, "Wanted (m)": 1 + step // 10 % 2 / 2, "Draw": draw}
        rows.append(
            [time, *seen.values(), valve := float(np.clip(np.ravel(act(time, seen))[0], 0, 100))]
        )
        level += valve / 100 - 0.4 * level - 0.1 * draw + 0.01 * rng.normal()
        draw = 0.9 * draw + 0.2 * rng.normal()
    return pd.DataFrame(rows, columns=["Timestamp", *seen, "Valve (%)"])


def sluggish(seen):
    return 40 + 10 * (seen["Wanted (m)"] - seen["Level (m)"])


def finishes(page, service):
    job_id = submit(page)
    service.client.wait(job_id)
    expect(page.locator("#job-title")).to_contain_text(job_id)
    expect(page.locator("#verdict")).to_be_visible()
    return job_id


def fits(page, name):
    """Set SCREENSHOTS to a folder to look at each step."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{page.viewport_size['width']}-{name}.png", full_page=True)
    for frame in page.frames:
        assert frame.evaluate("document.documentElement.scrollWidth <= innerWidth"), name


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_a_whole_round(page, service, size, tmp_path):
    page.set_viewport_size(size)
    rng, history, trial = (
        np.random.default_rng(size["width"]),
        tmp_path / "tank.csv",
        tmp_path / "trial.csv",
    )
    run_tank(lambda _, seen: sluggish(seen) + 6 * rng.normal(), 240, 0).to_csv(history, index=False)
    run_tank(lambda *_: rng.uniform(10, 90), 400, 2).to_csv(
        source := tmp_path / "rig.csv", index=False
    )

    page.get_by_label("Target data").set_input_files(history)
    expect(page.locator("#problem")).to_contain_text("No column is named as actions")
    for title, role in ROLES.items():
        page.get_by_label(f"Role of {title}").select_option(label=role)
        expect(page.locator("#reading")).to_have_attribute("aria-busy", "false")
    reward = page.get_by_role("textbox", name="Reward")
    reward.fill("-abs(next.Levle - next.Wanted)")
    expect(page.locator("#problem")).to_contain_text("Did you mean 'Level'")
    reward.fill("-abs(next.Level - next.Wanted) - 0.0001 * Valve")
    expect(page.locator("#findings")).to_contain_text("Its term -0.0001 * Valve is −0.004")
    page.get_by_label("Source data").set_input_files(source)
    page.get_by_label("Horizon").fill("20")
    page.get_by_label("Algorithm").select_option("iql")
    page.get_by_label("Other settings").fill(json.dumps(ROUND))
    fits(page, "form")
    first = finishes(page, service)
    fits(page, "card")
    page.get_by_text("Open report").click()
    report_is_drawn(page)
    assert (
        page.frame_locator("iframe").locator("#period figcaption").all_inner_texts() == [*ROLES][:2]
    )
    fits(page, "report")
    page.keyboard.press("Escape")

    onnx = saved(page, page.get_by_role("button", name="Download guarded ONNX"), tmp_path)
    loop = GuardedLoop(onnx, sluggish, 40, trial)
    run_tank(lambda time, seen: loop.step(time, seen, time.hour < 2), 180, 1)
    page.get_by_role("button", name="Assess with new logs").click()
    expect(page.get_by_label("Horizon")).to_have_value("20")
    page.get_by_label("Target data").set_input_files(trial)
    page.get_by_label("Role of Controller").select_option(label="controller's name")
    page.get_by_label("Baseline").fill("PI")
    measured = finishes(page, service)
    expect(page.locator("#verdict")).to_have_text("Better: the policy beat PI in the trial.")
    expect(page.locator("#figures")).to_contain_text("Gain over PI")
    fits(page, "trial")

    page.get_by_role("button", name="Train again with new logs").click()
    expect(page.get_by_label("Baseline")).to_have_value("PI")
    expect(page.get_by_label("Role of Controller")).to_have_value("controller")
    page.get_by_label("Cost", exact=True).fill("Valve")
    page.get_by_label("Cost limit").fill("1")
    second = finishes(page, service)
    result = service.client.result(second)
    assert (result.target_name, result.algo) == ("tank.csv + trial.csv", "iql")
    assert [own.controller for own in result.assessment.trial.controllers] == ["PI", "policy"]
    for place in ("#verdict", "tr.chosen td.worse"):
        expect(page.locator(place)).to_contain_text("may break the cost limit")
    fits(page, "second")

    row, home = history.read_bytes().splitlines()[9], service.folder / "home"
    for job_id in (first, measured, second):
        assert any(row in path.read_bytes() for path in (home / "service/data").iterdir())
        page.locator("#jobs").get_by_role("link", name=job_id).click()
        expect(page.locator("#job-title")).to_have_text(job_id)
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="Remove job").click()
        expect(page.locator("#jobs")).not_to_contain_text(job_id)
    assert not any(row in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert not any(job_id in str(path) for path in home.rglob("*") for job_id in (first, second))
