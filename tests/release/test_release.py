"""What was stored with release 0.1.0 opens whole, and what was written against it still runs."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import adaptlam
from tests import samples
from tests.release import make, program
from tests.release.make import DATA, RUNS

# Settings that make a new job train as the release did.
AS_RELEASED = {"method": "plain"}
# These follow the clock, the folder, or the format and content of the shipped prior.
INCIDENTAL = {"cpu_seconds", "origin", "digest", "prior"}
MARK = 10_000


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Works in the unpacked archive, and gives the figures that the release recorded."""
    with tarfile.open(make.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADAPTLAM_HOME", str(tmp_path / "home"))
    return read("figures.json")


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


def repeat(name, out, **changes):
    job, options = RUNS[name]
    return as_json(getattr(adaptlam, job)(*DATA, out=out, **options | changes))


def test_datasets_open(stored):
    assert {name: adaptlam.load(name).rewards.tolist() for name in DATA} == stored["rewards"]


def test_policies_act_as_they_did(stored):
    assert len(stored["probes"]) == 10
    for name, (observations, actions) in stored["probes"].items():
        policy = adaptlam.load_policy(f"policies/{name}.safetensors")
        seen = np.array(observations, np.uint8 if name == "whitened" else None)
        assert policy.act(seen) == pytest.approx(np.array(actions), abs=1e-4), name


@pytest.mark.parametrize("name", [name for name in RUNS if name != "sweep"])
def test_a_finished_run_opens_whole(name):
    run = Path("runs", name)
    old = read(run / "result.json")
    assert_holds(as_json(adaptlam.load_result(run)), old)
    assert_holds(repeat(name, run), old)
    assert "<html" in (run / "report.html").read_text()
    chosen = adaptlam.load_policy(run)
    assert (chosen.lam, chosen.seed) == (old["policy"]["lambda"], old["policy"]["seed"])
    for row in old["comparison"]:
        if not (row["schedule"] or row["settings"]):
            lam, seed = row["lambda"], row["seeds"][-1]
            file = adaptlam.load_policy(
                run / f"policies/{row['policy_name']}-seed-{seed}.safetensors"
            )
            found = adaptlam.load_policy(run, lam=lam, seed=seed)
            assert np.array_equal(found.act(np.eye(3)), file.act(np.eye(3)))


def mark(record):
    """Gives stored work a cost that shows in the result only if the work is kept."""
    content = read(record)
    content.get("rows", [content])[0]["cost"]["cpu_seconds"] = MARK
    Path(record).write_text(json.dumps(content))


@pytest.mark.parametrize(("name", "record"), [("auto", "prediction"), ("sweep", "training")])
def test_an_unfinished_training_finishes(name, record):
    mark(f"unfinished/{name}/{record}.json")
    result = repeat(name, f"unfinished/{name}")
    assert_same_figures(result, read(f"runs/{name}/result.json"))
    assert result["total_cost"]["cpu_seconds"] >= MARK


def test_an_unfinished_search_finishes(ray_cluster):
    mark("unfinished/capped/search.json")
    result = repeat("capped", "unfinished/capped")
    assert_same_figures(result, read("runs/capped/result.json"))
    assert result["searched"]["cost"]["cpu_seconds"] >= MARK


def test_an_unfinished_population_finishes(ray_cluster, capsys):
    result = repeat("population", "unfinished/population", progress=True)
    assert "after generation 1" in capsys.readouterr().err
    # The λ that a member gets next is drawn afresh, so only the winner's line repeats.
    new, old = (
        [row for row in found["searched"]["lineage"] if row["parent"] is None]
        for found in (result, read("runs/population/result.json"))
    )
    assert_same_figures(*([[g["lambda"], g["score"]] for g in rows] for rows in (new, old)))
    assert adaptlam.load_policy("unfinished/population").lam == result["policy"]["lambda"]


@pytest.mark.parametrize("history", ["none", "past.json", None])
def test_predict_gives_the_same_figures(stored, history):
    """The export holds what history.db does."""
    found = adaptlam.predict(*DATA, history=history, algo="iql", **make.TINY, **AS_RELEASED)
    assert_same_figures(as_json(found), stored["predictions"][history or "past.json"])


@pytest.mark.parametrize("name", ["train", "adaptive"])
def test_train_gives_the_same_figures(name):
    changes = AS_RELEASED if name == "adaptive" else {}
    assert_same_figures(repeat(name, "new", **changes), read(f"runs/{name}/result.json"))


def test_a_grid_gives_the_same_figures(ray_cluster):
    assert_same_figures(repeat("grid", "new", **AS_RELEASED), read("runs/grid/result.json"))


def test_the_history_opens_whole():
    assert_holds(program.printed("history"), read("past.json"))


def test_a_study_has_nothing_left_to_do():
    old, runs = read("study/results.json"), sorted(Path("study/runs").iterdir())
    program.command("study study.yaml --out study")
    assert_holds(read("study/results.json"), old)
    assert sorted(Path("study/runs").iterdir()) == runs


@pytest.mark.parametrize("part", program.PARTS)
@pytest.mark.slow
def test_the_program(part):
    part()


def test_the_programs_search(ray_cluster):
    program.tune()


@pytest.mark.ray
def test_the_service_goes_on_with_its_jobs(stored, tmp_path):
    # A job's record says where its files are, and they have moved.
    with closing(sqlite3.connect("home/service/jobs.db")) as database, database:
        moved = stored["folder"], str(tmp_path.resolve())
        database.execute("UPDATE jobs SET record = replace(record, ?, ?)", moved)
    jobs = stored["jobs"]
    service = make.service(*program.SERVE, variables=samples.users_variables())
    with service as address, adaptlam.Client(address) as client:
        for state in ("succeeded", "failed", "cancelled"):
            assert_holds(as_json(client.job(jobs[state]["id"])), jobs[state])
        old = read(f"home/service/runs/{jobs['succeeded']['id']}/result.json")
        assert_holds(as_json(client.result(jobs["succeeded"]["id"])), old)
        assert client.cancel(jobs["queued"]["id"]).state == "cancelled"
        resumed = as_json(client.wait(jobs["running"]["id"], timeout=300))
        assert_same_figures(resumed["searched"], old["searched"])
        assert_same_figures(resumed["predicted"]["xi"], old["predicted"]["xi"])
        program.use_the_service(address, Path("home/service/token").read_text().strip())
