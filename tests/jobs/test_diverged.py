"""A candidate that lost a seed ranks below one that did not, however well its other seeds did."""

import numpy as np
import pytest

import adaptlam
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.tune import tune
from adaptlam.prediction.history import past_jobs
from adaptlam.progress import Progress
from adaptlam.report import wording
from adaptlam.runs.results import Score
from adaptlam.runs.trials import Round
from adaptlam.scoring.racing import race
from adaptlam.training.pack import Pack
from tests import plant
from tuners.history import History, Point, Row

OPTIONS = plant.QUICK | {"history": "none", "method": "plain", "steps": 4, "seeds": 3}
LOGS, SOURCE = plant.logs(100, 0), plant.logs(200, 1)


def diverge_at(monkeypatch, lam):
    """On every third seed. The predictor's pilots have only the first."""

    def divergence(pack):
        members = zip(pack.lambdas, pack.seeds, strict=True)
        return ["it blew up" if (own, seed % 3) == (lam, 1) else None for own, seed in members]

    monkeypatch.setattr(Pack, "divergence", divergence)


def test_in_the_search_and_the_comparison(tmp_path, monkeypatch, brief):
    diverge_at(monkeypatch, 1)
    options = OPTIONS | {"tuner": "grid", "grid": "0.2,1", "compare_seeds": 3}
    inputs = prepare(LOGS, SOURCE, options, lambda policy: 10 * policy.lam + policy.seed)
    result = tune(inputs, tmp_path, Progress(), on_ray=False)
    assert result.searched.lam == 0.2
    source_only = next(row for row in result.comparison if row.name == "source only")
    assert "lost more seeds" in wording._fate(source_only, result)
    assert 1 not in dict(past_jobs._curve(result, "plain")["curve"])
    assert 0.5 <= result.policy.lam < 1
    for rows in (result.searched.trials, result.comparison):
        unstable = next(row for row in rows if row.diverged)
        assert unstable.score == max(row.score for row in rows)
        assert (unstable.regret, unstable.tied_with_best) == (None, False)
        assert min(row.regret for row in rows if not row.diverged) == 0


def test_a_seed_with_no_finite_score_is_lost_too(tmp_path, brief):
    def scorer(policy):
        return np.nan if (policy.lam, policy.seed) == (1, 1) else policy.lam

    result = adaptlam.train(LOGS, SOURCE, lam="0,1", scorer=scorer, out=tmp_path, **OPTIONS)
    assert result.policy.lam == 0


def test_where_the_model_orders_the_candidates(tmp_path, monkeypatch):
    diverge_at(monkeypatch, 1)
    monkeypatch.setattr(
        "adaptlam.jobs.assess.mean_returns",
        lambda model, actors, members, *rest: np.array([member.lam for member in members]),
    )
    result = adaptlam.train(LOGS, SOURCE, lam="0,0.5,1", out=tmp_path, **OPTIONS)
    assert result.assessment.candidate == "λ = 0.5"


@pytest.mark.parametrize("lost", ["before", "during"])
def test_in_a_race(lost):
    rows = []
    for trial, value in enumerate([9.0, 3.0, 2.0, 1.0]):
        seeds = (0,) if (trial, lost) == (0, "before") else (0, 1)
        details = Round(step=1, scores=dict.fromkeys(seeds, Score(value=value, episodes=1)))
        rows.append(Row(trial, 1, Point(trial / 10), value, details, failures=2 - len(seeds)))

    def play(row, seeds, episodes):
        return np.array([np.nan if (row.trial, seed) == (0, 1) else row.score for seed in seeds])

    raced = race(History(rows), play, 16, 50)
    assert raced.best().trial == 1
    contenders = [row.trial for row in raced.rows if row.details.scores[0].episodes > 1]
    assert contenders == ([1, 2] if lost == "before" else [0, 1])
