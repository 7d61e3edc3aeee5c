"""What every scorer must do. The last test adds one, as a contributor would."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.envs.factory import env_factory
from adaptlam.scoring import SCORERS, scorer_named
from adaptlam.scoring.base import Scorer, ScorerSetup, finite_scores
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from tests.samples import TINY, recorded

PAIR = Pair(*(recorded("Pendulum-v1", n, n, max_episode_steps=10) for n in (120, 300)))
SETTINGS = make_spec(TINY | {"algo": "iql", "episodes": 2})
MEMBERS = [Member(0, 0), Member(1, 0), Member(0, 0), Member(0.5, 0)]


def torque(policy):
    return float(policy.act([1, 0, 0])[0])


SETUP = ScorerSetup(
    PAIR,
    (PAIR.source,),
    SETTINGS,
    Models(Plant(PAIR.layout)),
    env_factory("Pendulum-v1", {"max_episode_steps": 10}, 10),
    torque,
    seeds=(0,),
    held_out=np.arange(60),
    groups=np.arange(60) // 10,
)


@pytest.fixture(scope="module")
def actors():
    pack = Pack(PAIR, MEMBERS, SETTINGS)
    pack.train(20)
    return pack.actors()


@pytest.mark.parametrize("name", SCORERS)
def test_scores_are_paired_and_repeatable_and_leave_the_policies_alone(name, actors):
    assert scorer_named(name).objection(SETUP) is None
    scorer, before = scorer_named(name).build(SETUP), [w.clone() for w in actors.parameters()]
    skip = [False, False, False, True]
    first, other, twin, skipped = scores = scorer.score(actors, MEMBERS, skip)
    assert first.value == pytest.approx(twin.value, rel=1e-4)
    assert (first.value != other.value, skipped) == (True, None)
    assert first.episodes == scorer.cost.target_episodes
    assert pickle.loads(pickle.dumps(scorer)).score(actors, MEMBERS, skip) == scores
    assert all(map(torch.equal, before, actors.parameters()))


@pytest.mark.parametrize("name", [n for n in SCORERS if scorer_named(n).kind == "offline"])
def test_an_offline_scorer_learns_from_the_held_out_rows_alone(name, actors):
    def score(spoilt_rows):
        target = replace(PAIR.target, rewards=PAIR.target.rewards + 50 * spoilt_rows.astype("f4"))
        scorer = scorer_named(name).build(replace(SETUP, pair=PAIR.replacing(target)))
        return scorer.score(actors, MEMBERS, [False] * 4)[0].value

    rows = np.arange(120)
    assert score(rows < 0) == score(rows >= 60) != score(rows < 60)


class Thrift(Scorer):
    """Prefers the least source data."""

    kind = "custom"

    @classmethod
    def build(cls, setup):
        return cls()

    def score(self, actors, members, skip):
        return finite_scores(np.where(skip, np.nan, [-member.lam for member in members]))


def test_a_new_scorer_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(SCORERS, "thrift", f"{__name__}:Thrift")
    options = TINY | {"lam": "0.7,0.2", "out": tmp_path}
    with pytest.raises(adaptlam.InputError, match="Did you mean 'thrift'"):
        adaptlam.train(PAIR.target, PAIR.source, score_by="trift", **options)
    with pytest.raises(adaptlam.InputError, match="needs the target environment"):
        adaptlam.train(PAIR.target, PAIR.source, score_by="rollouts", **options)
    result = adaptlam.train(PAIR.target, PAIR.source, score_by="thrift", **options)
    assert [row.score for row in result.comparison] == [-0.7, -0.2]
    assert (result.scorer, result.policy.lam) == ("thrift", 0.2)
