import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import adaptlam
from adaptlam import InputError
from adaptlam.prediction.history import entries
from adaptlam.prediction.history.store import SqliteHistory
from tests.prediction.test_model import too_low
from tests.samples import TINY, arrays, run

pytestmark = pytest.mark.slow

TARGET, SOURCE = arrays(), arrays(240, 1, shift=1)
PAST = [entry.model_copy(update={"id": f"job{i}"}) for i, entry in enumerate(too_low(12))]


def remember(past):
    for entry in past:
        SqliteHistory().add(entry)


def calibrated(**options):
    return adaptlam.predict(TARGET, SOURCE, method="plain", **TINY, **options).calibrated


def test_a_job_leaves_its_curve_once(tmp_path):
    options = TINY | {"lam": "0,0.5,1", "method": "plain", "seeds": 2}
    options["scorer"] = lambda policy: policy.lam + 2 * policy.seed
    for name in ("first", "again"):
        adaptlam.train(TARGET, SOURCE, out=tmp_path / name, **options)
    adaptlam.train(TARGET, SOURCE, out=tmp_path / "secret", history="none", **options)
    (entry,) = SqliteHistory().entries()
    assert (entry.name, entry.features.target_transitions) == (str(tmp_path / "again"), 120)
    assert (entry.curve, entry.noise) == (((0, 1), (0.5, 1.5), (1, 2)), 1)


def test_a_run_can_be_repeated_after_the_history_has_changed(tmp_path):
    bare = calibrated()
    same_task = {"observation_size": 3, "target_transitions": 120, "source_transitions": 240}
    remember(
        e.model_copy(update={"features": e.features.model_copy(update=same_task)}) for e in PAST
    )
    taught = adaptlam.train(TARGET, SOURCE, out=tmp_path, **TINY).predicted.calibrated
    assert (bare.history.entries, taught.history.entries) == (0, 12)
    assert taught.lam != bare.lam == calibrated(history="none").lam
    SqliteHistory().remove(["job0", "job1"])
    again = calibrated(history=tmp_path)
    assert (again.lam, again.history.digest) == (taught.lam, taught.history.digest)
    assert calibrated().history.digest != taught.history.digest


def test_the_command_lists_exports_and_removes(tmp_path):
    remember([PAST[0].model_copy(update={"name": "[bold]x"}), *PAST[1:3]])
    assert "[bold]x" in run("history").stdout
    assert run("history", "export", tmp_path / "all.json").returncode == 0
    assert run("history", "export", tmp_path / "all.json").returncode == 2
    assert entries.read(tmp_path / "all.json") == SqliteHistory().entries()
    assert "nothing was removed" in run("history", "remove", "job0", "job9").stderr
    run("history", "remove", "job1")
    assert [e["id"] for e in json.loads(run("history", "--json").stdout)["entries"]] == [
        "job0",
        "job2",
    ]
    run("history", "remove", "--all")
    assert SqliteHistory().entries() == []


def test_writers_at_once_lose_nothing():
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(SqliteHistory().add, PAST))
    assert len(SqliteHistory().entries()) == 12


def test_a_damaged_history_is_named_and_costs_no_finished_job(tmp_path):
    SqliteHistory().path.write_text("not a database, but precious" * 9)
    with pytest.raises(InputError, match=r"history\.db cannot be used.*--history none"):
        calibrated()
    assert adaptlam.train(TARGET, SOURCE, out=tmp_path, lam=0.5, **TINY).policy
    assert SqliteHistory().path.read_text().startswith("not a database")


def test_newer_formats_are_refused(tmp_path):
    with closing(sqlite3.connect(SqliteHistory().path)) as database:
        database.execute("PRAGMA user_version = 9")
    (tmp_path / "new.json").write_text('{"format": 9}')
    for history in (None, tmp_path / "new.json"):
        with pytest.raises(InputError, match="history format 9"):
            calibrated(history=history)
