"""The contract of an algorithm. Each test runs for every entry of the catalogue."""

import copy

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam import load
from adaptlam.data.pair import Pair
from adaptlam.jobs.inputs import prepare
from adaptlam.jobs.scoring_plan import ScoringPlan
from adaptlam.settings.spec import make_spec
from adaptlam.training import pack as pack_module
from adaptlam.training import sampler
from adaptlam.training.algorithms.base import Batch
from adaptlam.training.pack import Member, Pack
from tests import samples
from tests.training.rig import same, weights


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    """Minibatches are drawn a block at a time, and a few steps should cross from one to another."""
    monkeypatch.setattr(sampler, "BLOCK", 4)


def test_half_of_each_batch_comes_from_each_dataset(learner):
    target = load(samples.arrays(discrete=learner.discrete) | {"rewards": np.full(120, 1)})
    source = load(samples.arrays(2000, discrete=learner.discrete) | {"rewards": np.full(2000, 2)})
    pack = learner.pack((0.9, 0), pair=Pair(target, source), scale_rewards=False)
    assert pack.batch().rewards.tolist() == [[1] * 8 + [2] * 8]


def test_every_loss_is_the_weighted_mean_of_the_two_halves(learner):
    pack = learner.pack((0.3, 0))
    batch = pack.batch()
    target, source = (
        pack.algorithm.losses(Batch(*(part[:, half] for part in batch)))
        for half in (slice(8), slice(8, None))
    )
    expected = {name: 0.7 * target[name].mean() + 0.3 * source[name].mean() for name in target}
    found = pack.train(1)
    assert found.keys() == expected.keys()
    for name, loss in expected.items():
        assert found[name][0] == pytest.approx(loss.item(), rel=1e-4, abs=1e-6)


def test_members_with_one_seed_share_weights_and_minibatches(learner):
    data = learner.data()
    pack = learner.pack((0.25, 7), (0.75, 7), (0.25, 8), pair=Pair(data, data))
    same(weights(pack, 0), weights(pack, 1), 1e-6)
    name = "last.weight"
    last = next(p for n, p in pack.algorithm.named_parameters() if name in n)
    assert not torch.equal(last[0], last[2])
    batch = pack.batch()
    for part in batch:
        same(part[0], part[1], 1e-6)
    assert not torch.equal(batch.rewards[0], batch.rewards[2])


def test_a_member_equals_its_solo_run(learner):
    members = [(0.0, 0), (0.3, 0), (0.3, 1), (1.0, 2)]
    together = learner.pack(*members, steps=10)
    for k, member in enumerate(members):
        same(weights(together, k), weights(learner.pack(member, steps=10)), 1e-4)


@pytest.mark.parametrize("encoder", ["nature", "impala"])
def test_a_member_equals_its_solo_run_on_images(learner, encoder):
    pair = samples.pair(discrete=learner.discrete, shape=(36, 36, 3))
    options = {"pair": pair, "steps": 2, "encoder": encoder, "batch_size": 4, "learning_rate": 1e-4}
    together, alone = learner.pack((0.2, 0), (0.6, 1), **options), learner.pack((0.6, 1), **options)
    # Two Adam steps move a weight by 2e-4, so a wrong gradient shows.
    errors = [
        (a - b).abs().flatten()
        for a, b in zip(*(w.values() for w in (weights(together, 1), weights(alone))), strict=True)
    ]
    assert (torch.cat(errors) > 2e-5).float().mean() < 1e-3


def test_a_diverged_member_is_reported_and_leaves_the_others_intact(learner):
    pack, healthy = learner.pack((0.5, 0), (0.5, 1)), learner.pack((0.5, 0), (0.5, 1), steps=10)
    with torch.no_grad():
        for parameter in pack.algorithm.parameters():
            parameter[0] = torch.nan
    pack.train(10)
    same(weights(pack, 1), weights(healthy, 1))
    assert pack.divergence() == ["its weights or values are no longer finite", None]


def test_impossible_values_count_as_divergence(learner):
    pack = learner.pack((0.5, 0), (0.5, 1))
    for net in pack.algorithm.children():
        net.start_at(torch.tensor([0, 1e6]))
    first, second = pack.divergence()
    assert first is None
    assert "times the largest possible return" in second


@pytest.mark.parametrize("lam", [0.0, 1.0])
def test_a_dataset_with_no_weight_has_no_influence(learner, lam):
    def trained(other):
        ordered = (learner.data(), other) if lam == 0 else (other, learner.data())
        # The second member keeps both halves of the batch in play.
        return learner.pack((lam, 0), (0.5, 0), pair=Pair(*ordered), steps=10)

    near, far = trained(learner.data(200, 5)), trained(learner.data(900, 6, shift=1e9))
    same(weights(near), weights(far))
    assert not torch.equal(weights(near, 1)["reward_scale"], weights(far, 1)["reward_scale"])


def test_lambda_can_change_between_steps(learner):
    def after_a_switch(source_seed, lam):
        # One scaling for every run, so that only the gradients can differ.
        pack = learner.pack((0.0, 0), pair=Pair(learner.data(), learner.data(seed=source_seed)))
        pack.train(5)
        pack.set_lambdas([lam])
        pack.train(5)
        return weights(pack)

    same(after_a_switch(1, 0.0), after_a_switch(2, 0.0))
    with pytest.raises(AssertionError):
        same(after_a_switch(1, 0.5), after_a_switch(2, 0.5), 1e-4)
    with pytest.raises(ValueError, match="in \\[0, 1\\]"):
        after_a_switch(1, 1.14)


def test_resuming_equals_uninterrupted_training(learner, tmp_path):
    members = (0.2, 0), (0.9, 1)
    learner.pack(*members, steps=5).save(tmp_path / "pack")
    resumed = learner.pack(*members)
    resumed.load(tmp_path / "pack")
    resumed.train(9)
    same(weights(resumed, 1), weights(learner.pack(*members, steps=14), 1))


def test_a_checkpoint_does_not_restore_lambda(learner, tmp_path):
    donor, heir = learner.pack((0.2, 0), steps=5), learner.pack((0.8, 0))
    donor.save(tmp_path / "pack")
    heir.load(tmp_path / "pack")
    assert heir.lambdas == [0.8]
    donor.set_lambdas([0.8])
    for pack in (donor, heir):
        pack.train(5)
    same(weights(heir), weights(donor))


def test_a_step_keeps_every_tensor_on_the_device_and_never_reads_one_back(learner):
    # Meta tensors have no values and refuse to mix with CPU ones, as CUDA tensors do.
    spec = make_spec(samples.TINY | {"algo": learner.algo}).model_copy(update={"device": "meta"})
    pack = Pack(samples.pair(discrete=learner.discrete), [Member(0.3, 0)], spec)
    done = []
    # Only the mean losses are read back, after the last step.
    with pytest.raises(NotImplementedError, match="meta"):
        pack.train(5, done.append)
    assert sum(done) == 5


@pytest.mark.parametrize("most", [1, 2])
def test_how_a_pack_is_divided_changes_nothing(learner, most, monkeypatch, tmp_path):
    members = [(0.0, 0), (0.3, 0), (0.3, 1), (1.0, 2), (0.6, 0)]
    whole = learner.pack(*members, steps=3, batch_size=128)
    whole.save(tmp_path / "pack")
    expected = whole.train(7)
    monkeypatch.setattr(pack_module, "member_bytes", lambda *_: pack_module.CPU_GROUP_BYTES / most)
    divided = learner.pack(*members, batch_size=128)
    assert (len(whole._groups), len(divided._groups)) == (1, 5 if most == 1 else 3)
    divided.load(tmp_path / "pack")
    same(divided.train(7), expected, 1e-4)
    for k in range(len(members)):
        same(weights(divided, k), weights(whole, k), 1e-4)


def test_the_optimiser_is_pytorchs_adam(learner):
    pack = learner.pack((0.5, 0), grad_clip=None, target_rate=1e-9)
    twin = copy.deepcopy(pack.algorithm)
    adam = torch.optim.Adam(twin.parameters(), pack.settings.learning_rate)
    for _ in range(5):
        adam.zero_grad()
        sum(twin.losses(pack.batch()).values()).mean().backward()
        adam.step()
        pack.train(1)
    same(pack.algorithm.state_dict(), twin.state_dict(), 1e-5)


def test_lambda_decides_whose_best_action_wins(learner):
    actions = np.arange(200) % 2 if learner.discrete else np.linspace(0, 1, 200)
    target, source = (
        samples.one_step(np.zeros(200), actions, -np.abs(actions - best)) for best in (0, 1)
    )
    options = {"batch_size": 64, "learning_rate": 1e-2, "steps": 150}
    pack = learner.pack((0.1, 0), (0.9, 0), pair=Pair(target, source), **options)
    acted = pack.actors().act(np.zeros((2, 1, 1), np.float32))
    assert acted.ravel() == pytest.approx([0, 1], abs=0.3)


@pytest.mark.slow
def test_it_predicts_trains_and_is_stored_and_scored_offline(learner, tmp_path):
    pair = samples.pair(discrete=learner.discrete)
    options = samples.TINY | {"algo": learner.algo, "history": "none", "method": "plain"}
    lam = adaptlam.train(pair.target, pair.source, out=tmp_path, **options).policy.lam
    pack, seen = (
        learner.pack((lam, 0), steps=20, grad_clip=None, average_last=0.3),
        pair.source.observations,
    )
    same(adaptlam.load_policy(tmp_path).act(seen), pack.actors().act(seen[None])[0], 1e-5)
    scorer = (
        ScoringPlan(prepare(pair.target, pair.source, options), "fitted-q", {})
        .for_stage("search", (0,))
        .scorer
    )
    assert scorer.score(pack.actors(), [Member(lam, 0)], [False]) != [None]


def test_the_averaged_policy_is_the_mean_of_the_last_weights_also_after_resuming(learner, tmp_path):
    def policy(pack):
        return {name: weight.clone() for name, weight in pack.actors().net.named_parameters()}

    last, seen = learner.pack((0.3, 0), steps=15), []
    for _ in range(5):
        last.train(1)
        seen.append(policy(last))
    learner.pack((0.3, 0), steps=17, average_last=0.25).save(tmp_path / "pack")
    resumed = learner.pack((0.3, 0), average_last=0.25)
    resumed.load(tmp_path / "pack")
    resumed.train(3)
    mean = {name: torch.stack([each[name] for each in seen]).mean(dim=0) for name in seen[0]}
    same(policy(resumed), mean, 1e-6)
