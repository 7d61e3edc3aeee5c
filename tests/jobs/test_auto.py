"""The method auto means one thing, whoever chooses λ."""

import numpy as np
import pytest

import adaptlam
from adaptlam.prediction import predict
from tests.plant import QUICK, logs
from tests.samples import recorded

pytestmark = pytest.mark.slow

OPTIONS = QUICK | {"steps": 20, "history": "none"}
TARGET, EXACT, SHIFTED = logs(100, 0), logs(300, 1), logs(300, 2, offset=0.4)


def noise(rows, seed):
    """Neither its next observations nor its rewards follow from anything."""
    rng = np.random.default_rng(seed)
    columns = {"observations": (rows, 2), "actions": (rows, 1), "next_observations": (rows, 2)}
    arrays = {name: rng.uniform(-1, 1, shape) for name, shape in columns.items()}
    arrays["next_observations"] += 3
    return adaptlam.load(arrays | {"rewards": rng.normal(size=rows), "terminals": np.ones(rows)})


@pytest.fixture(autouse=True)
def no_verdict(monkeypatch):
    monkeypatch.setattr("adaptlam.jobs.finish.write_report", lambda run: None)
    monkeypatch.setattr("adaptlam.assessment.assessor.Assessor.objection", "Not wanted.")


def train(out, source, target=TARGET, **options):
    return adaptlam.train(target, source, out=out, **OPTIONS | options)


def saved(run):
    return (run / "policy.safetensors").read_bytes()


def forbid(monkeypatch, name):
    monkeypatch.setattr(predict, name, lambda *_: pytest.fail(f"{name} was called"))


@pytest.mark.parametrize(
    ("source", "corrected"),
    [(SHIFTED, [True]), (EXACT, [False]), ([EXACT, SHIFTED], [False, True])],
    ids=["shifted", "exact", "both"],
)
def test_copying_the_recommendation_trains_the_default_policy(
    source, corrected, tmp_path, monkeypatch
):
    predicted = train(tmp_path / "default", source).predicted
    assert [row.corrected for row in predicted.sources] == corrected
    forbid(monkeypatch, "train_pilot")
    copied = {"lam": predicted.recommended.lam, "shares": predicted.recommended.shares}
    result = train(tmp_path / "copied", source, **copied)
    assert (result.policy.method, result.predicted) == (predicted.recommended.method, None)
    assert saved(tmp_path / "copied") == saved(tmp_path / "default")


def test_a_list_is_corrected_throughout_and_resumes_with_the_same_decision(tmp_path, monkeypatch):
    first = train(tmp_path, SHIFTED, lam="0.3,0.8")
    assert [row.method for row in first.comparison] == ["corrected"] * 2
    (tmp_path / "result.json").unlink()
    monkeypatch.delattr("adaptlam.jobs.predict.review_sources")
    assert train(tmp_path, SHIFTED, lam="0.3,0.8").comparison == first.comparison


def test_adaptive_lambda_weighs_the_corrected_source(tmp_path):
    auto, plain = (
        train(tmp_path / method, SHIFTED, lam="adaptive", method=method).policy
        for method in ("auto", "plain")
    )
    assert (auto.method, plain.method) == ("corrected", "plain")
    assert auto.lam > plain.lam


def test_a_weight_on_a_useless_source_is_honoured_with_a_warning(tmp_path):
    def warnings(result):
        return [text for text in result.warnings if "of no use" in text]

    useless = noise(300, 3)
    result = train(tmp_path / "given", useless, lam=0.7)
    assert result.policy.lam == 0.7
    assert len(warnings(result)) == 1
    assert not warnings(train(tmp_path / "none", [useless, EXACT], lam=0.7, shares="0,1"))


def test_a_target_too_small_to_check_with_is_not_corrected_in_silence(tmp_path):
    result = train(tmp_path, SHIFTED, logs(30, 0), lam=0.5)
    assert result.policy.method == "plain"
    assert any("needs 50 target transitions" in text for text in result.warnings)


def test_plain_averages_weights_like_any_method_unless_the_preset_is_the_papers(tmp_path):
    def policy(name, **options):
        train(tmp_path / name, SHIFTED, lam=0.5, **options)
        return saved(tmp_path / name)

    usual = policy("usual", method="plain")
    assert usual == policy("averaged", method="plain", average_last=0.3)
    assert usual != policy("last", method="plain", average_last=0)
    assert policy("paper", preset="paper") == policy(
        "spelt-out", preset="paper", method="plain", average_last=0
    )


def test_tune_refuses_a_cap_that_only_plain_would_fit(tmp_path):
    pendulum = recorded("Pendulum-v1", 60)
    search = {"env": "Pendulum-v1", "seeds": 1, "trials": 2, "max_episodes": 18}
    with pytest.raises(adaptlam.InputError, match="one episode for each policy makes 24"):
        adaptlam.tune(pendulum, pendulum, out=tmp_path, **OPTIONS | search)


def test_fqe_steps_does_not_choose_the_scorer(tmp_path):
    with pytest.raises(adaptlam.InputError, match=r"scorer is model\. Add --score-by fitted-q"):
        adaptlam.tune(TARGET, SHIFTED, out=tmp_path, fqe_steps=5, **OPTIONS)
