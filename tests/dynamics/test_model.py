"""Stepping the model, on a plant with dead time whose true moves are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.data.formula import with_formulas
from adaptlam.data.pair import Pair
from adaptlam.data.plant import described
from adaptlam.dynamics.fitting import refined
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from experiments.plants import FAMILIES

STEPS = 20


def room(episodes, seed, gain=1.0):
    """A heater warms a room a step late. The second column is the weather, which wanders."""
    rng = np.random.default_rng(seed)
    inside, outside = rng.uniform(-1, 1, (2, episodes))
    heater = rng.uniform(-1, 1, (STEPS, episodes))
    frames = [[inside, outside]]
    for step in range(STEPS):
        heat = heater[step - 1] if step else 0.25
        inside = 0.8 * inside + 0.2 * outside + 0.5 * gain * heat + rng.normal(0, 0.01, episodes)
        outside = 0.9 * outside + rng.normal(0, 0.3, episodes)
        frames.append([inside, outside])
    frames = np.transpose(frames, (2, 0, 1))
    return adaptlam.load(
        {
            "observations": frames[:, :-1].reshape(-1, 2),
            "actions": heater.T.reshape(-1, 1),
            "rewards": -np.abs(frames[:, 1:, 0]).ravel(),
            "next_observations": frames[:, 1:].reshape(-1, 2),
            "terminals": np.zeros(episodes * STEPS),
            "timeouts": np.arange(episodes * STEPS) % STEPS == STEPS - 1,
        }
    )


LOGS, SOURCE = room(15, 0, gain=0.6), room(100, 1)
BARE = Pair(LOGS, SOURCE).layout
LAYOUT = replace(BARE, memory=2, usual_action=(0.25,), disturbances=(1,))
PLANT = Plant(LAYOUT)
FIRST = np.arange(0, len(LOGS), STEPS)


def model_of(plant, logs=LOGS, source=SOURCE):
    return Models(plant, effort=0.3).of_target(logs, source)


@pytest.fixture(scope="module")
def model():
    return model_of(PLANT)


def test_the_inputs_hold_the_past_of_the_same_episode():
    seen, done = LOGS.observations.astype(float), LOGS.actions
    first, third = PLANT.inputs(LOGS, np.array([STEPS, STEPS + 2])).numpy()
    assert first.tolist() == [*seen[STEPS], *done[STEPS], 0, *[0, 0, 0.25] * 2]
    past = [[*(seen[k + 1] - seen[k]), *done[k]] for k in (STEPS + 1, STEPS)]
    assert third[3:] == pytest.approx([1, *np.ravel(past)])


@pytest.mark.parametrize("plant", [PLANT, Plant(BARE)], ids=["described", "bare"])
def test_the_logged_actions_reproduce_the_logs_in_every_member(plant):
    model = model_of(plant)
    actions = iter(LOGS.actions.reshape(-1, STEPS, 1).swapaxes(0, 1))
    paths = model.play(lambda _: next(actions), model.reset(FIRST, FIRST // STEPS % 6), STEPS)
    found = paths.observations[1:].swapaxes(0, 1).reshape(-1, 2)
    np.testing.assert_allclose(found, LOGS.next_observations, atol=1e-4)
    np.testing.assert_allclose(paths.rewards.T.ravel(), LOGS.rewards, atol=1e-4)
    np.testing.assert_allclose(
        paths.inputs.swapaxes(0, 1).reshape(len(LOGS), -1), model.inputs, atol=1e-4
    )


def test_memory_finds_the_dead_time_and_the_gradient_is_the_step_response(model):
    assert (
        model.errors[:, 1].std()
        < 0.02
        < 0.15
        < model_of(Plant(replace(LAYOUT, memory=0))).errors[:, 1].std()
    )
    actions = torch.zeros(4, len(FIRST), 1, dtype=torch.float64, requires_grad=True)
    each = iter(actions)
    paths = model.roll_out(lambda _: next(each), model.reset(FIRST + 5), 4)
    paths.observations[-1, :, 0].sum().backward()
    expected = 0.5 * 0.6 * np.array([0.8**2, 0.8, 1, 0])
    np.testing.assert_allclose(actions.grad.mean(dim=(1, 2)), expected, atol=0.02)


def test_a_replayed_column_is_the_logs_whatever_is_done_and_is_not_corrected(model):
    paths = model.play(lambda seen: np.ones((len(seen), 1)), model.reset(FIRST), STEPS)
    assert np.array_equal(paths.observations[1:, :, 1].T.ravel(), LOGS.next_observations[:, 1])
    warmer = replace(LOGS, frames=LOGS.frames + np.float32([0, 3]))
    moved = model_of(PLANT, warmer).correct(SOURCE)
    assert np.array_equal(moved.next_observations[:, 1], SOURCE.next_observations[:, 1])


def test_a_formula_is_exact_in_rollouts_and_in_corrected_rows():
    text = "-next.obs[0]**2 - abs(action - previous.action) + previous.obs[1]"
    layout = replace(LAYOUT, reward=text, cost="next.obs[0] > 0")
    model = model_of(Plant(layout), with_formulas(LOGS, layout))

    def by_hand(seen, done, after):
        """Of arrays `[steps, episodes, ...]`."""
        moves = np.abs(np.diff(done[..., 0], axis=0, prepend=done[:1, :, 0]))
        return -np.square(after[..., 0]) - moves + np.vstack([seen[:1], seen[:-1]])[..., 1]

    paths = model.play(lambda seen: -seen[:, :1], model.reset(FIRST), STEPS)
    seen = paths.observations
    np.testing.assert_allclose(
        paths.rewards, by_hand(seen[:-1], paths.actions, seen[1:]), atol=1e-5
    )
    moved = model.correct(SOURCE)
    parts = moved.observations, moved.actions, moved.next_observations
    expected = by_hand(*(part.reshape(100, STEPS, -1).swapaxes(0, 1) for part in parts))
    np.testing.assert_allclose(moved.rewards, expected.T.ravel(), atol=1e-5)
    assert moved.costs.tolist() == (moved.next_observations[:, 0] > 0).tolist()
    assert np.abs(moved.next_observations - SOURCE.next_observations).max() > 0.1


def test_a_branch_that_a_formula_does_not_take_leaves_the_gradient_finite():
    plant = Plant(replace(BARE, reward="where(next.obs[0] > 0, sqrt(next.obs[0]), 0)"))
    after = torch.tensor([[-1.0, 0], [4, 0]], dtype=torch.float64, requires_grad=True)
    plant.evaluate(plant.reward, plant.inputs(LOGS, np.arange(2)), after).sum().backward()
    assert after.grad[:, 0].tolist() == pytest.approx([0, 0.25], abs=0.1)


def test_an_angle_that_wraps_is_predicted_across_the_jump():
    def wheel(seed, gain):
        rng = np.random.default_rng(seed)
        angle, push = rng.uniform(-np.pi, np.pi, 2000), rng.uniform(-1, 1, 2000)
        after = (angle + gain * push + 0.2 * np.sin(angle) + np.pi) % (2 * np.pi) - np.pi
        arrays = {"observations": angle[:, None], "next_observations": after[:, None]}
        return adaptlam.load(arrays | {"actions": push, "rewards": push, "terminals": 0 * push})

    logs, source = wheel(0, 0.8), wheel(1, 1.0)
    layout = described(Pair(logs, source).layout, {"cyclic": [f"obs:{2 * np.pi}"]}, [logs, source])
    model = model_of(Plant(layout), logs, source)
    assert np.abs(model.errors[:, 1]).max() < 0.1
    state = model.reset(np.array([0]))._replace(observations=torch.tensor([[3.0]]).double())
    after = model.step(state, torch.tensor([[1.0]]), noise=False).state.observations
    assert after.item() == pytest.approx(3.8 + 0.2 * np.sin(3) - 2 * np.pi, abs=0.05)


def test_a_fit_over_several_steps_predicts_an_unstable_plant_with_a_noisy_sensor_better():
    reactor = FAMILIES["reactor"]
    logs, fresh, source = reactor.log(400, 300), reactor.log(800, 9), reactor.source(1, 6000, 303)
    single = Models(Plant(Pair(logs, source).layout)).of_target(logs, source)
    starts = np.flatnonzero(fresh.episode_ids[:-5] == fresh.episode_ids[5:])

    def error(model):
        model = replace(model, logs=fresh)
        ends = model.replay(model.reset(starts), 5).observations[-1].numpy()
        return np.square(ends - fresh.next_observations[starts + 4]).mean(axis=0)

    assert (error(refined(single)) < 0.85 * error(single))[:2].all()


def test_a_model_that_is_right_for_one_step_is_not_refined(model):
    assert refined(model) is model
