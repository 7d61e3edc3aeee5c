"""What each release stored opens whole, and repeating a run's command still resumes it."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import adaptlam
from tests import samples
from tests.commands import invoke
from tests.release import a696830, ec600f0, making
from tests.tuners.without_workers import without_workers

pytestmark = pytest.mark.slow

# These follow the clock, the folder, or the format and content of the shipped prior.
INCIDENTAL = {"cpu_seconds", "origin", "digest", "prior"}
MARK = 10_000


def stored_by(*releases):
    names = [release.ARCHIVE.name.partition(".")[0] for release in releases]
    return pytest.mark.parametrize("release", releases, ids=names, indirect=True)


@pytest.fixture(params=[a696830, ec600f0], ids=["a696830", "ec600f0"])
def release(request, tmp_path, monkeypatch):
    """Works in the release's unpacked archive, and gives its maker."""
    with tarfile.open(request.param.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADAPTLAM_HOME", str(tmp_path / "home"))
    return request.param


def read(path):
    return json.loads(Path(path).read_text())


def as_json(record):
    return json.loads(record.model_dump_json())


def assert_holds(new, old, tolerance=0, where=""):
    """All of `old` is in `new`, which may have gained keys and named rows."""
    if isinstance(old, dict):
        for key in old.keys() - {"format"} - (INCIDENTAL | {"warnings"} if tolerance else set()):
            assert key in new, f"{where}/{key} is gone"
            assert_holds(new[key], old[key], tolerance, f"{where}/{key}")
    elif where.endswith("/comparison"):
        new, old = ({row["name"]: row for row in rows} for rows in (new, old))
        assert_holds(new, old, tolerance, f"{where}/")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, tolerance, f"{where}/{index}")
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=tolerance, abs=tolerance), where
    elif not (tolerance and where.endswith("/policy_name")):
        assert new == old, where


def assert_same_figures(new, old):
    """Within what another CPU's rounding can do."""
    assert_holds(new, old, tolerance=2e-3)


def repeat(release, name, folder, **changes):
    job, options = release.RUNS[name]
    return as_json(making.run_job(job, options | changes, f"{folder}/{name}"))


def actions(policy):
    """On observations that suit any policy of vectors."""
    size = len(policy.observation_names) or 3
    return policy.act(np.random.default_rng(0).uniform(-1, 1, (8, size)))


def test_datasets_open(release):
    rewards = read("figures.json")["rewards"]
    assert {name: adaptlam.load(name).rewards.tolist() for name in rewards} == rewards


def test_policies_act_as_they_did(release):
    probes = read("figures.json")["probes"]
    assert probes.keys() == {file.stem for file in Path("policies").iterdir()}
    for name, (observations, recorded) in probes.items():
        policy = adaptlam.load_policy(f"policies/{name}.safetensors")
        seen = np.array(observations, np.uint8 if np.ndim(observations) == 4 else None)
        assert policy.act(seen) == pytest.approx(np.array(recorded), abs=1e-4), name


def test_finished_runs_open_whole(release):
    # The sweep's policies were left out of the archive.
    for name in release.RUNS.keys() - {"sweep"}:
        run = Path("runs", name)
        old = read(run / "result.json")
        assert_holds(as_json(adaptlam.load_result(run)), old, where=name)
        assert_holds(repeat(release, name, "runs"), old, where=name)
        assert "<html" in (run / "report.html").read_text()
        chosen = adaptlam.load_policy(run)
        assert (chosen.lam, chosen.seed) == (old["policy"]["lambda"], old["policy"]["seed"])
        for row in old["comparison"]:
            kept = row.get("method") == old["policy"].get("method")
            if kept and not (row["schedule"] or row["settings"]):
                lam, seed = row["lambda"], row["seeds"][-1]
                file = run / f"policies/{row['policy_name']}-seed-{seed}.safetensors"
                found = adaptlam.load_policy(run, lam=lam, seed=seed)
                assert np.array_equal(actions(found), actions(adaptlam.load_policy(file))), name


@stored_by(ec600f0)
def test_a_run_takes_its_own_spec_file_and_refuses_other_settings(release):
    for name in ("given", "paper", "fitted-q"):
        run, job = f"runs/{name}", release.RUNS[name][0]
        # The file names the datasets where the release had them.
        data = "--target=tank.csv", "--source=simulator.csv"
        printed = invoke(job, f"{run}/spec.yaml", *data, "--out", run, "--json").stdout
        assert_holds(json.loads(printed), read(f"{run}/result.json"))
    for name, setting, value in (
        ("given", "average_last", 0.3),
        ("given", "method", "corrected"),
        ("default", "average_last", 0),
        ("fitted-q", "method", "auto"),
    ):
        with pytest.raises(adaptlam.InputError, match=f"{setting} was"):
            repeat(release, name, "runs", **{setting: value})


@stored_by(ec600f0)
def test_a_run_with_a_cost_limit_still_refuses_other_costs(release):
    ec600f0.tank(12, 0).assign(spill=1).to_csv("tank.csv", index=False)
    with pytest.raises(adaptlam.InputError, match="costs differ"):
        repeat(release, "limited", "runs")


def mark(record):
    """Gives stored work a cost that shows in the result only if the work is kept."""
    content = read(record)
    first = content.get("rows", [content])[0]
    (first if "cost" in first else first["details"])["cost"]["cpu_seconds"] = MARK
    Path(record).write_text(json.dumps(content))


@stored_by(a696830)
@pytest.mark.parametrize(("name", "record"), [("auto", "prediction"), ("sweep", "training")])
def test_an_unfinished_training_finishes(release, name, record):
    mark(f"unfinished/{name}/{record}.json")
    result = repeat(release, name, "unfinished")
    assert_same_figures(result, read(f"runs/{name}/result.json"))
    assert result["total_cost"]["cpu_seconds"] >= MARK


@stored_by(ec600f0)
@pytest.mark.parametrize("name", ["given", "spelt-out", "adaptive"])
def test_a_run_that_began_plain_and_with_its_last_weights_ends_so(release, name):
    result, before = repeat(release, name, "unfinished"), read(f"runs/{name}/result.json")
    if result["scoring"] == "offline":
        # Today's model may pick another λ, and the pick is trained again on the whole target.
        assert [row["method"] for row in result["comparison"]] == ["plain", "plain"]
        stages = (
            read(f"{folder}/{name}/training.json")["rows"] for folder in ("unfinished", "runs")
        )
        new, old = ([row["details"]["curve"]["losses"] for row in rows] for rows in stages)
        assert_holds(new, old, 1e-4)
        return
    for row in before["comparison"]:
        file = f"{name}/policies/{row['policy_name']}-seed-0.safetensors"
        new, old = (adaptlam.load_policy(f"{folder}/{file}") for folder in ("unfinished", "runs"))
        assert actions(new) == pytest.approx(actions(old), abs=1e-5)


@stored_by(ec600f0)
@pytest.mark.parametrize("name", ["default", "paper", "several", "steps"])
def test_a_run_that_had_its_prediction_trains_what_that_recommended(release, name):
    """The correction and the verdict are free to improve, so they are not compared."""
    new, old = repeat(release, name, "unfinished"), read(f"runs/{name}/result.json")
    assert_holds(new, {key: old[key] for key in ("predicted", "policy")})
    assert np.isfinite(actions(adaptlam.load_policy(f"unfinished/{name}"))).all()


@stored_by(ec600f0)
def test_a_job_keeps_its_place_in_the_history(release):
    Path("runs/default/result.json").unlink()
    repeat(release, "default", "runs")
    entries = json.loads(invoke("history", "--json").stdout)["entries"]
    assert {e["id"] for e in entries} == {e["id"] for e in read("past.json")["entries"]}


@without_workers
def test_an_unfinished_search_finishes(release, ray_cluster):
    mark("unfinished/capped/search.json")
    result, old = repeat(release, "capped", "unfinished"), read("runs/capped/result.json")
    assert_same_figures(result, {key: old[key] for key in old.keys() - {"assessment"}})
    assert result["searched"]["cost"]["cpu_seconds"] >= MARK


@stored_by(a696830)
@without_workers
def test_an_unfinished_population_finishes(release, ray_cluster, capsys):
    result = repeat(release, "population", "unfinished", progress=True)
    assert "after generation 1" in capsys.readouterr().err
    # The λ that a member gets next is drawn afresh, so only the winner's line repeats.
    new, old = (
        [row for row in found["searched"]["lineage"] if row["parent"] is None]
        for found in (result, read("runs/population/result.json"))
    )
    assert_same_figures(*([[g["lambda"], g["score"]] for g in rows] for rows in (new, old)))
    assert adaptlam.load_policy("unfinished/population").lam == result["policy"]["lambda"]


def test_the_history_opens_whole(release):
    assert_holds(json.loads(invoke("history", "--json").stdout), read("past.json"))


def test_a_study_has_nothing_left_to_do(release):
    old, runs = read("study/results.json"), sorted(Path("study/runs").iterdir())
    invoke("study", "study.yaml", "--out", "study")
    assert_holds(read("study/results.json"), old)
    assert sorted(Path("study/runs").iterdir()) == runs


@pytest.mark.ray
def test_the_service_goes_on_with_its_jobs(release, tmp_path):
    figures = read("figures.json")
    # A job's record says where its files are, and they have moved.
    with closing(sqlite3.connect("home/service/jobs.db")) as database, database:
        moved = figures["folder"], str(tmp_path.resolve())
        database.execute("UPDATE jobs SET record = replace(record, ?, ?)", moved)
    jobs = figures["jobs"]
    service = making.service("--max-running=1", variables=samples.users_variables())
    with service as address, adaptlam.Client(address) as client:
        for state in ("succeeded", "failed", "cancelled"):
            assert_holds(as_json(client.job(jobs[state]["id"])), jobs[state])
        old = read(f"home/service/runs/{jobs['succeeded']['id']}/result.json")
        assert_holds(as_json(client.result(jobs["succeeded"]["id"])), old)
        upgraded = {"score_by": "fitted-q"} if "fqe_steps" in release.SERVED else {}
        retried = client.submit(name="running", key="running", **release.SERVED | upgraded)
        assert retried.id == jobs["running"]["id"]
        resumed = as_json(client.wait(retried.id, timeout=300))
        assert_same_figures(resumed["searched"], old["searched"])
        assert_same_figures(resumed["predicted"]["xi"], old["predicted"]["xi"])
        # The first release's queued job cannot succeed.
        if release is ec600f0:
            assert client.wait(jobs["queued"]["id"], timeout=300).scorer == "fitted-q"
