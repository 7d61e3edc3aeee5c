"""A job's verdict, its cost limit and the assess command."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import adaptlam
from adaptlam.assessment.assessor import Assessor
from adaptlam.cli.commands import app
from adaptlam.data.io import save
from adaptlam.jobs.assess import with_run_settings
from adaptlam.jobs.objective import PackObjective
from tests import plant

pytestmark = pytest.mark.slow

OPTIONS = plant.QUICK | {"history": "none", "method": "plain", "learning_rate": 1e-2}


def named(data, **changes):
    return replace(data, observation_names=("level", "<lag>"), action_names=("valve",), **changes)


LOGS, SOURCE = named(plant.logs(200, 0)), named(plant.logs(1000, 1, offset=0.05))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assessed")
    save(LOGS, folder / "march.npz")
    save(SOURCE, folder / "twin.npz")
    options = OPTIONS | {"lam": 0.5, "steps": 200, "out": folder / "a"}
    adaptlam.train(folder / "march.npz", folder / "twin.npz", **options)
    return folder / "a"


def command(*words):
    app([str(word) for word in words], standalone_mode=False)


def test_a_job_ends_with_a_verdict_that_the_command_repeats(run, capsys):
    found = adaptlam.load_result(run).assessment
    assert (found.verdict, found.target, found.source) == ("better", "march.npz", "twin.npz")
    command("assess", run, "--json")
    again = json.loads(capsys.readouterr().out)
    assert (again["verdict"], again["estimate"]) == ("better", pytest.approx(found.estimate))
    command("report", run)
    page, text = (run / "report.html").read_text(), capsys.readouterr().out
    for shown in (page, text):
        assert shown.index("Better") < shown.index("march.npz") < shown.index("In an episode")
    assert "<lag>" not in page and "<figcaption>&lt;lag&gt;" in page


def test_columns_in_another_order_are_matched_by_name(run):
    def swapped(data):
        return replace(
            data, frames=data.frames[:, ::-1].copy(), observation_names=("<lag>", "level")
        )

    found = adaptlam.assess(adaptlam.load_policy(run), swapped(LOGS), swapped(SOURCE))
    assert found.estimate == pytest.approx(adaptlam.load_result(run).assessment.estimate, abs=0.2)


def test_a_run_is_assessed_with_all_its_data_settings(tmp_path, brief):
    for name, data in (("logs", LOGS), ("twin", SOURCE)):
        table = pd.DataFrame(data.observations, columns=["Füllhöhe", "Verzögerung"])
        table = table.assign(action=data.actions, reward=data.rewards, episode=data.episode_ids)
        table.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp1252")
    reading = {"encoding": "cp1252", "columns": "observations=Füllhöhe,Verzögerung"}
    options = OPTIONS | reading | {"lam": 0.5, "steps": 2, "target_size": 90, "source_size": 99}
    run = tmp_path / "run"
    stored = adaptlam.train(tmp_path / "logs.csv", tmp_path / "twin.csv", out=run, **options)
    assert adaptlam.assess(run).ranges == stored.assessment.ranges
    other = with_run_settings(run, {"target": "april.csv"})
    assert (other["encoding"], other["source_size"]) == ("cp1252", 99)
    assert "target_size" not in other


def fail_once(monkeypatch):
    def assess(*given):
        monkeypatch.undo()
        raise MemoryError("no room")

    monkeypatch.setattr(Assessor, "assess", assess)


def test_a_failure_in_assessing_keeps_the_policy_and_is_tried_again(tmp_path, monkeypatch):
    def job():
        return adaptlam.train(LOGS, SOURCE, lam=0.5, out=tmp_path, **OPTIONS | {"steps": 2})

    fail_once(monkeypatch)
    with pytest.warns(RuntimeWarning, match="no room"):
        failed = job().assessment
    assert failed.verdict == "unknown" and "MemoryError" in failed.reasons[0]
    assert "Repeat the command" in failed.advice and adaptlam.load_policy(tmp_path).lam == 0.5
    monkeypatch.delattr(PackObjective, "advance")
    assert job().assessment.basis == adaptlam.load_result(tmp_path).assessment.basis == "model"
    assert "MemoryError" not in (tmp_path / "report.html").read_text()
    # Once it has succeeded, it is done.
    monkeypatch.delattr(Assessor, "assess")
    (tmp_path / "result.json").unlink()
    assert job().assessment.basis == "model"


def test_a_verdict_on_another_policy_is_not_taken_over(tmp_path, brief):
    options = OPTIONS | {"lam": 0.5, "steps": 2, "out": tmp_path}
    own = adaptlam.train(LOGS, SOURCE, **options).assessment
    other = own.model_dump() | {"format": 1, "seed": 7, "verdict": "better"}
    (tmp_path / "assessment.json").write_text(json.dumps(other))
    (tmp_path / "result.json").unlink()
    assert adaptlam.train(LOGS, SOURCE, **options).assessment == own


def test_a_bug_in_assessing_fails_any_test_of_a_job(tmp_path, monkeypatch, brief):
    monkeypatch.delattr(Assessor, "objection")
    with pytest.raises(RuntimeWarning, match="AttributeError"):
        adaptlam.train(LOGS, SOURCE, lam=0.5, out=tmp_path, **OPTIONS | {"steps": 2})


def test_the_model_picks_among_candidates_and_only_when_asked(tmp_path):
    options = OPTIONS | {"lam": "1,0"}
    backward = named(plant.logs(600, 1, gain=-1))
    picked = adaptlam.train(LOGS, backward, score_by="model", out=tmp_path / "a", **options)
    assert (picked.scoring, picked.scorer, picked.policy.lam) == ("offline", "model", 0)
    unasked = adaptlam.train(LOGS, backward, out=tmp_path / "b", **options)
    assert (unasked.policy, unasked.assessment.candidate) == (None, "λ = 0")


def test_a_cost_limit_changes_the_pick_or_is_said_to_be_out_of_reach(tmp_path, monkeypatch):
    # The logs pay for a high level, which sets off alarms, and the source for a low one.
    logs, source = (
        replace(data, rewards=sign * level, costs=(level > 0.3).astype("f4"))
        for data, sign in ((LOGS, 1), (SOURCE, -1))
        for level in [data.next_observations[:, 0]]
    )

    def options(limit):
        return OPTIONS | {"lam": "0,1", "max_cost": limit, "out": tmp_path / str(limit)}

    def job(limit):
        result = adaptlam.train(logs, source, **options(limit))
        return result.policy.lam, result.assessment.within_limit, len(result.warnings)

    # A check that fails has chosen nothing, so the repeat below chooses again.
    fail_once(monkeypatch)
    with pytest.warns(RuntimeWarning, match="no room"):
        failed = adaptlam.train(logs, source, **options(4)).assessment
    assert failed.within_limit is False and "no room" in failed.reasons[0]
    assert [job(limit) for limit in (20, 4, -1)] == [(0, True, 0), (1, True, 0), (1, False, 1)]
    with pytest.raises(adaptlam.InputError, match="has no costs"):
        adaptlam.train(LOGS, SOURCE, max_cost=1, out=tmp_path / "none", **OPTIONS)
