"""Whole jobs on real Ray."""

import json
import shutil

import gymnasium as gym
import numpy as np
import optuna
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import adaptlam
from adaptlam import InputError, RunError
from tests.samples import TINY, recorded

pytestmark = pytest.mark.usefixtures("ray_cluster")

TARGET, SOURCE = recorded("Pendulum-v1", 100), recorded("Pendulum-v1", 400, 1, g=5.0)
SHARED = TINY | {"env": "Pendulum-v1", "env_args": {"max_episode_steps": 10}, "episodes": 3}
OPTIONS = SHARED | {"seeds": 2, "tuner": "grid", "grid": "0.1,0.6,0.9"}


@pytest.fixture(scope="module")
def finished(ray_cluster, tmp_path_factory):
    out = tmp_path_factory.mktemp("tune")
    return out, adaptlam.tune(TARGET, SOURCE, out=out, **OPTIONS)


def test_the_result_file_has_every_candidate(finished):
    stored = json.loads((finished[0] / "result.json").read_text())
    assert stored["format"] == 1
    assert {row["name"]: row["lambda"] for row in stored["comparison"]} == {
        "predicted": stored["predicted"]["lambda"],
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
    row = result.comparison[1]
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
    # A pilot, a source fit and ten target fits; three λ on two seeds; then one policy each.
    assert costs["predicted"].gradient_steps == 20 * 12 + 20
    assert costs["searched"].gradient_steps == 20 * 3 * 2 + 20
    assert costs["target only"].gradient_steps == 20
    assert [costs[name].target_episodes for name in ("predicted", "searched")] == [0, 3 * 2 * 3]
    assert costs["searched"].cpu_seconds > costs["target only"].cpu_seconds > 0


def test_the_study_is_exported(finished):
    study = optuna.load_study(study_name="lambda", storage=f"sqlite:///{finished[0]}/study.db")
    assert study.best_params == {"lambda": finished[1].searched.lam}


def test_a_rerun_skips_the_finished_stages(finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    for name in ("result.json", "report.html", "training.json"):
        (out / name).unlink()
    again = adaptlam.tune(TARGET, SOURCE, out=out, **OPTIONS)
    # Equal CPU seconds show that these were read back, not done again.
    assert (again.predicted, again.searched) == (finished[1].predicted, finished[1].searched)
    assert again.policy == finished[1].policy


def test_a_search_with_no_success_is_a_failure(tmp_path):
    class Fragile(CartPoleEnv):
        def reset(self, *, seed=None, options=None):
            if seed:
                raise OSError("the rig is unplugged")
            return super().reset(seed=seed)

    gym.register("Fragile-v0", Fragile, max_episode_steps=10)
    data = recorded("CartPole-v1", 100)
    with pytest.raises(RunError, match=r"No trial of the search succeeded.*the rig is unplugged"):
        adaptlam.tune(data, data, out=tmp_path, env="Fragile-v0", trials=4, **TINY)
    assert not (tmp_path / "result.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": None, "env_args": {}}, "--env"),
        ({"lam": 0.5}, "chooses λ itself"),
        ({"cpus_per_trial": 64}, "asks for 64 CPUs"),
        ({"target_size": 20}, "too few to hold any out"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        adaptlam.tune(TARGET, SOURCE, out=tmp_path / "run", **OPTIONS | options)
    assert not (tmp_path / "run").exists()
