"""What cannot fit in memory or nests too deeply is refused at once, under a cap on both."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import adaptlam
from adaptlam.data.io import save
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.footprint import footprint
from adaptlam.training.pack import Member, Pack
from tests import samples

PAIR = samples.pair(discrete=False)
DEEP = "[" * 100_000
DATA = ["--target=data.npz", "--source=data.npz"]
TRAIN = ["train", *DATA, "--out=run", "--lam=0.5", "--method=plain"]
HUGE = "--hidden=" + ",".join(["8192"] * 6)
CASES = [
    ([*TRAIN, HUGE, "--seeds=100"], "100 policies together would take at least"),
    ([*TRAIN, "--hidden=4096,4096", "--seeds=2"], "this process can have 3.0 GiB"),
    (
        [*TRAIN, "--batch-size=65536", "--cql-samples=100"],
        "Lower --hidden, --seeds or --batch-size",
    ),
    (["tune", *DATA, "--out=run", HUGE], "6 policies together"),
    (["predict", *DATA, HUGE], "1 policy"),
    ([*TRAIN, "--env=Pendulum-v1", f"--env-arg=g={DEEP}"], "nests over 20 levels"),
    ([*TRAIN, "aliases.yaml"], "over 1 MiB with its aliases"),
    (["predict", *DATA, "--history=deep/result.json"], "deep/result.json"),
    (["report", "deep"], "result.json is damaged"),
    (["export", "deep.safetensors", "--out=x.pt2"], "is not an adaptlam policy"),
    (["inspect", "lerobot"], "damaged"),
    (["inspect", "minari"], "damaged"),
]
# One process for all, as each would spend seconds importing.
PROGRAM = """
import json, sys
from tests.commands import invoke
print(json.dumps([invoke(*line, status=2).stderr for line in json.load(sys.stdin)]))
"""


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)


@pytest.mark.slow
def test_each_is_one_short_error(tmp_path, monkeypatch):
    save(PAIR.target, tmp_path / "data.npz")
    for name in ("deep/result.json", "lerobot/meta/info.json", "minari/data/metadata.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(DEEP)
    (tmp_path / "minari/data/main_data.hdf5").touch()
    header = json.dumps({"__metadata__": {"adaptlam_policy": DEEP}}).encode()
    (tmp_path / "deep.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    aliases = "".join(f", &{i + 1} [{', '.join([f'*{i}'] * 9)}]" for i in range(10))
    (tmp_path / "aliases.yaml").write_text(f"hidden: [&0 {'x' * 30_000}{aliases}]")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps([line for line, _ in CASES]),
        **{"capture_output": True, "text": True, "cwd": tmp_path, "preexec_fn": capped},
    )
    assert done.returncode == 0, done.stderr[-3000:]
    for said, (_, wanted) in zip(json.loads(done.stdout), CASES, strict=True):
        assert wanted in said
        assert len(said) < 400
    assert not (tmp_path / "run").exists()


def test_settings_that_nest_too_deeply_in_python_are_refused(tmp_path):
    deep = []
    for _ in range(10_000):
        deep = [deep]
    for options in ({"env": "Pendulum-v1", "env_args": {"g": deep}}, {"hidden": deep}):
        with pytest.raises(adaptlam.InputError) as refusal:
            adaptlam.train(PAIR.target, PAIR.source, out=tmp_path, **options)
        assert len(str(refusal.value)) < 400


@pytest.mark.parametrize("algo", ["cql", "iql", "td3bc"])
def test_the_estimate_of_a_packs_state_is_the_size_of_its_checkpoint(algo):
    settings = LearnerSettings(algo=algo, hidden=(128, 128), average_last=0)
    stored = len(Pack(PAIR, [Member(0.5, seed) for seed in range(3)], settings).state())
    assert footprint(PAIR.layout, settings, 3).state == pytest.approx(stored, rel=0.02)


def test_memory_that_runs_out_later_is_one_error(tmp_path, monkeypatch):
    monkeypatch.setattr(Pack, "train", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(adaptlam.RunError, match="The memory ran out"):
        adaptlam.train(PAIR.target, PAIR.source, out=tmp_path, lam=0.5, method="plain")
