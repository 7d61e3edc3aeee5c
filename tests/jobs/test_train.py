import json

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam import InputError, RunError
from adaptlam.data.io import save
from adaptlam.jobs.inputs import prepare
from adaptlam.runs import rundir
from adaptlam.training.pack import Pack
from tests.samples import TINY, arrays, recorded

TARGET, SOURCE = recorded("CartPole-v1", 100), recorded("CartPole-v1", 400, 1, length=1.0)
PLAIN = {"lam": 0.5, "method": "plain"}


def train(out, target=TARGET, **options):
    return adaptlam.train(target, SOURCE, out=out, **TINY | PLAIN | options)


def snapshot(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and p.name != ".lock")
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in files}


def test_auto_trains_with_the_calibrated_prediction(tmp_path):
    result, expected = (
        train(tmp_path, lam="auto"),
        adaptlam.predict(TARGET, SOURCE, method="plain", **TINY),
    )
    assert adaptlam.load_policy(tmp_path).lam == expected.calibrated.lam != expected.lam
    stored = json.loads((tmp_path / "result.json").read_text())["predicted"]
    assert stored["lambda"] == result.predicted.lam == expected.lam
    assert stored["calibrated"]["lambda"] == expected.calibrated.lam


def test_a_scorer_of_ones_own_chooses_the_policy(tmp_path):
    def scorer(policy):
        return np.float32(policy.seed - abs(policy.lam - 0.4))

    result = train(tmp_path, lam="0,0.5,1", seeds=2, scorer=scorer)
    assert [row.score for row in result.comparison] == pytest.approx([0.1, 0.4, -0.1])
    assert (result.scoring, result.policy.lam, result.policy.seed) == ("custom", 0.5, 1)
    with pytest.raises(InputError, match="the scorer differs"):
        train(tmp_path, lam="0,0.5,1", seeds=2)
    with pytest.raises(RunError, match="returned list"):
        train(tmp_path / "other", scorer=lambda policy: [1, 2])


def test_several_lambdas_with_no_environment_leave_the_choice_to_the_user(tmp_path):
    assert train(tmp_path, lam="0,0.5,1", seeds=2).policy is None
    policy = adaptlam.load_policy(tmp_path, lam=1, seed=1)
    assert (policy.lam, policy.seed) == (1, 1)
    for wanted in ({}, {"lam": 0.3}):
        with pytest.raises(InputError, match=r"policies for λ = 0, 0\.5, 1"):
            adaptlam.load_policy(tmp_path, **wanted)


def test_the_same_command_changes_nothing_and_another_is_refused(tmp_path):
    first, before = train(tmp_path), snapshot(tmp_path)
    assert train(tmp_path) == first
    with pytest.raises(InputError, match="steps was 20 and is now 21"):
        train(tmp_path, steps=21)
    with pytest.raises(InputError, match="the target data differs"):
        train(tmp_path, recorded("CartPole-v1", 100, seed=9))
    assert snapshot(tmp_path) == before


def test_other_peoples_folders_and_busy_runs_are_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    with pytest.raises(InputError, match="not empty"):
        train(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
    with (
        rundir.RunDir(tmp_path / "busy").folder.locked(),
        pytest.raises(InputError, match="Another command"),
    ):
        train(tmp_path / "busy")


def test_an_interrupted_run_resumes_after_its_last_finished_pack(tmp_path, monkeypatch):
    options = {"lam": "0,1", "seeds": 13, "env": "CartPole-v1", "episodes": 1}
    whole, original, trained = train(tmp_path / "whole", **options), Pack.train, []

    def stop_at_the_second_pack(pack, *arguments):
        trained.append(pack.lambdas[0])
        if trained == [0] * 10 + [1]:
            raise KeyboardInterrupt
        return original(pack, *arguments)

    monkeypatch.setattr(Pack, "train", stop_at_the_second_pack)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", **options)
    with pytest.raises(InputError, match="unfinished"):
        adaptlam.load_policy(tmp_path / "cut")
    resumed = train(tmp_path / "cut", **options)
    assert trained.count(0) == 10
    assert [row.seed_scores for row in resumed.comparison] == [
        r.seed_scores for r in whole.comparison
    ]


def test_a_diverged_member_is_reported_and_left_out(tmp_path, monkeypatch):
    original = Pack.train

    def poison_the_first_three(pack, *arguments):
        with torch.no_grad():
            next(pack.algorithm.parameters())[:3] = torch.nan
        return original(pack, *arguments)

    monkeypatch.setattr(Pack, "train", poison_the_first_three)
    result = train(tmp_path, lam="0,1", seeds=2, env="CartPole-v1", episodes=2)
    lost, kept = result.comparison
    assert (lost.score, lost.seeds, kept.seeds) == (None, (), (1,))
    assert kept.score == kept.seed_scores[1]
    assert (result.policy.lam, result.policy.seed) == (1, 1)
    assert "λ = 1 diverged on seed 0" in result.warnings[-1]
    assert len(list((tmp_path / "policies").iterdir())) == 1


def test_a_run_in_which_everything_diverges_fails(tmp_path):
    with pytest.raises(RunError, match=r"No policy survived.*--learning-rate"):
        train(tmp_path, learning_rate=1e9)
    assert not (tmp_path / "result.json").exists()


def test_a_collapsed_policy_is_named(tmp_path, brief):
    target, source = recorded("Pendulum-v1", 200), recorded("Pendulum-v1", 400, 1, g=6.0)
    for rate, count in ((10, 1), (1e-3, 0)):
        options = TINY | {"algo": "iql", "lam": 0.5, "learning_rate": rate, "steps": 60}
        result = adaptlam.train(target, source, out=tmp_path / str(rate), **options)
        assert sum("collapsed" in warning for warning in result.warnings) == count
        actions = adaptlam.load_policy(tmp_path / str(rate)).act(target.observations)
        assert (np.ptp(actions) < 0.01) == count


def test_a_dataset_given_twice_is_named(tmp_path):
    def twice(target, source, **options):
        return [w for w in prepare(target, source, options).warnings if "given twice" in w]

    save(SOURCE, file := tmp_path / "log.npz")
    assert "the source log.npz is the same as the target" in twice(SOURCE, file)[0]
    assert "the target (log.npz)" in twice(file, tmp_path / "." / "log.npz", target_size=100)[0]
    assert "count twice" in twice(TARGET, [SOURCE, file])[0]
    assert twice(TARGET, file) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "missing.npz"}, "missing.npz: There is no such file"),
        ({"target": arrays()}, "observations of shape"),
        (
            {"target": arrays(shape=(4,)) | {"rewards": np.full(120, np.nan)}},
            "target: 'rewards' has NaN",
        ),
        ({"lam": 1.01}, "between 0 and 1"),
        ({"stepz": 1}, "Unknown setting 'stepz'"),
        ({"env": "Nothing-v0"}, "unknown"),
        ({"env": "Pendulum-v1"}, r"shape \(3,\) but the data has \(4,\)"),
        ({"lam": "auto", "target_size": 12}, "too few to hold any out"),
        ({"address": "auto"}, "a setting of tune"),
        ({"warm_start": True}, "a setting of tune"),
        ({"lam": "adaptive", "target_size": 12}, "too few to hold any out"),
        ({"estimator": "literal"}, "tabular only"),
        ({"scorer": len, "env": "CartPole-v1"}, "without env"),
        pytest.param(
            {"device": "cuda"},
            "finds no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_damaged_and_newer_runs_are_named(tmp_path):
    train(tmp_path)
    for content, message in (('{"format": 1, "comm', "damaged"), ('{"format": 9}', "run format 9")):
        (tmp_path / "result.json").write_text(content)
        with pytest.raises(InputError, match=f"result.json.*{message}"):
            adaptlam.load_policy(tmp_path)
