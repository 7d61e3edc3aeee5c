"""The reporting suite's plants, their datasets and their stored references."""

import gymnasium
import numpy as np
import pytest

from experiments.plants import FAMILIES
from experiments.plants.plant import outcomes, random_actions

each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


class Calm:
    """A generator with no disturbances."""

    def normal(self, mean, deviation, size):
        return np.broadcast_to(mean, size)

    def random(self, size):
        return np.full(size, 0.5)


@pytest.mark.parametrize(
    ("name", "gap", "state", "action", "following", "reward", "cost", "ended"),
    [
        ("tanks", 0, [9, 16, 4, 1, 10, 14], [1, 0], [11.05, 13.7, 3, 1.85, 10, 14], -1.35, 1, 0),
        (
            *("building", 0, [20, 20, 22, 20, 20, 20, 10, 0.5, 2, 2], [0.5, 0, 1]),
            *([21.16, 19.92, 23.716, 19.9, 19.9, 20.06, 10, 0.5, 2, 2], -1.9368, 1, 0),
        ),
        # The torque of 0.13 is above sliding friction, but does not break the arm free.
        ("servo", 0, [0, 0, 0, 0.2], [0.35], [0, 0, 0.28, 0.2], -0.20392, 0, 0),
        ("servo", 0, [0, 0, 0, 0.2], [1], [0.11, 0.55, 0.8, 0.2], -0.122, 1, 0),
        # The source's dead zone leaves a torque of 0.2, and its arm needs 0.255.
        ("servo", 1, [0, 0, 0, 0.2], [1], [0, 0, 0.8, 0.2], -0.232, 1, 0),
        ("vehicle", 0, [1.7, 0, 0, 0.001, 20], 4, [1.815, 0.023, 2.8, 0.00098, 20], -5.815, 1, 1),
        ("crane", 0, [0, 0, 0, 0, 1], [1], [0.2, 0.4, -0.08, -0.16, 1], -0.7156, 0, 0),
        # An excess of 0.15 × sinh(1) is 1.2 above neutral.
        ("neutraliser", 0, [0.25183, 1, 1], 2, [0.17628, 1, 1], 0.13692, 0, 0),
        ("reactor", 0, [0.5, 80, 60, 60], 4, [0.5144, 84.56, 74, 60], 0.306, 0, 0),
        ("reactor", 0, [0.8, 95, 80, 60], 4, [0.45547, 121.953, 80, 60], -1.8547, 1, 1),
    ],
)
def test_a_step_worked_by_hand(name, gap, state, action, following, reward, cost, ended):
    step = FAMILIES[name].plant(gap).step(np.array([state], float), np.array([action]), Calm())
    assert step.state[0] == pytest.approx(following, rel=1e-4)
    assert step.reward[0] == pytest.approx(reward, rel=1e-4)
    assert (step.cost[0], step.terminated[0]) == (cost, ended)


@each_family
def test_gymnasium_plays_the_batched_episode(family):
    env, controller = gymnasium.make(family.env_id, gap=-0.5), family.controller(0)
    seen, total, done = env.reset(seed=3)[0], np.zeros(2), False
    while not done:
        seen, reward, terminated, truncated, info = env.step(controller(seen[None])[0])
        total, done = np.add(total, (reward, info["cost"])), terminated or truncated
    assert total == pytest.approx(np.ravel(outcomes(family.plant(-0.5), controller, 1, 3)))


@each_family
def test_the_stored_references_are_current(family):
    controllers = {
        "floor": random_actions(family.target, 1),
        "logged": family.logging_controller(1),
        "ceiling": family.controller(1),
    }
    for name, controller in controllers.items():
        returns = family.score(controller, 300, seed=99).returns
        error = returns.std() / np.sqrt(len(returns))
        assert returns.mean() == pytest.approx(family.references[name]["return"], abs=4 * error)
    assert 0.3 < family.normalised(family.references["logged"]["return"]) < 0.75


@each_family
def test_datasets_load_cleanly_and_halves_stay_apart(family):
    log, low, high = family.log(300), *(family.source(1, 300, half=half) for half in (0, 1))
    for data in (log, low, high, family.useless_source(300)):
        assert (len(data), len(data.costs), data.warnings) == (300, 300, ())
        assert data.observation_shape == (len(data.observation_names),)
    assert np.bincount(log.episode_ids).max() == family.target.horizon
    column = family.observation_names.index(family.halves[0])
    assert low.observations[:, column].max() < family.halves[1]
    assert high.observations[:, column].min() >= family.halves[1]


def test_the_useless_source_keeps_the_kinds_of_column():
    seen = FAMILIES["building"].useless_source(1000).observations
    assert 0 <= seen[:, 7].min() < seen[:, 7].max() <= 1
    assert set(seen[:, 8]) == set(range(7))
    assert np.unique(seen[:, 9:], axis=0).tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
