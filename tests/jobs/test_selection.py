"""The default `train`: which learners it tries, which policy it keeps, and its discount."""

import shutil

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import adaptlam
from adaptlam.assessment.estimates import NORMAL, EstimatedTotal
from adaptlam.jobs.inputs import prepare
from adaptlam.prediction import decision
from adaptlam.prediction.direct import explained_share
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.report import wording
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Pack
from experiments.misleading import kinds
from tests import plant, samples
from tests.training.test_direct import PI, tank

OPTIONS = {"steps": 300, "hidden": "16", "batch_size": 32, "learning_rate": 5e-3, "history": "none"}
LOGS, SOURCE = plant.logs(300, 0), plant.logs(1500, 1, offset=0.4)


def earned(policy):
    """The level's distance from 0 after one step, which a right valve can close."""
    seen = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 2))
    return -np.abs(0.7 * seen[:, 0] + 0.4 * policy.act(seen)[:, 0]).mean()


@pytest.mark.parametrize(
    ("means", "kept", "contenders"),
    [
        ([0, 0.9, -5], 0, 2),
        ([0, 1.1, -5], 1, 2),
        # The third is clearly above the first, but not above the one that replaced it.
        ([0, 5, 5.9], 1, 2),
        ([0, 5, 9], 2, 1),
    ],
)
def test_a_simpler_candidate_is_left_only_for_a_standard_error(means, kept, contenders):
    gains = [[EstimatedTotal(a - b, NORMAL * (a != b)) for b in means] for a in means]
    assert decision.choose("abc", gains)[:2] == (kept, contenders)


def test_the_best_of_several_gets_an_interval_that_holds_for_all():
    alone = EstimatedTotal(3, 0.6 * NORMAL, 0.8 * NORMAL)
    assert alone.best_of(1).interval == pytest.approx(norm(3).interval(0.9))
    assert alone.best_of(4).interval == pytest.approx(norm(3).interval(1 - 0.1 / 4))


@pytest.mark.parametrize(
    ("options", "learners", "tries"),
    [
        ({}, ("bc", "iql", "model"), True),
        ({"lam": 0.5}, ("bc", "iql", "model"), False),
        ({"method": "plain"}, ("bc", "iql"), True),
        ({"target_size": 30}, ("bc", "iql"), True),
        ({"max_change": 0.1}, ("bc", "model"), True),
        ({"cql_alpha": 1}, ("cql",), False),
        ({"also_search": "cql_alpha"}, ("cql",), False),
        ({"preset": "paper"}, ("cql",), False),
        ({"expectile": 0.9}, ("iql",), False),
        ({"method": "dara"}, ("iql",), False),
        ({"lam": "adaptive"}, ("iql",), False),
    ],
)
def test_the_settings_narrow_the_learners(options, learners, tries):
    inputs = prepare(LOGS, SOURCE, options)
    assert (inputs.learners, bool(inputs.undecided)) == (learners, tries)
    assert inputs.spec.algo == ("model" if "max_change" in options else learners[:2][-1])


def test_logs_of_a_controller_with_memory_get_the_model_learner_and_others_no_memory():
    both = tank(PI(), 20, noise=0.03), tank(PI(), 40, 1, noise=0.3)
    inputs = prepare(*both, {"reward": "-obs[0]", "columns": "setpoints=obs[0]:obs[1]", "lam": 0})
    assert (inputs.spec.algo, inputs.pair.layout.memory) == ("model", 6)
    assert prepare(LOGS, SOURCE, {}).pair.layout.memory == 0


@pytest.mark.parametrize(
    ("time_constant", "options", "gamma"),
    [(2, {}, 0.9), (12.5, {}, 0.96), (300, {}, 0.99), (300, {"horizon": 40}, 0.95)],
)
def test_the_discount_looks_two_time_constants_ahead(time_constant, options, gamma):
    valve = np.random.default_rng(0).normal(size=(15_001, 1))
    level = lfilter([0, 1], [1, 1 / time_constant - 1], valve, axis=0)
    rows = {"observations": level[:-1], "next_observations": level[1:], "actions": valve[:-1]}
    rows |= {"rewards": level[1:, 0], "terminals": np.zeros(15_000)}
    assert prepare(rows, rows, options | {"memory": 0}).spec.gamma == gamma
    assert prepare(rows, rows, {"gamma": 0.5, "memory": 0}).spec.gamma == 0.5


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    adaptlam.train(LOGS, SOURCE, out=(out := tmp_path_factory.mktemp("run")), **OPTIONS)
    return out


@pytest.mark.slow
def test_it_keeps_a_policy_that_is_about_the_best_of_those_it_tried(run):
    result, policy = adaptlam.load_result(run), adaptlam.load_policy(run)
    returns = {
        row.name: earned(
            adaptlam.load_policy(run / f"policies/{row.policy_name}-seed-0.safetensors")
        )
        for row in result.comparison
    }
    assert [name for name in returns if name != "clone, source as given"] == [
        "clone, logs alone",
        "IQL, source corrected",
        "IQL, logs alone",
        "IQL, source as given",
        "model learner",
    ]
    assert returns["model learner"] > 0.5 * returns["clone, logs alone"] and not policy.memory
    assert earned(policy) == returns[result.policy.candidate] > max(returns.values()) - 0.05
    (kept,) = (row for row in result.comparison if row.name == result.policy.candidate)
    assert kept.gain_interval[0] > 0 and kept.algo == result.algo
    assert [row[0] for row in wording.candidates(result) if row[-1] == "kept"] == [kept.name]
    assert wording.sources(result)[0].weight == policy.lam
    assert 'id="candidates"' in (run / "report.html").read_text()


@pytest.mark.slow
def test_the_verdict_allows_for_the_choosing_also_when_it_is_asked_again(run):
    found, policy = adaptlam.load_result(run).assessment, adaptlam.load_policy(run)
    assert found.verdict == "better" and policy.contenders > 1
    assert adaptlam.assess(policy, LOGS, SOURCE).interval == pytest.approx(found.interval)
    policy.contenders = 1
    assert np.ptp(adaptlam.assess(policy, LOGS, SOURCE).interval) < 0.9 * np.ptp(found.interval)


@pytest.mark.slow
def test_it_resumes_from_its_own_spec_file_and_trains_nothing_twice(run, tmp_path, monkeypatch):
    shutil.copytree(run, tmp_path, dirs_exist_ok=True)
    for name in ("result.json", "policy.safetensors", "prediction-model.json"):
        (tmp_path / name).unlink()
    monkeypatch.setattr("adaptlam.jobs.objective.PackObjective", None)
    options = adaptlam.load_settings(run / "spec.yaml") | {"target": LOGS, "source": SOURCE}
    assert adaptlam.train(**options, out=tmp_path).policy == adaptlam.load_result(run).policy
    assert len({(out / "policy.safetensors").read_bytes() for out in (run, tmp_path)}) == 1


@pytest.mark.slow
def test_a_score_outranks_the_model_and_other_learners_stay_off_the_history_s_curve(tmp_path):
    def doing_nothing(policy):
        return -abs(earned(policy) + 0.175)

    options = OPTIONS | {"steps": 150, "method": "plain", "history": None}
    result = adaptlam.train(LOGS, SOURCE, out=tmp_path, scorer=doing_nothing, **options)
    assert result.algo == "bc" and result.policy.reason == decision.BY_SCORE
    assert [row.regret == 0 for row in result.comparison].count(True) == 1
    own = tuple((row.lam, row.score) for row in result.comparison if row.algo == "iql")
    assert SqliteHistory().entries()[0].curve == own


@pytest.mark.slow
def test_a_cost_limit_outranks_the_return(tmp_path):
    options = OPTIONS | {"steps": 150, "method": "plain", "cost": "abs(action)", "max_cost": 1.2}
    result = adaptlam.train(LOGS, SOURCE, out=tmp_path, **options)
    assert max(result.comparison, key=lambda row: row.gain).name != result.policy.candidate
    assert result.assessment.within_limit and result.policy.reason == decision.BY_COST


@pytest.mark.slow
def test_logs_that_hide_a_disturbance_get_no_policy_from_their_model(tmp_path):
    """In these logs the valve seems to do nothing, and only costs."""
    case = kinds.misleading(kinds.vessel(0))["Unlogged load, cancelled by the controller"]
    result = adaptlam.train(case.logs(0), case.source(0), out=tmp_path, **OPTIONS | {"steps": 20})
    assert result.algo != "model" and result.policy.reason.startswith(decision.MISLEADING)


@pytest.mark.parametrize(
    ("shape", "act", "algo"),
    [((36, 36, 3), "auto", "iql"), ((36, 36, 3), "greedy", "cql"), ((), "auto", "cql")],
)
def test_images_and_state_ids_get_the_clone_and_a_learner_that_suits_the_acting(
    shape, act, algo, tmp_path
):
    rows, options = samples.arrays(shape=shape), {"steps": 2, "batch_size": 4, "folds": 2}
    if not shape:
        rows |= {name: 1 * (rows[name] > 0) for name in ("observations", "next_observations")}
    result = adaptlam.train(rows, rows, out=tmp_path, act=act, **OPTIONS | options)
    assert (result.algo, result.gamma, result.comparison[0].algo) == (algo, 0.99, "bc")


@pytest.mark.parametrize(("noise", "algo"), [(0.1, "bc"), (10, "cql")])
def test_with_no_model_the_held_out_actions_decide(noise, algo, tmp_path):
    """Episodes of one step cannot check a model. The reward is for action 1, whatever is seen."""

    def log(rows):
        seen, drawn = np.random.default_rng(rows).normal(size=(2, rows, 1))
        actions = 1 * (seen + noise * drawn > 0)[:, 0]
        return samples.one_step(seen, actions, actions)

    result = adaptlam.train(log(200), log(40), out=tmp_path, **OPTIONS | {"steps": 100})
    assert result.algo == algo and "held-out logged actions" in result.policy.reason
    assert {row.algo for row in result.comparison} == {"bc", algo}
    assert adaptlam.load_policy(tmp_path).act([[-1], [1]]).tolist() == [algo == "cql", 1]


@pytest.mark.slow
def test_a_larger_clone_is_trained_with_its_own_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(
        decision, "LARGER_CLONE", {"hidden": (32, 32), "steps": 300, "learning_rate": 0.01}
    )
    monkeypatch.setattr(decision, "wants_larger_clone", lambda *_: True)
    seen = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
    logs = samples.one_step(seen, np.sin(6 * seen), 0 * seen[:, 0])
    result = adaptlam.train(logs, logs.take(np.arange(60)), out=tmp_path, **OPTIONS | {"steps": 20})
    assert result.policy.candidate == "larger clone, logs alone"
    assert np.abs(adaptlam.load_policy(tmp_path).act(seen) - logs.actions).mean() < 0.2


def test_only_settings_that_are_left_open_give_way_to_the_larger_clone():
    logs = samples.one_step(np.zeros((2000, 1)), np.full((2000, 1), 0.5), np.zeros(2000))
    ample, few = samples.Pair(logs, logs), samples.Pair(logs.take(np.arange(400)), logs)
    cases = (({}, ample), ({"steps": 99}, ample), ({}, few))
    assert [decision.wants_larger_clone(make_spec(x), pair) for x, pair in cases] == [
        True,
        False,
        False,
    ]


def test_a_learner_that_diverges_leaves_the_clone(tmp_path, monkeypatch):
    def diverged(pack):
        return ["it blew up" if pack.settings.algo == "cql" and pack.step > 10 else None] * len(
            pack
        )

    monkeypatch.setattr(Pack, "divergence", diverged)
    rows = samples.arrays(length=1)
    result = adaptlam.train(rows, rows, out=tmp_path, **OPTIONS | {"steps": 20})
    assert result.algo == "bc" and any("CQL was left out" in line for line in result.warnings)


def test_the_share_of_the_actions_that_can_be_predicted():
    seen, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
    logs = samples.one_step(seen, np.sqrt(3) * seen + noise, 0 * seen[:, 0])
    assert explained_share(samples.Pair(logs, logs), 0) == pytest.approx(0.75, abs=0.03)


@pytest.mark.slow
def test_a_useless_source_has_no_weight_in_any_candidate(tmp_path):
    result = adaptlam.train(LOGS, plant.unrelated(600, 1), out=tmp_path, **OPTIONS | {"steps": 20})
    assert {row.lam for row in result.comparison} == {0}


@pytest.mark.slow
def test_a_model_in_which_the_clone_fails_compares_nothing():
    inputs = prepare(
        tank(PI(), 20, noise=0.03),
        tank(PI(), 40, 1, noise=0.3),
        {"algo": "iql", "reward": "-abs(next.obs[0] - next.obs[1])"},
    )
    assessor = inputs.assessor(inputs.models())
    assert assessor.why_no_judge([lambda seen: 1 + 0 * seen[:, :1], PI()]) is None
    assert "cannot show" in assessor.why_no_judge([lambda seen: 1 + 0 * seen[:, :1]])
