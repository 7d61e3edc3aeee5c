"""Correcting, on a small plant whose true moves are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.fitting import fit_model
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.source import SourceModel
from adaptlam.dynamics.validation import Validation

LENGTH = 20


def moves(s, a, offset=0.0, gain=1.0):
    push = np.column_stack([0.5 * gain * a[:, 0] + offset, 0.3 * np.sin(s[:, 0])])
    return 0.8 * s + push


def reward(after):
    return -np.abs(after[:, 0])


def plant(rows, seed, narrow=False, sensor=0.0, ceiling=np.inf, limit=np.inf, **fault):
    """Episodes under random actions, or under one controller with a little dither."""
    rng, count = np.random.default_rng(seed), rows // LENGTH
    s = rng.uniform(-1, 1, (count, 2)) * (0.2 if narrow else 1.5)
    s[:, 0] = s[:, 0].clip(max=ceiling)
    frames, actions, rewards = [s + rng.normal(0, sensor, s.shape)], [], []
    for _ in range(LENGTH):
        a = rng.uniform(-1, 1, (count, 1))
        a = 0.2 * a - 0.3 * frames[-1][:, :1] if narrow else a
        s = moves(s, a, **fault) + rng.normal(0, 0.02, s.shape)
        s[:, 0] = s[:, 0].clip(max=ceiling)
        frames.append(s + rng.normal(0, sensor, s.shape))
        actions.append(a)
        rewards.append(reward(s))
    frames = np.stack(frames, axis=1).reshape(-1, 2).astype(np.float32)
    index = np.arange(rows) + np.arange(rows) // LENGTH
    terminated = frames[index + 1, 0] > limit
    return Transitions(
        frames,
        index,
        index + 1,
        np.stack(actions, axis=1).reshape(-1, 1).astype(np.float32),
        np.stack(rewards, axis=1).ravel().astype(np.float32),
        terminated,
        (np.arange(rows) % LENGTH == LENGTH - 1) & ~terminated,
        action_size=1,
    )


def plant_of(data):
    return Plant(Pair(data, data).layout)


def model_of(source, seed=0, effort=0.5):
    return SourceModel.fit(source, plant_of(source), seed, effort=effort)


def fitted(model, target):
    return fit_model(plant_of(target), model, target, folds=3)


def validated(model, target):
    return Validation(fitted(model, target))


def rms(values):
    return np.sqrt(np.square(values).mean(axis=0))


@pytest.fixture(scope="module")
def source():
    return plant(4000, 0)


@pytest.fixture(scope="module")
def model(source):
    return model_of(source)


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("fault", [{"offset": 0.2}, {"gain": 0.4}, {"offset": -0.1, "gain": 1.6}])
def test_a_planted_difference_is_recovered_at_the_sources_own_rows(source, model, fault, narrow):
    target = plant(240, 1, narrow, **fault)
    moved = fitted(model, target).correct(source)
    s, a = source.observations, source.actions
    planted = moves(s, a, **fault) - moves(s, a)
    # Rows that keep their own noise differ from the originals by the planted difference alone.
    true = source.next_observations + planted
    assert rms(moved.next_observations - true).max() < 0.2 * rms(planted[:, 0])
    assert rms(moved.rewards - reward(true)) < 0.5 * rms(source.rewards - reward(true))
    assert np.array_equal(moved.observations, s)
    assert np.array_equal(moved.episode_ids, source.episode_ids)
    assert validated(model, target).improvement.clear


def test_a_difference_in_the_reward_alone_is_recovered_far_from_the_logs(source, model):
    target = plant(240, 1, narrow=True)
    moved = fitted(model, replace(target, rewards=target.rewards - 1)).correct(source)
    assert rms(moved.rewards - (source.rewards - 1)) < 0.1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_equal_domains_are_left_alone(source, model, seed):
    target = plant(240, seed)
    moved = fitted(model, target).correct(source)
    effects = Plant(Pair(source, source).layout).effects
    assert (rms(effects(moved) - effects(source)) < 0.05 * effects(source).std(axis=0)).all()
    decision = validated(model, target).improvement
    assert not decision.clear
    assert "held-out" in decision.reason


def test_sensor_noise_in_narrow_logs_is_not_taken_for_a_difference(source, model):
    target = plant(600, 1, narrow=True, sensor=0.1)
    x = np.column_stack([target.observations, target.actions, np.ones(len(target))])
    true_slope, naive_slope = 0.8, np.linalg.lstsq(x, target.next_observations)[0][1, 1]
    naive_miss = (true_slope - naive_slope) * source.observations[:, 1].std()
    moved = fitted(model, target).correct(source)
    assert naive_miss > 0.15
    assert rms(moved.next_observations - source.next_observations).max() < naive_miss / 3


def test_no_held_out_row_reaches_the_model_that_predicts_it(model):
    target = plant(240, 1, offset=0.2)
    held = fitted(model, target).held_out == 1
    # Only the outcomes of the held-out rows change, so their predictions must not.
    frames = np.vstack([target.observations, target.next_observations + 5 * held[:, None]])
    rows = np.arange(len(target))
    spoilt = replace(
        target,
        frames=frames.astype(np.float32),
        frame_index=rows,
        next_frame_index=rows + len(rows),
        rewards=target.rewards + 5 * held.astype(np.float32),
    )
    clean, dirty = (fitted(model, data).weights for data in (target, spoilt))
    np.testing.assert_allclose(clean[1], dirty[1], atol=1e-6)
    assert not any(np.allclose(clean[k], dirty[k], atol=0.01) for k in (0, 2, 3))


def test_the_held_out_errors_match_those_on_fresh_episodes(model):
    found, fresh = (fitted(model, plant(n, n, narrow=True, offset=0.1)) for n in (240, 1000))
    misses = found.plant.effects(fresh.logs) - found.predict(fresh.inputs).numpy()
    np.testing.assert_allclose(rms(misses)[1:], rms(found.errors)[1:], rtol=0.25)


def test_a_shuffled_source_is_told_from_a_useful_one(source, model):
    order = np.random.default_rng(0).permutation(len(source))
    shuffled = replace(
        source, next_frame_index=source.next_frame_index[order], rewards=source.rewards[order]
    )
    target, useless = plant(240, 1, offset=0.1), model_of(shuffled)
    good, bad = validated(model, target), validated(useless, target)
    assert np.array_equal(good.scales, bad.scales)
    assert good.given_errors.mean() < 1 < bad.given_errors.mean()
    assert good.corrected_errors.mean() < good.alone_errors.mean()


def test_endings_move_with_the_rows():
    source = plant(4000, 0, limit=0.6)
    found = fitted(model_of(source), plant(240, 1, limit=0.6, offset=0.2))
    moved = found.correct(source)
    true = moved.next_observations[:, 0] > 0.6
    assert np.mean(source.terminated != true) > 0.08
    assert np.mean(moved.terminated != true) < 0.02
    assert (moved.terminated | moved.truncated)[source.terminated | source.truncated].all()
    assert not (moved.terminated & moved.truncated).any()
    np.testing.assert_allclose(
        found.endings.chance(found.source, torch.tensor([[0, 0], [1, 0.5]])), [0, 1], atol=0.05
    )


def test_rows_stopped_by_a_ceiling_move_from_where_they_were_heading():
    source = plant(4000, 0, ceiling=0.5, offset=0.3)
    moved = fitted(model_of(source), plant(240, 1, ceiling=0.5)).correct(source)
    stopped = source.next_observations[:, 0] == 0.5
    true = moves(source.observations, source.actions)[:, 0].clip(max=0.5)
    assert stopped.mean() > 0.3
    assert rms((moved.next_observations[:, 0] - true)[stopped]) < 0.05


def test_units_do_not_matter(source):
    scale, shift = np.float32([1e4, 1e-4]), np.float32([3e4, 0])

    def converted(data):
        frames, actions = data.frames * scale + shift, 50 * data.actions + 50
        return replace(data, frames=frames, actions=actions, rewards=1e-3 * data.rewards)

    target = plant(240, 1, offset=0.2, gain=0.5)
    ours, theirs = (
        fitted(model_of(s, effort=0.1), t).correct(s)
        for s, t in ((source, target), (converted(source), converted(target)))
    )
    np.testing.assert_allclose((theirs.frames - shift) / scale, ours.frames, atol=2e-3)
    np.testing.assert_allclose(1e3 * theirs.rewards, ours.rewards, atol=1e-2)


def test_discrete_actions_and_columns_of_every_kind_stay_possible():
    def recorded(rows, seed, demand):
        rng = np.random.default_rng(seed)
        stock, mode, order = rng.integers((5, 0, 0), (15, 3, 3), (rows, 3)).T
        angle = rng.uniform(0, 7, rows)

        def frames(stock, mode, angle):
            columns = [stock, np.eye(3)[mode], np.cos(angle), np.sin(angle), np.full(rows, 7.0)]
            return np.column_stack(columns).astype(np.float32)

        sold, turn = rng.random(rows) < demand, 0.3 * demand
        both = [frames(stock, mode, angle), frames(stock + order - sold, order, angle + turn)]
        index, ends = np.arange(rows), np.ones(rows, bool)
        rewards = np.ones(rows, np.float32)
        return Transitions(np.vstack(both), index, index + rows, order, rewards, ~ends, ends, 3)

    source = recorded(3000, 0, demand=0.8)
    moved = fitted(model_of(source), recorded(400, 1, demand=0.3)).correct(source)
    after, before = moved.next_observations, moved.observations
    assert np.array_equal(after[:, 0], after[:, 0].round())
    assert np.mean(before[:, 0] + source.actions - after[:, 0]) == pytest.approx(0.3, abs=0.07)
    assert np.array_equal(after[:, 1:4], np.eye(3)[source.actions])
    np.testing.assert_allclose(np.hypot(after[:, 4], after[:, 5]), 1, atol=1e-3)
    turned = np.angle((after[:, 4] + 1j * after[:, 5]) / (before[:, 4] + 1j * before[:, 5]))
    assert rms(turned - 0.09) < 0.02
    assert (after[:, 6] == 7).all() and (moved.rewards == 1).all()


def test_the_seed_fixes_the_model_and_torch_is_left_alone(source):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (model_of(source, seed, effort=0.02).to_bytes() for seed in (1, 1, 2))
    assert first == again != other
    assert torch.equal(state, torch.get_rng_state()) and torch.get_num_threads() == threads


def test_a_sources_model_survives_storage_and_foreign_bytes_are_not_taken_for_one(source, model):
    target, stored = plant(240, 1, offset=0.2), model.to_bytes()
    ours, again = (
        fitted(m, target).correct(source) for m in (model, SourceModel.from_bytes(stored))
    )
    assert ours.fingerprint() == again.fingerprint()
    later = save(load(stored) | {"format:SourceModel": np.array(99)})
    for foreign in (b"", stored[:-9], later, save({"format:SourceModel": np.array(1)})):
        assert SourceModel.from_bytes(foreign) is None


def misread(data, offset):
    """As a sensor that is off its zero would have logged it."""
    return replace(data, frames=data.frames + np.float32([offset, 0]))


def test_a_sensors_offset_moves_the_peak_of_the_reward(source, model):
    found = fitted(model, misread(plant(240, 1), 0.3))
    assert found.reward.offsets[0, 0] == pytest.approx(-0.3, abs=0.03)
    moved = found.correct(source)
    true = reward(moved.next_observations - 0.3)
    assert rms(reward(moved.next_observations) - true) > 0.2
    assert rms(moved.rewards - true) < 0.05


def test_with_an_unrelated_reward_the_targets_is_learnt_and_never_above_the_logs(source):
    unrelated = replace(source, rewards=np.sin(3 * source.observations[:, 1]))
    target = plant(100, 1)
    moved = fitted(model_of(unrelated, effort=0.2), target).correct(unrelated)
    after, low, high = moved.next_observations, target.frames.min(0), target.frames.max(0)
    beyond = (np.abs(after - after.clip(low, high)) / target.frames.std(axis=0)).max(axis=1)
    inside, far = beyond == 0, beyond > 0.5
    missed = moved.rewards - reward(after)
    assert rms(missed[inside]) < 0.2 * target.rewards.std()
    assert far.sum() > 10 and moved.rewards[far].max() < 0.2 * target.rewards.std()


def test_the_same_reward_is_not_refitted_for_training(model):
    assert not fitted(model, plant(240, 1, offset=0.2, gain=0.5)).reward.differs
