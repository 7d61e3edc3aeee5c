"""Names that are not UTF-8, or that hold codes which would steer a terminal."""

import os
from pathlib import Path

import numpy as np
import pytest

import adaptlam
from adaptlam.data.io import save
from adaptlam.errors import printable
from tests import samples
from tests.commands import invoke

LATIN = os.fsdecode(b"caf\xe9")
CODES = "\x1b]0;title\x07\x9b2J"
SMALL = "--steps=4", "--hidden=8", "--batch-size=8", "--algo=iql"
pytestmark = pytest.mark.usefixtures("brief")


@pytest.fixture(autouse=True)
def in_an_odd_folder(tmp_path, monkeypatch):
    (tmp_path / LATIN).mkdir()
    monkeypatch.chdir(tmp_path / LATIN)


def write_log(name, column="x", seed=0):
    """Its error code gives a warning, which quotes the names of the file and the column."""
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.normal(size=(120, 3)), np.arange(120) % 10 == 9])
    table[5, 0] = 1e9
    header = f"obs_{column},action,reward,done"
    np.savetxt(name, table, delimiter=",", header=header, comments="", encoding="utf-8")
    return name


def said(*arguments, status=0):
    done = invoke(*arguments, status=status)
    text = done.stdout + done.stderr
    assert text.encode()
    assert not set(text) & set("\x1b\x07\x9b")
    return text


def test_odd_names_stay_text_through_a_whole_job():
    name = f"{LATIN}{CODES}"
    column = "\x1b[2J"
    target, source = write_log(f"{name}.csv", column), write_log(f"{name}2.csv", column, 1)
    line = "train", f"--target={target}", f"--source={source}", f"--out={name}", *SMALL
    shown = r"caf\xe9\x1b]0;title\x07\x9b2J.csv"
    assert shown in said(*line, "--method=plain")
    assert "already holds this run" in said(*line, "--method=plain")
    assert adaptlam.load_policy(name).act([0.0]).shape == (1,)
    assert shown in said("inspect", target, source)
    assert "Id" in said("history")
    assert "Entries written" in said("history", "export", f"{name}.json")
    assert r"obs_\x1b[2J" in said("inspect", target, "--columns=actions=nothing", status=2)
    assert shown[:-4] in said("inspect", f"{name}.npz", status=2)


@pytest.mark.parametrize("suffix", [".npz", ".h5", ".parquet"])
def test_a_file_of_any_format_may_have_such_a_name(suffix):
    data = adaptlam.load(write_log("log.csv"))
    if suffix == ".parquet":
        from pyarrow import csv, parquet

        parquet.write_table(csv.read_csv("log.csv"), "log.parquet")
        Path("log.parquet").rename(LATIN + suffix)
    else:
        save(data, Path(LATIN + suffix))
    assert adaptlam.load(Path(LATIN + suffix).resolve()).fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    "options",
    [{"tuner": "pbt"}, {"out": f"s3://runs/{LATIN}"}, {"history": "past.json"}],
    ids=["population", "bucket", "history"],
)
def test_where_such_a_name_cannot_work_it_is_refused_at_the_start(options):
    pair = samples.pair()
    with pytest.raises(adaptlam.InputError, match=r"caf\\xe9.* is not"):
        adaptlam.tune(pair.target, pair.source, scorer=len, **{"out": "run"} | options)
    assert not Path("run").exists()


def test_ordinary_text_is_left_alone():
    assert printable("λ = 0.5\tTempérature\n温度") == "λ = 0.5\tTempérature\n温度"
    assert printable("a\rb\u202ec") == r"a\rb\u202ec"
