from dataclasses import replace

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.scoring.base import ScorerSetup
from adaptlam.scoring.fitted_q import FittedQ, evaluation_data
from adaptlam.settings.spec import make_spec
from adaptlam.training.build import make_pack
from adaptlam.training.pack import Member, Pack
from tests.samples import arrays, one_step

SPEC = make_spec(
    {"algo": "cql", "gamma": 0.5, "fqe_steps": 400, "hidden": "32,32", "learning_rate": 3e-3}
)


def data_for(pair, held, groups, seeds):
    setup = ScorerSetup(pair, (pair.source,), SPEC, Models(Plant(pair.layout)))
    return evaluation_data(replace(setup, seeds=tuple(seeds), held_out=held, groups=groups))


def drift(rows, pull, discrete):
    """x' = x / 2 + pull · push, with a push of ±1, and x is the reward."""
    rng = np.random.default_rng(rows)
    x = rng.uniform(-2, 2, rows)
    taken = rng.integers(2, size=rows) if discrete else rng.uniform(-1, 1, (rows, 1))
    push = 2 * taken - 1 if discrete else taken[:, 0]
    content = {"observations": x, "actions": taken, "next_observations": x / 2 + pull * push}
    ends = {"terminals": np.zeros(rows), "timeouts": np.ones(rows)}
    return adaptlam.load(content | ends | {"rewards": x})


@pytest.mark.parametrize("discrete", [True, False])
def test_it_finds_the_target_s_value_where_the_source_says_the_opposite(discrete):
    pair = Pair(drift(60, 1, discrete), drift(4000, -1, discrete))
    members = [Member(0, 0), Member(1, 0), Member(0.5, 0)]
    actors = Pack(pair, members, SPEC).actors()
    with torch.no_grad():
        bias = actors.net.head.last.bias[:, 0]
        bias[:, int(discrete)] += torch.tensor([50, -50, 0])
    scorer = FittedQ(
        data_for(pair, np.arange(60), np.arange(60), [0]), np.zeros((1, 1), "f4"), SPEC
    )
    before = [weight.clone() for weight in actors.parameters()]
    up, down, skipped = scorer.score(actors, members, [False, False, True])
    # Always pushing up from 0 is worth Σ γ^t·2(1 − 2^−t) = 4/3.
    assert (up.value, down.value) == pytest.approx((4 / 3, -4 / 3), abs=0.2)
    assert skipped is None
    assert all(map(torch.equal, before, actors.parameters()))


def test_each_stage_is_scored_on_rows_of_its_own_that_it_did_not_train_on():
    inputs = prepare(arrays() | {"rewards": np.arange(120)}, arrays(240, 1), {})
    scored = []
    for stage in ("search", "comparison"):
        scoring = ScoringPlan(inputs, "fitted-q", {}).for_stage(stage, (0, 1))
        held = set(scoring.scorer.data.pair.target.rewards)
        assert sorted([*held, *scoring.pair.target.rewards]) == list(range(120))
        scored.append(held)
    assert not scored[0] & scored[1]


def test_the_evaluation_data_ignores_the_rest_of_the_target():
    target, held = adaptlam.load(arrays()), np.arange(40)
    spoilt = replace(target, rewards=target.rewards + 99 * (np.arange(120) >= 40))
    ours, theirs = (
        data_for(Pair(data, adaptlam.load(arrays(240, 1))), held, held // 10, [0]).pair.source
        for data in (target, spoilt)
    )
    assert ours.fingerprint() == theirs.fingerprint()


@pytest.mark.parametrize("kind", ["tabular", "ids", "image"])
def test_other_observations_are_scored_with_the_source_as_it_is(kind):
    def chosen(rows, seed):
        """Action 1 pays 1 and ends the episode. The source's policy is taught otherwise."""
        rng = np.random.default_rng(seed)
        seen, taken = rng.integers(3, size=rows), rng.integers(2, size=rows)
        if kind == "image":
            seen = np.broadcast_to(80 * seen[:, None, None, None], (rows, 8, 8, 3)).astype(np.uint8)
        return one_step(seen, taken, taken * (1.0 if seed == 0 else -0.5))

    options = {"algo": "tabular" if kind == "tabular" else "cql", "encoder": "whitened"}
    options |= {"steps": 200, "hidden": "16", "learning_rate": 0.01, "batch_size": 64}
    inputs = prepare(chosen(150, 0), chosen(300, 1), options | {"fqe_steps": 200})
    scoring, members = (
        ScoringPlan(inputs, "fitted-q", {}).for_stage("search", (0,)),
        [Member(0, 0), Member(1, 0)],
    )
    pack = make_pack(scoring.pair, members, inputs.spec)
    pack.train(200)
    scores = [s.value for s in scoring.scorer.score(pack.actors(), members, [False, False])]
    # Half the target's 1 and half the source's −0.5, against 0 for the other action.
    assert scores == pytest.approx([0.25, 0], abs=0.2)
    assert scores[0] > scores[1]
