"""Each tuner searches the method and the sources' shares together with λ, on real Ray."""

import optuna
import pytest

import adaptlam
from adaptlam.jobs.search import SearchSpace
from adaptlam.prediction.history.store import SqliteHistory
from adaptlam.runs.trials import candidate_of
from adaptlam.settings.candidate import Candidate
from adaptlam.settings.spec import make_spec
from tests.plant import QUICK, logs
from tests.tuners.without_workers import without_workers

TARGET, RIGHT, REVERSED = logs(100, 0), logs(400, 1), logs(400, 2, gain=-1)
OPTIONS = QUICK | {"steps": 120, "learning_rate": 0.02, "seeds": 1, "compare_seeds": 2, "folds": 2}


def steering():
    """High where the valve opposes the level. A lambda travels to the workers by value."""
    return lambda policy: float(policy.act([-0.5, 0])[0] - policy.act([0.5, 0])[0])


@without_workers
def test_a_grid_finds_that_the_source_must_be_corrected(ray_cluster, tmp_path):
    options = OPTIONS | {"tuner": "grid", "grid": "0.9,1", "scorer": steering()}
    result = adaptlam.tune(TARGET, REVERSED, out=tmp_path, **options)
    assert {(t.lam, t.method): t.score > 0 for t in result.searched.trials} == {
        (lam, method): method == "corrected"
        for lam in (0.9, 1)
        for method in ("plain", "corrected")
    }
    rows, after = {row.name: row for row in result.comparison}, result.predicted.corrected
    assert (rows["searched"].method, rows["source only"].method) == ("corrected", "plain")
    assert rows["predicted, corrected"].lambda_error == abs(after.lam - result.searched.lam)
    assert rows["predicted"].lambda_error is None
    study = optuna.load_study(study_name="lambda", storage=f"sqlite:///{tmp_path}/study.db")
    assert study.best_params == {"lambda": result.searched.lam, "method": "corrected"}

    (entry,) = SqliteHistory().entries()
    assert dict(entry.corrected.curve)[after.lam] == rows["predicted, corrected"].score
    again = adaptlam.predict(TARGET, REVERSED, **QUICK | {"folds": 2})
    assert again.corrected.calibrated.history.entries == entry.after("corrected").has_curve == 1


@pytest.mark.parametrize(
    "tuner",
    [{"tuner": "optuna", "trials": 4, "seeds": 3}, {"tuner": "pbt", "generations": 2, "trials": 3}],
)
@without_workers
def test_the_search_finds_the_source_to_trust(tuner, ray_cluster, tmp_path):
    options = (
        OPTIONS | tuner | {"method": "plain", "scorer": steering(), "source_names": "bad,<good>"}
    )
    # So wrong that it outweighs the other two in an equal mix.
    result = adaptlam.tune(TARGET, [logs(400, 2, gain=-5), RIGHT], out=tmp_path, **options)
    assert min(result.searched.shares[1], result.predicted.shares[1]) > 0.6
    rows = {row.name: row for row in result.comparison}
    assert rows["searched"].shares == result.searched.shares
    assert rows["calibrated"].shares == result.predicted.shares
    page = (tmp_path / "report.html").read_text()
    assert "Weight in the saved policy" in page and "&lt;good&gt;" in page


def test_a_population_starts_with_every_method_and_source():
    spec = make_spec({"tuner": "pb2", "source_names": "a,b"})
    started = [candidate_of(point) for point in SearchSpace(spec).initial_members()]
    assert sorted((c.method, c.shares) for c in started) == [
        (method, shares)
        for method in ("corrected", "plain")
        for shares in ((0, 1), (0.5, 0.5), (1, 0))
    ]


def test_a_warm_start_opens_with_each_method_s_prediction():
    hint = {"corrected": Candidate(0.9, "corrected"), "plain": Candidate(0.2)}
    strategy, _ = SearchSpace(make_spec({"warm_start": True}), hint).strategy(1)
    assert [candidate_of(point) for point in strategy._opening[:2]] == list(hint.values())
