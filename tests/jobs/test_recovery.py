"""Interruptions, cut-off files and writes that fail. experiments/resilience has the slow ones."""

import resource
import shutil

import pytest

import adaptlam
from adaptlam.data.io import save
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.tune import tune
from adaptlam.progress import Progress
from adaptlam.runs import checkpoints
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from experiments.resilience.rig import rows
from tests import samples
from tests.tuners.without_workers import without_workers

pytestmark = pytest.mark.slow

PAIR = samples.pair(discrete=False)


class Notes(Progress, list):
    note = list.append


@without_workers
def test_a_population_falls_back_past_a_cut_off_generation(
    ray_cluster, tmp_path, monkeypatch, brief
):
    options = samples.TINY | {
        "method": "plain",
        "tuner": "pbt",
        "trials": 2,
        "generations": 4,
        "seeds": 1,
    }
    inputs = prepare(PAIR.target, PAIR.source, options, lambda p: float(p.act([1, 0, 0])[0]))
    keep = checkpoints.keep_generation

    def stop_after_the_second(run, snapshot):
        keep(run, snapshot)
        if snapshot.round == 2:
            raise adaptlam.RunError("power cut")

    with monkeypatch.context() as patch, pytest.raises(adaptlam.RunError, match="power cut"):
        patch.setattr(checkpoints, "keep_generation", stop_after_the_second)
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


def test_a_cut_off_policy_is_trained_again(tmp_path, brief):
    options = samples.TINY | {"lam": 0.3, "method": "plain", "out": tmp_path}
    adaptlam.train(PAIR.target, PAIR.source, **options)
    (policy,) = (tmp_path / "policies").iterdir()
    whole = policy.read_bytes()
    policy.write_bytes(whole[:-9])
    (tmp_path / "result.json").unlink()
    (tmp_path / ".result.json.0123abcd.tmp").write_text("{")
    adaptlam.train(PAIR.target, PAIR.source, **options)
    assert policy.read_bytes() == (tmp_path / "policy.safetensors").read_bytes() == whole
    assert not list(tmp_path.glob("*.tmp"))


def repeat(out, **options):
    job = samples.TINY | {"method": "plain", "history": "none", "algo": "iql", "steps": 4}
    return adaptlam.train(PAIR.target, PAIR.source, out=out, **job | options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    repeat(run := tmp_path_factory.mktemp("finished"), lam=0.3)
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def cut(content):
    return content[: content.index(b"\n", 30) + 1 if b"\n" in content[30:200] else 99]


def flip(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


@pytest.mark.parametrize(
    ("patterns", "damage"),
    [
        (["policy.safetensors"], cut),
        (["policy.safetensors"], flip),
        (["policy.safetensors"], None),
        (["policy.safetensors", "policies/*"], cut),
        (["policies/*"], flip),
        (["run.json", "spec.yaml", "report.html"], cut),
        (["run.json", "spec.yaml"], None),
    ],
)
def test_repeating_the_command_rebuilds_a_finished_runs_files(run, patterns, damage, request):
    if "report.html" not in patterns:
        request.getfixturevalue("brief")
    whole = {path: path.read_bytes() for pattern in patterns for path in run.glob(pattern)}
    for path, content in whole.items():
        path.write_bytes(damage(content)) if damage else path.unlink()
    if "policy.safetensors" in patterns:
        with pytest.raises(adaptlam.InputError, match="Repeat the run's command"):
            adaptlam.load_policy(run)
    repeat(run, lam=0.3)
    assert {path: path.read_bytes() for path in whole} == whole


def test_a_damaged_manifest_still_keeps_another_job_out(run):
    (run / "run.json").write_text("{")
    with pytest.raises(adaptlam.InputError, match="holds another run"):
        repeat(run, lam=0.4)
    (run / ".run.json").unlink()
    with pytest.raises(adaptlam.InputError, match="delete the whole directory"):
        repeat(run, lam=0.3)


def test_a_directory_emptied_of_its_visible_files_takes_another_job(run, brief):
    for path in run.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert repeat(run, lam=0.4).policy.lam == 0.4


def test_removing_a_damaged_record_as_advised_gives_the_same_policy(tmp_path, brief):
    repeat(tmp_path)
    policy = (tmp_path / "policy.safetensors").read_bytes()
    records = "result.json", "prediction.json", "training.json", "assessment.json"
    for name, content in zip(records, ("", "[" * 100_000, "[]", '{"format": 1}'), strict=True):
        (tmp_path / name).write_text(content)
    for name in records:
        with pytest.raises(adaptlam.InputError, match=f"{name} is damaged. Remove it"):
            repeat(tmp_path)
        (tmp_path / name).unlink()
    repeat(tmp_path)
    assert (tmp_path / "policy.safetensors").read_bytes() == policy


def test_a_policy_trained_on_the_whole_target_is_rebuilt_as_such(tmp_path, brief):
    options = {"lam": 0.3, "method": "plain", "score_by": "fitted-q"}
    repeat(tmp_path, **options)
    whole = (tmp_path / "policy.safetensors").read_bytes()
    for path in tmp_path.rglob("*.safetensors"):
        path.write_bytes(b"")
    repeat(tmp_path, **options)
    assert (tmp_path / "policy.safetensors").read_bytes() == whole


def test_a_cut_off_study_is_told_from_a_whole_one(tmp_path):
    from tuners.bayesian import export_study
    from tuners.history import History

    run, study = RunDir(tmp_path), export_study(History(), "lambda")
    for content in (study, study[:-4096], b""):
        run.folder.write("study.db", content)
        assert run.has_whole_study() == (content == study)


def test_a_run_in_bf16_can_be_claimed_again(tmp_path):
    spec, run = make_spec({"device": "cuda", "bf16": True}), RunDir(tmp_path)
    for _ in range(2):
        with run.claim(Manifest.of("train", spec, {}, {}), spec):
            assert run.manifest().settings["bf16"]


def test_a_write_that_fails_is_one_error_and_the_run_resumes(tmp_path, monkeypatch):
    # Under the limit, Python would leave cut-off bytecode for every later process.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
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
