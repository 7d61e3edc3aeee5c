"""Cloning and the model learner, on a tank whose best control is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

import adaptlam
from adaptlam.data import splits
from adaptlam.data.formula import Formula, Steps
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.dynamics.responses import settling_steps
from adaptlam.jobs.inputs import prepare
from adaptlam.training import improvement, model_pack
from adaptlam.training.model_pack import ModelPack
from adaptlam.training.pack import Member, Pack
from tests import samples
from tests.training.rig import same
from tests.tuners.without_workers import without_workers

STEPS = 30
JOB = {"reward": "-abs(next.obs[0] - next.obs[1])", "columns": "setpoints=obs[0]:obs[1]"}
JOB |= {"algo": "model", "memory": 2, "hidden": "16", "history": "none", "steps": 500}
pytestmark = pytest.mark.slow


class PI:
    """A sluggish one, in velocity form."""

    def __init__(self):
        self.valve = 0.0

    def __call__(self, seen):
        self.valve = np.clip(self.valve + 0.05 * (seen[:, 1:] - seen[:, :1]), -1, 1)
        return self.valve


def tank(controller, episodes, seed=0, gain=1.0, noise=0.0, pace=0.4, trip=np.inf):
    """The level follows the valve. Opening it wide at first reaches the mark soonest."""
    rng, rows = np.random.default_rng(seed), []
    seen = np.column_stack([np.zeros(episodes), rng.uniform(-0.5, 0.5, episodes)])
    running = np.ones(episodes, bool)
    for _ in range(STEPS):
        valve = np.clip(controller(seen) + noise * rng.normal(size=(episodes, 1)), -1, 1)
        after = seen + [1, 0] * (pace * (gain * valve - seen[:, :1]))
        rows.append((seen, valve, after, after[:, 0] > trip, running))
        seen, running = after, running & (after[:, 0] <= trip)
    *parts, kept = (np.stack(part, axis=1) for part in zip(*rows, strict=True))
    names = "observations", "actions", "next_observations", "terminals"
    ends = np.broadcast_to(np.arange(STEPS) == STEPS - 1, kept.shape)
    return {name: part[kept] for name, part in zip(names, parts, strict=True)} | {
        "timeouts": ends[kept]
    }


def error(controller):
    after = tank(controller, 50, seed=9)["next_observations"]
    return np.abs(after[:, 0] - after[:, 1]).mean()


def moves(policy):
    policy.reset()
    return np.diff(tank(policy, 50, seed=9)["actions"].reshape(50, STEPS))


LOGS, SOURCE = tank(PI(), 20, noise=0.03), tank(PI(), 100, 1, gain=1.3, noise=0.3)


def rehearsed(logs=LOGS, source=SOURCE, **options):
    inputs = prepare(logs, source, JOB | options)
    found = replace(inputs.models(), effort=0.3).validated(inputs.pair.target, inputs.pair.source)
    return inputs, Rehearsal.of(
        found.perturbations, inputs.pair.source, STEPS, inputs.spec.max_cost
    )


def pack_of(made, *members, steps=None, **options):
    inputs, rehearsal = made
    spec = inputs.spec.model_copy(update=options)
    pack = ModelPack(inputs.pair, [Member(*m) for m in members], spec, {rehearsal: 1.0})
    if steps != 0:
        pack.train(steps or spec.steps)
    return pack


def policy_of(pack, member=0):
    return pack.actors().policy(member, 0, 0)


def weights(pack, member=0):
    return [weight[member] for weight in pack.actors().net.parameters()]


@pytest.fixture(scope="module")
def made():
    return rehearsed()


def test_a_clone_has_the_integral_action_of_the_logged_controller():
    plain = {"algo": "bc", "reward": JOB["reward"]}
    rough = [tank(c, 40, noise=0.02) for c in (PI(), lambda seen: seen[:, 1:] - seen[:, :1])]
    rough[0] = {
        name: np.concatenate([x, tank(PI(), 40, 1, gain=3)[name]]) for name, x in rough[0].items()
    }
    assert [prepare(logs, logs, plain).pair.layout.memory for logs in rough] == [6, 0]
    # Noise that lasts makes the last action worth knowing too, but leaves much unexplained.
    noise = lfilter([1], [1, -0.85], np.random.default_rng(0).normal(0, 0.2, (1200, 1)), axis=0)
    wandering = rough[1] | {"actions": noise}
    assert prepare(wandering, rough[1], plain).pair.layout.memory < 6
    inputs = prepare(
        tank(PI(), 20), tank(PI(), 20, 1), JOB | {"algo": "bc", "memory": "auto", "steps": 1000}
    )
    pack = Pack(inputs.pair, [Member(0.5, 0)], inputs.spec)
    pack.train(1000)
    assert error(policy_of(pack)) == pytest.approx(error(PI()), rel=0.1)


@pytest.mark.parametrize("discrete", [True, False])
def test_a_clone_follows_the_heavier_dataset_and_its_lambda_falls_with_a_sources_bias(discrete):
    def log(rows, sign):
        seen = np.random.default_rng(rows).normal(size=(rows, 1))
        noisy = sign * seen[:, 0] + np.random.default_rng(0).normal(0, 0.3, rows)
        return samples.one_step(seen, 1 * (noisy > 0) if discrete else np.tanh(noisy), 0 * noisy)

    options = {"algo": "bc", "hidden": "16", "learning_rate": 0.01, "history": "none"}
    inputs = prepare(log(60, 1), log(600, -1), options)
    pack = Pack(inputs.pair, [Member(0.1, 0), Member(0.9, 0)], inputs.spec)
    pack.train(150)
    target_s, source_s = pack.actors().act(np.ones((2, 1, 1), np.float32)).ravel()
    assert target_s > 0.5 and source_s < 0.01
    alike, opposed = (adaptlam.predict(log(60, 1), log(600, s), **options).lam for s in (1, -1))
    assert opposed < 0.3 < 0.6 < alike


@pytest.fixture(scope="module")
def free(made):
    return policy_of(pack_of(made, (0.2, 0)))


def test_it_beats_the_logged_controller_and_moves_less_for_a_rate_limit(made, free):
    limited = policy_of(pack_of(made, (0.2, 0), max_change=(0.02,)))
    free.reset()
    assert error(free) < 0.25 * error(PI()) and error(limited) < 0.5 * error(PI())
    assert np.abs(moves(limited)).max() <= 0.02001 < 0.05 < np.abs(moves(free)).max()
    assert np.abs(moves(free)[:, -10:]).mean() < 0.01


def test_the_loss_is_the_weighted_sum_of_the_two_models(made, monkeypatch):
    """Plain autograd through the model gives the gradient that the batched pass must equal."""
    for name in ("MOVE_PRICE", "WINDUP_PRICE", "RANGE_PRICE"):
        monkeypatch.setattr(improvement, name, 0.0)
    monkeypatch.setattr(improvement, "MAX_PULL", 1e9)
    monkeypatch.setattr(improvement, "LATE_WEIGHT", 1.0)
    actors, rehearsal = pack_of(made, (0.3, 0), steps=150).actors(), made[1]
    drawn = improvement.draw(rehearsal, [0.3], np.ones((1, 7), bool), [np.random.default_rng(0)])
    own = list(actors.net.parameters())
    found = torch.autograd.grad(improvement.gradient(actors, rehearsal, drawn, None).loss, own)

    def act(now):
        return actors(torch.cat([now.observations, now.past], dim=1).float()[None])[0]

    paths = rehearsal.model.roll_out(act, drawn.state, rehearsal.steps)
    lost = -rehearsal.rewards(paths).mean(dim=0) / rehearsal.reward_spread
    as_given = ~drawn.state.weights.flatten(1).any(dim=1)
    expected = torch.autograd.grad(0.7 * lost[~as_given].mean() + 0.3 * lost[as_given].mean(), own)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < 0.01 * theirs.norm()


def test_a_member_equals_its_solo_run_also_after_resuming(made, tmp_path):
    pack_of(made, (0.9, 1), (0.2, 0), steps=163).save(tmp_path / "pack")
    resumed = pack_of(made, (0.9, 1), (0.2, 0), steps=0)
    resumed.load(tmp_path / "pack")
    resumed.train(7)
    same(weights(resumed, 1), weights(pack_of(made, (0.9, 1), (0.2, 0), steps=170), 1))
    same(weights(resumed, 1), weights(pack_of(made, (0.2, 0), steps=170)), 2e-3)


def test_the_clone_is_kept_if_whole_episodes_show_no_gain(made, monkeypatch):
    monkeypatch.setattr(model_pack, "IMPROVING_RATE", -4)
    pack = pack_of(made, (0.2, 0), steps=200)
    assert error(policy_of(pack)) > 1.2 * error(PI())
    pack.step = 499
    pack.train(1)
    same(weights(pack), weights(pack_of(made, (0.2, 0), steps=150)))
    assert pack.remarks() == [model_pack.NO_GAIN]


def test_a_model_in_which_the_clone_fails_is_not_used():
    """In this source the valve works backwards, so the clone runs away from its mark."""
    backwards = tank(lambda seen: 0 * seen[:, :1], 100, 1, gain=-1, noise=0.5)
    inputs, rehearsal = rehearsed(source=backwards)
    made = replace(inputs, pair=inputs.pair.replacing(source=inputs.pair.target)), rehearsal
    pack = pack_of(made, (1.0, 0), (0.0, 0), steps=170)
    same(weights(pack, 0), weights(pack, 1), 1e-5)
    hopeless = replace(
        rehearsal, model=replace(rehearsal.model, weights=0 * rehearsal.model.weights)
    )
    pack = pack_of((made[0], hopeless), (0.5, 0), steps=170)
    pack.step = 499
    pack.train(1)
    assert pack.remarks() == [model_pack.NO_MODEL]
    same(weights(pack), weights(pack_of(made, (0.5, 0), steps=150)))


def test_a_cost_limit_shapes_the_policy(free):
    """Tracking takes the valve above 0.2 on about a third of the steps."""
    costed = rehearsed(cost="action > 0.2", max_cost=3)
    limited = policy_of(pack_of(costed, (0.2, 0)))
    free.reset()
    counts = [(tank(policy, 200, 9)["actions"] > 0.2).sum() / 200 for policy in (free, limited)]
    assert counts[1] < 3 < 7 < counts[0]
    limited.reset()
    assert error(limited) < error(PI())


def test_a_column_of_costs_shapes_it_too(free):
    costed = (rows | {"costs": rows["actions"][:, 0].clip(0) ** 2} for rows in (LOGS, SOURCE))
    limited = policy_of(pack_of(rehearsed(*costed, max_cost=0.4), (0.2, 0)))
    free.reset()
    costs = [np.square(tank(p, 200, 9)["actions"].clip(0)).sum() / 200 for p in (free, limited)]
    assert costs[1] < 0.5 < 1 < costs[0]


def test_a_trip_does_not_pay_though_every_reward_is_negative():
    logs = tank(PI(), 20, noise=0.03, trip=0.6)
    source = tank(lambda seen: 0 * seen[:, :1], 300, 1, noise=0.8, trip=0.6)
    pack = pack_of(rehearsed(logs, source, reward="next.obs[0] - 3"), (0.2, 0))
    played = tank(policy_of(pack), 50, 9, trip=0.6)
    assert played["terminals"].sum() <= 2 and played["next_observations"][:, 0].mean() > 0.15


def test_a_comparison_keeps_its_value_and_gains_a_slope():
    layout = samples.pair(discrete=False).layout
    seen = torch.linspace(-1, 1, 9, dtype=torch.float64)[:, None].repeat(1, 3).requires_grad_()
    for text, sign in (("obs[0] > 0", 1), ("where(not obs[0] >= 0.1 or obs[1] < -9, 1, 0)", -1)):
        found = Formula("cost", text, layout)(Steps(*[seen] * 5), torch)
        assert found.tolist() == (sign * (seen[:, 0] - 0.05) > 0).tolist()
        assert (sign * torch.autograd.grad(found.sum(), seen)[0][3:6, 0] > 0).all()


def test_rollouts_last_five_of_the_plants_time_constants(made):
    slow = (tank(PI(), n, n, noise=0.3, pace=0.1) for n in (20, 100))
    assert settling_steps(made[1].perturbations.model) == 20
    assert settling_steps(rehearsed(*slow)[1].perturbations.model) == pytest.approx(50, abs=10)


def test_the_judge_and_the_learner_share_no_fit(made):
    """Spoiling the rows of one half leaves the other's model exactly as it was."""
    inputs = made[0]

    def spoilt(data, half):
        return replace(data, actions=np.where(splits.half(data, half)[:, None], 0.5, data.actions))

    def fitted(models, *data):
        model = replace(models, effort=0.02).of_target(*data)
        # Features are centred on the logs, so the same difference can have other weights.
        return model.source.predict(made[1].model.inputs[:50])

    both = inputs.pair.target, inputs.pair.source
    for models, other in ((inputs.models(), 1), (inputs.assessor(inputs.models()).models, 0)):
        same(fitted(models, *both), fitted(models, *(spoilt(data, other) for data in both)))
    target, judge = both[0], replace(inputs.models().judges(), effort=0.02)
    shifted = target.next_observations + np.float32([0.1, 0]) * splits.half(target, 0)[:, None]
    moved = target.between(target.observations, shifted)
    same(*(judge.of_target(logs, both[1]).weights for logs in (target, moved)), 1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"action_kind": "discrete"}, "does not take the data's discrete actions"),
        ({"lam": "adaptive"}, "has none"),
        ({"memory": 0, "max_change": 1}, "memory of 1 or more"),
        ({"max_change": "1,2"}, "one for each of the 1 actions"),
        ({"algo": "iql", "max_change": 1}, "cannot train for max_change"),
        ({"target_size": 30}, "needs 40"),
    ],
)
def test_what_it_cannot_do_is_refused(options, words):
    whole = {"actions": (LOGS["actions"] > 0) * 1} if "action_kind" in options else {}
    with pytest.raises(adaptlam.InputError, match=words):
        prepare(LOGS | whole, LOGS | whole, JOB | options)


@without_workers
def test_tune_searches_its_lambda_over_several_sources(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("adaptlam.dynamics.source.STEPS", 300)
    far = tank(PI(), 100, 2, gain=2.2, noise=0.3)
    options = JOB | {"steps": 60, "tuner": "grid", "grid": "0,1", "seeds": 1, "compare_seeds": 2}
    result = adaptlam.tune(LOGS, [SOURCE, far], out=tmp_path, **options)
    near_share, far_share = result.predicted.shares
    assert near_share > 2 * far_share and result.predicted.cost.gradient_steps == 0
    assert len({trial.score for trial in result.searched.trials}) > 2
    policy = adaptlam.load_policy(tmp_path)
    again = adaptlam.assess(policy, LOGS, [SOURCE, far], **JOB)
    assert policy.improved and again.estimate == pytest.approx(result.assessment.estimate)
    assert again.travel[0].logged == pytest.approx(
        STEPS * np.abs(np.diff(LOGS["actions"].reshape(20, STEPS))).mean(), rel=1e-4
    )
