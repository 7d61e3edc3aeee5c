"""The actor's weight, from the settings to the policies and through every tuner."""

from dataclasses import replace

import numpy as np
import optuna
import pytest

import adaptlam
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.search import SearchSpace
from adaptlam.runs.trials import candidate_of
from adaptlam.settings.spec import make_spec
from tests import samples
from tests.tuners.without_workers import without_workers
from tuners.bayesian import export_study
from tuners.history import History
from tuners.objective import Outcome
from tuners.search import Search, in_process

pytestmark = pytest.mark.slow

TARGET, SOURCE = (
    samples.one_step(np.zeros(60), np.linspace(-0.1, 0.1, 60) + action, np.ones(60))
    for action in (-0.5, 0.5)
)
OPTIONS = samples.TINY | {"algo": "iql", "steps": 60, "learning_rate": 0.02, "history": "none"}


def test_train_gives_each_value_a_row_and_a_policy(tmp_path):
    given = {"lam": 0.5, "actor_lam": "lam,0,1", "scorer": lambda p: float(p.act([0.0])[0])}
    result = adaptlam.train(TARGET, SOURCE, out=tmp_path, **OPTIONS | given)
    assert [(row.name, row.policy_name, row.settings) for row in result.comparison] == [
        ("λ = 0.5", "lambda-0.5", {}),
        ("λ = 0.5, actor 0", "lambda-0.5-actor-0", {"actor_lam": 0}),
        ("λ = 0.5, actor 1", "lambda-0.5-actor-1", {"actor_lam": 1}),
    ]
    assert [row.score for row in result.comparison] == pytest.approx([0, -0.5, 0.5], abs=0.2)
    with pytest.raises(adaptlam.InputError, match="actor_lam was"):
        adaptlam.train(TARGET, SOURCE, out=tmp_path, **OPTIONS | given | {"actor_lam": 0})


@without_workers
def test_tune_searches_it_with_the_rival_methods_and_leaves_the_baselines_alone(
    ray_cluster, tmp_path
):
    search = {"tuner": "grid", "grid": "1", "actor_lam": "lam,0", "method": "dara,igdf,otdf"}
    given = search | {"seeds": 1, "compare_seeds": 2, "scorer": lambda p: -float(p.act([0.0])[0])}
    result = adaptlam.tune(TARGET, SOURCE, out=tmp_path, **OPTIONS | given)
    assert {(t.method, bool(t.settings)): t.score > 0 for t in result.searched.trials} == {
        (method, apart): apart for method in ("dara", "igdf", "otdf") for apart in (False, True)
    }
    found = {row.name: row.settings for row in result.comparison if row.settings}
    assert found == {"searched": {"actor_lam": 0}}
    study = optuna.load_study(study_name="lambda", storage=f"sqlite:///{tmp_path}/study.db")
    assert study.best_params == {"lambda": 1, "actor_lam": 0, "method": result.searched.method}


def test_the_predicted_candidates_take_the_first_value():
    given = {"actor_lam": "0.25,lam", "steps": 2, "gamma": 0.5, "method": "plain"}
    prediction = adaptlam.predict(TARGET, SOURCE, **OPTIONS | given)
    assert prediction.recommended.actor_lam == prediction.candidate("otdf").actor_lam == 0.25


class Known:
    """Scores candidates by how little their actors imitate the source, with λ best at 0.9."""

    def __init__(self, points):
        self.candidates = [candidate_of(point) for point in points]

    def advance(self, deadline=None):
        actors = [c.lam if c.actor_lam is None else c.actor_lam for c in self.candidates]
        both = zip(self.candidates, actors, strict=True)
        return [Outcome(-abs(c.lam - 0.9) - 2 * actor, None, {}) for c, actor in both]


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"actor_lam": "lam,0"}, 0),
        ({"actor_lam": "lam,0", "source_names": "a,b"}, 0),
        ({"actor_lam": 0.25}, 0.25),
        ({"also_search": "actor_lam", "trials": 20}, 0.25),
    ],
)
def test_optuna_searches_it(options, most):
    space = SearchSpace(make_spec({"sampler": "tpe"} | options))
    search = Search(space.strategy(1)[0], 1, History(), None, None)
    in_process(Known, search)
    assert candidate_of(search.history.best().point).actor_lam <= most
    assert export_study(search.history, "lambda", space.others())


def test_a_grid_and_a_population_cover_every_value():
    given = {"method": "plain", "actor_lam": "1,lam,0"}
    strategy, count = SearchSpace(make_spec(given | {"tuner": "grid", "grid": "0,1"})).strategy(9)
    search = Search(strategy, 1, History(), None, None)
    in_process(Known, search)
    tried = {(c.lam, c.actor_lam) for c in (candidate_of(r.point) for r in search.history.rows)}
    assert (tried, count) == ({(0, 1), (1, 1), (0, None), (1, None), (1, 0)}, 5)
    members = SearchSpace(make_spec(given | {"tuner": "pbt"})).initial_members()
    assert {candidate_of(point).actor_lam for point in members} == {1, None, 0}


def test_it_is_refused_where_there_is_no_actor(tmp_path):
    pair = samples.pair(discrete=True)
    with pytest.raises(adaptlam.InputError, match="cql has no actor for discrete"):
        adaptlam.train(pair.target, pair.source, out=tmp_path, algo="cql", actor_lam=0)


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (SOURCE, {}, {"actor_lam": 0}),
        (TARGET.take(np.arange(1, 60)), {}, {}),
        (SOURCE, {"lam": 0.5}, {}),
    ],
)
def test_auto_keeps_the_actor_from_a_source_that_acts_otherwise(
    source, options, expected, tmp_path
):
    given = {"actor_lam": "auto", "steps": 2, "gamma": 0.5, "method": "plain"} | options
    (row,) = adaptlam.train(TARGET, source, out=tmp_path, **OPTIONS | given).comparison
    assert row.lam > 0 and row.settings == expected


@pytest.mark.parametrize(("source_ends", "expected"), [(False, {}), (True, {"actor_lam": 0})])
def test_auto_lets_the_actor_imitate_it_where_no_episode_can_end_early(
    source_ends, expected, tmp_path
):
    def timed_out(data):
        return replace(data, terminated=data.truncated, truncated=data.terminated)

    given = OPTIONS | {"actor_lam": "auto", "steps": 2, "gamma": 0.5, "method": "plain"}
    source = SOURCE if source_ends else timed_out(SOURCE)
    result = adaptlam.train(timed_out(TARGET), source, out=tmp_path, **given)
    assert result.predicted.overlap < 0.25 and result.comparison[0].lam > 0
    assert result.comparison[0].settings == expected


def test_auto_yields_to_a_search_and_to_an_algorithm_with_no_actor():
    def tried(pair, **options):
        spec = prepare(pair.target, pair.source, {"actor_lam": "auto"} | options).spec
        return SearchSpace(spec).others().get("actor_lam")

    assert tried(samples.pair(), algo="iql").options == (None, 0)
    assert tried(samples.pair(), algo="iql", also_search="actor_lam")[:2] == (0, 1)
    assert tried(samples.pair(), algo="cql") is None
