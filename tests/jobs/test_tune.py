"""Whole jobs on real Ray."""

import json
import shutil

import gymnasium as gym
import numpy as np
import optuna
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv

import adaptlam
from adaptlam import InputError, RunError
from adaptlam.data.pair import Pair
from adaptlam.jobs.finish import record
from adaptlam.jobs.inputs import prepare
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.progress import Progress
from adaptlam.runs.rundir import RunDir
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from tests.samples import TINY, recorded
from tests.tuners.without_workers import without_workers

pytestmark = pytest.mark.usefixtures("ray_cluster")

TARGET, SOURCE = recorded("Pendulum-v1", 100), recorded("Pendulum-v1", 400, 1, g=5.0)
SHARED = TINY | {
    "method": "plain",
    "env": "Pendulum-v1",
    "env_args": {"max_episode_steps": 10},
    "episodes": 3,
}
OPTIONS = SHARED | {"seeds": 2, "tuner": "grid", "grid": "0.1,0.6,0.9"}


@pytest.fixture(scope="module")
def finished(ray_cluster, tmp_path_factory):
    out = tmp_path_factory.mktemp("tune")
    # The one job here whose trials run side by side.
    return out, adaptlam.tune(TARGET, SOURCE, out=out, cpus_per_trial=0.5, **OPTIONS)


def test_the_result_file_has_every_candidate(finished):
    stored = json.loads((finished[0] / "result.json").read_text())
    assert stored["format"] == 1
    assert {row["name"]: row["lambda"] for row in stored["comparison"]} == {
        "predicted": stored["predicted"]["lambda"],
        "calibrated": stored["predicted"]["calibrated"]["lambda"],
        "searched": stored["searched"]["lambda"],
        "target only": 0,
        "equal weights": 0.5,
        "source only": 1,
        "concatenation": 0.8,
    }
    assert all(
        row["interval"][0] < row["score"] < row["interval"][1] for row in stored["comparison"]
    )


def test_candidates_are_retrained_on_fresh_seeds(finished, tmp_path):
    result = finished[1]
    assert {seed for trial in result.searched.trials for seed in trial.seed_scores} == {0, 1}
    row = result.comparison[2]
    assert row.lam == max(result.searched.trials, key=lambda trial: trial.score).lam
    alone = adaptlam.train(TARGET, SOURCE, lam=row.lam, seed=2, seeds=4, out=tmp_path, **SHARED)
    assert row.seed_scores == pytest.approx(alone.comparison[0].seed_scores, rel=1e-3)


def test_regret_and_the_chosen_policy_follow_from_the_scores(finished):
    out, result = finished
    best = max(result.comparison, key=lambda row: np.mean(list(row.seed_scores.values())))
    for row in result.comparison:
        assert row.regret == pytest.approx(best.score - row.score)
    policy = adaptlam.load_policy(out)
    assert (policy.lam, policy.seed) == (best.lam, max(best.seed_scores, key=best.seed_scores.get))
    assert result.policy.score not in best.seed_scores.values()


def test_costs_count_the_pilot_and_every_trial(finished):
    costs = {row.name: row.cost for row in finished[1].comparison}
    # A pilot of half the steps; three λ on two seeds; then one policy each.
    assert costs["predicted"].gradient_steps == 10 + 20
    assert costs["searched"].gradient_steps == 20 * 3 * 2 + 20
    assert costs["target only"].gradient_steps == 20
    assert [costs[name].target_episodes for name in ("predicted", "searched")] == [0, 3 * 2 * 3]
    assert costs["searched"].cpu_seconds > costs["target only"].cpu_seconds > 0


def test_the_job_s_entry_can_teach(finished):
    out, result = finished
    record(prepare(TARGET, SOURCE, OPTIONS), result, RunDir(out), Progress())
    (entry,) = SqliteHistory().entries()
    assert (entry.teaches, entry.features.estimates.xi) == (True, result.predicted.xi)
    assert dict(entry.curve) == {row.lam: row.score for row in result.comparison}


def test_the_study_is_exported(finished):
    study = optuna.load_study(study_name="lambda", storage=f"sqlite:///{finished[0]}/study.db")
    assert study.best_params == {"lambda": finished[1].searched.lam}


@without_workers
def test_a_rerun_skips_the_finished_stages(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    for name in ("result.json", "report.html", "training.json"):
        (out / name).unlink()
    again = adaptlam.tune(TARGET, SOURCE, out=out, **OPTIONS)
    # Equal CPU seconds show that these were read back, not done again.
    assert (again.predicted, again.searched) == (finished[1].predicted, finished[1].searched)
    assert again.policy == finished[1].policy


@without_workers
def test_a_population_s_schedule_is_replayed_on_fresh_seeds(tmp_path):
    def scorer(policy):
        """A λ that no founder had scores highest, so the winner is a copy."""
        return (policy.lam not in (0.25, 0.75)) + float(policy.act([1, 0, 0])[0]) / 10

    options = TINY | {
        "method": "plain",
        "tuner": "pbt",
        "trials": 2,
        "generations": 2,
        "seeds": 1,
        "scorer": scorer,
    }
    result = adaptlam.tune(TARGET, SOURCE, out=tmp_path, compare_adaptive=True, **options)
    (_, first), (step, second) = result.searched.schedule
    assert (step, first in (0.25, 0.75), first != second) == (10, True, True)
    assert [(g.start, g.lam) for g in result.searched.lineage if g.ancestor] == [
        (0, first),
        (10, second),
    ]
    # The copy went on from its donor's weights, with its own λ.
    alone = Pack(Pair(TARGET, SOURCE), [Member(first, 0)], make_spec(TINY))
    for lam in (first, second):
        alone.set_lambdas([lam])
        alone.train(10)
    winner = max(trial.score for trial in result.searched.trials)
    assert winner == pytest.approx(scorer(alone.actors().policy(0, second, 0)), abs=1e-6)
    rows = {row.name: row for row in result.comparison}
    assert (rows["searched"].schedule, rows["searched"].seeds) == (result.searched.schedule, (1, 2))
    assert rows["searched"].lam == pytest.approx((first + second) / 2)
    assert rows["adaptive"].schedule[0] == (0, 0.5)
    assert "λ during training" in (tmp_path / "report.html").read_text()


@without_workers
def test_a_warm_joint_search_stays_within_its_cap_on_episodes(tmp_path):
    log = tmp_path / "episodes"

    class Counted(PendulumEnv):
        def reset(self, *, seed=None, options=None):
            # Seed 0 is the check, before the job, that the environment runs.
            with log.open("a") as file:
                file.write("." if seed else "")
            return super().reset(seed=seed)

    gym.register("Counted-v0", Counted)
    options = SHARED | {"env": "Counted-v0", "episodes": 20, "max_episodes": 100, "seeds": 1}
    options |= {"warm_start": True, "trials": 3, "also_search": "learning_rate=0.01:0.02"}
    result = adaptlam.tune(TARGET, SOURCE, out=tmp_path / "run", **options)
    assert 80 < len(log.read_text()) == result.total_cost.target_episodes <= 100
    assert round(result.predicted.calibrated.lam, 2) in [t.lam for t in result.searched.trials]
    assert 0.01 <= result.comparison[2].settings["learning_rate"] <= 0.02
    by_score = sorted(result.comparison, key=lambda row: row.score)
    assert by_score[0].episodes < by_score[-1].episodes
    assert "no independent check" in (tmp_path / "run/report.html").read_text()


@without_workers
def test_with_no_environment_the_policy_is_retrained_on_the_whole_target(tmp_path):
    options = OPTIONS | {"env": None, "env_args": {}, "compare_seeds": 2}
    result = adaptlam.tune(TARGET, SOURCE, out=tmp_path / "tune", **options)
    assert (result.scoring, result.total_cost.target_episodes) == ("offline", 0)
    # Every reward is negative, and the candidates are different policies.
    scores = [row.score for row in result.comparison]
    assert (max(scores) < 0, len(set(scores)) > 3) == (True, True)
    beaten = result.comparison[1].tied_with_best is False
    assert (result.policy.candidate != "calibrated", result.policy.score) == (beaten, None)
    chosen = {"lam": result.policy.lam, "method": result.policy.method}
    adaptlam.train(TARGET, SOURCE, out=tmp_path / "train", **chosen, **TINY)
    ours, plain = (adaptlam.load_policy(tmp_path / name) for name in ("tune", "train"))
    assert ours.act(TARGET.observations) == pytest.approx(plain.act(TARGET.observations), abs=1e-5)
    assert not SqliteHistory().entries()[0].curve


def test_a_search_with_no_success_is_a_failure(tmp_path):
    class Fragile(CartPoleEnv):
        def reset(self, *, seed=None, options=None):
            if seed:
                raise OSError("the rig is unplugged")
            return super().reset(seed=seed)

    gym.register("Fragile-v0", Fragile, max_episode_steps=10)
    data = recorded("CartPole-v1", 100)
    with pytest.raises(RunError, match=r"No trial of the search succeeded.*the rig is unplugged"):
        adaptlam.tune(data, data, out=tmp_path, env="Fragile-v0", trials=4, method="plain", **TINY)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_episodes": 30}, "one episode for each policy makes 36"),
        ({"history": "nowhere.json"}, "cannot be read"),
        ({"lam": 0.5}, "chooses λ itself"),
        ({"cpus_per_trial": 64}, "asks for 64 CPUs"),
        ({"target_size": 20}, "too few to hold any out"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        adaptlam.tune(TARGET, SOURCE, out=tmp_path / "run", **OPTIONS | options)
    assert not (tmp_path / "run").exists()
