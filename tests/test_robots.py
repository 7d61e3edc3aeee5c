"""The study of robots: its tasks, its arithmetic, and one whole case at a tiny size."""

import io
import zipfile

import numpy as np
import pytest
import torch

from adaptlam import InputError
from adaptlam.runs.rundir import RunDir
from experiments.robots import case, study
from experiments.robots.datasets import logged_return, read_actor
from experiments.robots.plan import read_plan
from experiments.robots.table import tables
from experiments.robots.tasks import Task, factory
from tests import samples
from tests.pages import ROOT

CPU, FULL = (read_plan(ROOT / f"experiments/robots/{name}.yaml") for name in ("cpu", "full"))


@pytest.fixture
def actor(tmp_path):
    """A random one, stored as Stable-Baselines3 stores a TQC agent."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first, second, last = (torch.nn.Linear(*sizes) for sizes in ((11, 8), (8, 8), (8, 3)))
    layers = {"actor.latent_pi.0": first, "actor.latent_pi.2": second, "actor.mu": last}
    content = io.BytesIO()
    torch.save(
        {f"{n}.{k}": v for n, x in layers.items() for k, v in x.state_dict().items()}, content
    )
    with zipfile.ZipFile(tmp_path / "Hopper-v3.zip", "w") as archive:
        archive.writestr("policy.pth", content.getvalue())
    return lambda x: last(second(first(x).relu()).relu()).tanh().detach().numpy()


def test_an_actor_is_read_from_its_archive(actor, tmp_path):
    seen = torch.linspace(-1, 1, 11)
    assert read_actor(tmp_path / "Hopper-v3.zip")(seen.numpy()) == pytest.approx(
        actor(seen), abs=1e-6
    )


def test_the_kinematic_hopper_has_the_published_limits():
    limits = np.degrees(factory("hopper", "kinematic")().unwrapped.model.jnt_range[3:])
    assert limits.ravel() == pytest.approx([-0.15, 0, -150, 0, -18, 18])


def test_the_logs_return_leaves_out_an_episode_that_was_cut():
    data = samples.pair().target
    assert logged_return(data) == pytest.approx(data.returns()[::2].mean())


def test_the_study_files_have_their_cases():
    assert (len(CPU.cases), len(FULL.cases)) == (6, 270)


def planted(task, seed, **scores):
    """A case with these normalised scores, and 20 in its other rows."""
    low, high = {"hopper": (-26.336, 3234.3), "walker2d": (10.079, 3257.51)}[task.robot]
    returns = {name: low + (high - low) * scores.get(name, 20) / 100 for name in case.ROWS}
    about = {"kept": "clone, logs alone", "lam": 0, "verdict": "unknown", "logged": high}
    return case.Case(task=task, seed=seed, returns=returns | {"dara": None}, **about)


def test_the_tables_by_hand():
    hopper, walker = Task("hopper", "gravity", "actor"), Task("walker2d", "kinematic", "medium")
    cases = [planted(hopper, seed, default=49 + seed) for seed in range(3)]
    cases += [planted(walker, seed, default=16) for seed in range(3)]
    # Its seed has not finished the other task.
    text = tables([*cases, planted(hopper, 3, default=1000)], [hopper, walker])
    # The sums are 65, 66 and 67, and Student's t for three values is 4.30.
    sums = [200, 40, 40, 40, 0, 40, 40]
    assert f"| Sum | {' | '.join(f'{x}.0 ± 0.0' for x in sums)} | 66.0 ± 2.5 |" in text


@pytest.mark.slow
def test_a_study_goes_on_after_a_failure_and_keeps_to_its_protocol(actor, tmp_path, monkeypatch):
    plan, out = CPU.miniature().model_copy(update={"robots": ["hopper"]}), tmp_path / "study"
    with pytest.raises(InputError, match=r"has no hopper_gravity_0\.5_medium\.hdf5"):
        study.run(plan, tmp_path, out, 1)
    assert not out.exists()

    plan = plan.model_copy(update={"changes": ["gravity"], "logs": ["actor"]})
    monkeypatch.setattr("adaptlam.methods.scored.USUAL_ROWS", 200_000)
    with monkeypatch.context() as patch:
        patch.setattr("adaptlam.train", None)
        assert "failed: TypeError" in study.run(plan, tmp_path, out, 1)[0]
    # What the failed attempt finished is not done again.
    monkeypatch.setattr("adaptlam.methods.scored.minimise", None)
    assert study.run(plan, tmp_path, out, 1) == []
    found = RunDir(out).read("cases/hopper-gravity-actor-from-actor-0.json", case.Case)
    assert found.returns.keys() == set(case.ROWS)
    assert f"| {found.task.score(found.returns['otdf']):.1f} |" in (out / "tables.md").read_text()
    policies = {path.name.partition("-lambda")[0] for path in out.rglob("*-seed-0.safetensors")}
    assert {"igdf-25", "otdf", "bc"} <= policies and "igdf" not in policies

    monkeypatch.setattr(study, "run_case", None)
    assert study.run(plan, tmp_path, out, 1) == []
    with pytest.raises(InputError, match="other settings or sizes"):
        study.run(plan.model_copy(update={"target_rows": 200}), tmp_path, out, 1)
