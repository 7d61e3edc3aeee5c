"""Interruptions, cut-off files and writes that fail. experiments/resilience has the slow ones."""

import resource

import pytest

import adaptlam
from adaptlam.data.io import save
from adaptlam.jobs import generations
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.tune import tune
from adaptlam.progress import Progress
from adaptlam.training.pack import Member, Pack
from experiments.resilience.rig import rows
from tests import samples

PAIR = samples.pair(discrete=False)


class Notes(Progress, list):
    note = list.append


def test_a_population_falls_back_past_a_cut_off_generation(ray_cluster, tmp_path, monkeypatch):
    options = samples.TINY | {
        "method": "plain",
        "tuner": "pbt",
        "trials": 2,
        "generations": 4,
        "seeds": 1,
    }
    inputs = prepare(PAIR.target, PAIR.source, options, lambda p: float(p.act([1, 0, 0])[0]))
    keep = generations.keep

    def stop_after_the_second(run, snapshot):
        keep(run, snapshot)
        if snapshot.round == 2:
            raise adaptlam.RunError("power cut")

    with monkeypatch.context() as patch, pytest.raises(adaptlam.RunError, match="power cut"):
        patch.setattr(generations, "keep", stop_after_the_second)
        tune(inputs, tmp_path, Progress())
    first, latest = rows(tmp_path)[:2], tmp_path / "generations/2.zip"
    latest.write_bytes(latest.read_bytes()[:-99])
    result = tune(inputs, tmp_path, notes := Notes())
    assert [note for note in notes if "generation" in note][1] == "Going on after generation 1."
    assert (rows(tmp_path)[:2], len(rows(tmp_path))) == (first, 8)
    assert result.searched.cost.gradient_steps == 40
    # The winner's weights went through the checkpoint whole: one run of its schedule equals it.
    line = [g for g in result.searched.lineage if g.ancestor]
    alone = Pack(PAIR, [Member(line[0].lam, 0)], inputs.spec)
    for generation in line:
        alone.set_lambdas([generation.lam])
        alone.train(5)
    assert line[-1].score == pytest.approx(inputs.scorer(alone.actors().policy(0, 0, 0)), abs=1e-6)
    assert not (tmp_path / "generations").exists()


def test_a_cut_off_policy_is_trained_again(tmp_path):
    options = samples.TINY | {"lam": 0.3, "out": tmp_path}
    adaptlam.train(PAIR.target, PAIR.source, **options)
    (policy,) = (tmp_path / "policies").iterdir()
    whole = policy.read_bytes()
    policy.write_bytes(whole[:-9])
    (tmp_path / "result.json").unlink()
    (tmp_path / ".result.json.0123abcd.tmp").write_text("{")
    adaptlam.train(PAIR.target, PAIR.source, **options)
    assert policy.read_bytes() == (tmp_path / "policy.safetensors").read_bytes() == whole
    assert not list(tmp_path.glob("*.tmp"))


@pytest.mark.slow
def test_a_write_that_fails_is_one_error_and_the_run_resumes(tmp_path):
    save(PAIR.target, tmp_path / "data.npz")
    line = "train", "--target=data.npz", "--source=data.npz", "--steps=5", "--lam=0.3", "--out=run"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    done = samples.run(*line, cwd=tmp_path, preexec_fn=limit)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "safetensors cannot be written: File too large" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("run/policies/*"))
    data = tmp_path / "data.npz"
    assert adaptlam.train(data, data, steps=5, lam=0.3, out=tmp_path / "run").policy.lam == 0.3
