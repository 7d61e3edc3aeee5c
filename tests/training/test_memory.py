"""Policies with memory: what they see in training, and the state that they carry afterwards."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.data.mixing import mixture
from adaptlam.jobs.inputs import prepare
from adaptlam.networks import past
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.guard import Guarded
from adaptlam.training.policies.policy import actors_of, read_policy, to_bytes
from adaptlam.training.policies.ranges import ColumnRange
from tests import samples

OPTIONS = samples.TINY | {"memory": 3, "columns": "setpoints=obs[0]:obs[1]; cyclic=obs[2]:20"}


def trained(algo="iql", discrete=False):
    data = (samples.arrays(rows, rows, discrete) for rows in (60, 90))
    inputs = prepare(*data, OPTIONS | {"algo": algo})
    pack = Pack(inputs.pair, [Member(0.5, 0), Member(0, 1)], inputs.spec)
    pack.train(20)
    policy = pack.actors().policy(0, 0.5, 0)
    policy.ranges = (ColumnRange("x", (-9, 9), (-9, 9)),) * 3
    return inputs.pair, pack, policy


PAIR, PACK, POLICY = trained()
SEEN = np.random.default_rng(0).normal(size=(14, 2, 3)).astype(np.float32)


def run(policy, seen=SEEN, previous=None):
    policy.reset(previous)
    return np.array([policy.act(step) for step in seen])


def test_a_row_keeps_its_past_when_it_is_sampled_and_mixed():
    layout, logs, source = PAIR.layout, PAIR.target, PAIR.source
    whole = {
        tuple(data.observations[row]): past.of_rows(layout, data, np.array([row]))[0].tolist()
        for data in (logs, source)
        for row in range(len(data))
    }
    mixed = mixture([logs.take(np.arange(1, 60, 7)), source], [0.5, 0.5], most_rows=40)
    found = past.of_rows(layout, mixed, np.arange(len(mixed))).tolist()
    assert found == [whole[tuple(seen)] for seen in mixed.observations]
    seen, done, usual = logs.observations, logs.actions, logs.actions.mean(axis=0)
    by_hand = [1 / 3, *(seen[11] - seen[10]), *done[10], *[0, 0, 0, *usual] * 2]
    assert whole[tuple(seen[11])] == pytest.approx(by_hand, abs=1e-6)


def test_training_sees_each_step_as_the_policy_will():
    """A sample's next inputs are also those of the row that follows it."""
    batch, rows = PACK.batch(), past.stacked(PAIR.layout, PAIR.target)
    now, then = (
        PACK.scaler.observations(torch.tensor(part[None]))[0]
        for part in (rows.observations, rows.next_observations)
    )
    np.testing.assert_allclose(then[:9], now[1:10], atol=1e-6)
    drawn = torch.cdist(batch.observations[0, :8], now).argmin(dim=1)
    np.testing.assert_allclose(batch.observations[0, :8], now[drawn], atol=1e-6)
    np.testing.assert_allclose(batch.next_observations[0, :8], then[drawn], atol=1e-6)


@pytest.mark.parametrize(
    ("algo", "discrete"), [("cql", False), ("td3bc", False), ("cql", True), ("bcq", True)]
)
def test_acting_step_by_step_equals_acting_on_its_own_log(algo, discrete, tmp_path):
    pair, _, policy = trained(algo, discrete)
    (tmp_path / "p").write_bytes(to_bytes(policy))
    actions = run(read_policy(tmp_path / "p"))[:, 0]
    after = np.roll(SEEN[:, 0], -1, axis=0)
    arrays = {"observations": SEEN[:, 0], "next_observations": after, "actions": actions}
    log = adaptlam.load(arrays | {"terminals": np.zeros(14)})
    rows = torch.tensor(past.stacked(pair.layout, log).observations[None])
    np.testing.assert_allclose(actors_of(policy)(rows)[0], actions, atol=1e-5)


def test_it_remembers_until_it_is_reset_and_keeps_its_systems_apart():
    first = run(POLICY)
    assert np.abs(POLICY.act(SEEN[0]) - first[0]).min() > 1e-4
    np.testing.assert_array_equal(run(POLICY), first)
    np.testing.assert_allclose(run(POLICY, SEEN[:, 1]), first[:, 1], atol=1e-6)
    with pytest.raises(adaptlam.InputError, match="remembers 1 systems, and was given 2"):
        POLICY.act(SEEN[0])


def test_it_takes_over_from_the_actuators_position_without_a_bump():
    steady, position = SEEN[[0] * 14], np.float32([[0.9, -0.9], [-0.9, 0.9]])
    taken = np.concatenate([position[None], run(POLICY, steady, position)])
    assert np.abs(taken[1] - position).max() < 0.15 < np.abs(run(POLICY)[0] - position).min()
    assert np.abs(taken[-1] - run(POLICY, steady)[-1]).max() < 0.15
    for wrong in ([1, 2, 3], [np.nan, 0], "open"):
        with pytest.raises(adaptlam.InputError, match="previous_action"):
            POLICY.reset(wrong)


def test_a_clock_has_no_jump_at_its_turn():
    before, after = SEEN.copy(), SEEN.copy()
    before[..., 2] = np.arange(14)[:, None] + 13
    after[..., 2] = before[..., 2] % 20
    np.testing.assert_allclose(run(POLICY, before), run(POLICY, after), atol=1e-5)


def test_the_guard_keeps_a_bad_reading_and_a_limited_move_out_of_the_memory():
    guard, held = Guarded(POLICY, None, None), SEEN[[0, 1, 1, 3]]
    state, found = torch.zeros(2, 22), []
    for seen in np.where(np.arange(4)[:, None, None] == 2, np.nan, held):
        actions, flagged, _, state = guard(torch.tensor(seen), state)
        found.append(actions)
        assert flagged.all() == np.isnan(seen).all()
    np.testing.assert_allclose(found, run(POLICY, held), atol=1e-6)
    actions, flagged, _, after = guard(torch.tensor(SEEN[0]), state * np.nan)
    assert flagged.all() and after.isfinite().all()
    position = torch.full((2, 2), 0.9)
    actions, *_, state = Guarded(POLICY, None, 0.01)(torch.tensor(SEEN[0]), position, 0 * state)
    assert actions.numpy() == pytest.approx(0.89) and torch.equal(state[:, 1:3], actions)


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "discrete"), [(".onnx", True), (".pt2", False)])
def test_an_export_carries_the_state(suffix, discrete, tmp_path):
    import onnxruntime

    policy, path = trained("iql", discrete)[2], tmp_path / f"p{suffix}"
    wanted = run(policy, SEEN[:4])
    adaptlam.export_policy(policy, path)
    if suffix == ".pt2":
        about = {"adaptlam": ""}
        module = torch.export.load(path, extra_files=about).module()

        def step(*inputs):
            return [part.detach().numpy() for part in module(*map(torch.tensor, inputs))]
    else:
        session = onnxruntime.InferenceSession(path)
        about = session.get_modelmeta().custom_metadata_map

        def step(seen, state):
            return session.run(["actions", "next_state"], {"observations": seen, "state": state})

    state = np.zeros((2, json.loads(about["adaptlam"])["state_size"]), np.float32)
    for seen, action in zip(SEEN, wanted, strict=False):
        found, state = step(seen, state)
        np.testing.assert_allclose(found, action, atol=1e-5)
    # Exporting has not disturbed the policy, which goes on where it was.
    np.testing.assert_allclose(policy.act(SEEN[4]), step(SEEN[4], state)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "shape", "words"),
    [
        ({"memory": 65}, (3,), "0 to 64"),
        ({"memory": 30}, (20,), "over the limit of 512"),
        ({"memory": 1}, (40, 40, 3), "vectors"),
        ({"memory": 0, "reward": "previous.obs[0]"}, (3,), "needs memory"),
    ],
)
def test_a_memory_that_cannot_be_had_is_refused(options, shape, words):
    data = samples.arrays(shape=shape)
    with pytest.raises(adaptlam.InputError, match=words):
        prepare(data, data, options)


def test_a_policy_without_memory_has_a_reset_that_changes_nothing():
    pair = replace(PAIR, inherited=replace(PAIR.layout, memory=0))
    policy = Pack(pair, [Member(0.5, 0)], PACK.settings).actors().policy(0, 0.5, 0)
    np.testing.assert_array_equal(run(policy, previous=[0.5, 0.5]), run(policy, SEEN[::-1])[::-1])
    assert len(policy.act(SEEN[:, 0])) == 14
