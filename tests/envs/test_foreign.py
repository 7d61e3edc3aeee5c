"""Environments from a function, and from the real legacy gym."""

import gym as old_gym
import gymnasium as gym
import numpy as np
import pytest
from gym.envs.classic_control import CartPoleEnv

import adaptlam
from adaptlam.envs.factory import env_factory
from tests import samples

DATA = samples.recorded("CartPole-v1", 100), samples.recorded("CartPole-v1", 200, 1)
LONG = {"length": 2.0}


class Before26:
    """The interface of gym 0.21, with a time limit of three steps."""

    observation_space, action_space = old_gym.spaces.Box(0, 99, (1,)), old_gym.spaces.Discrete(2)

    def seed(self, seed):
        self.start = seed

    def reset(self):
        self.steps = 0
        return np.array([self.start])

    def step(self, action):
        self.steps += 1
        timeout = self.steps == 3
        return np.zeros(1), 1.0, timeout or action == 1, {"TimeLimit.truncated": timeout}


@pytest.mark.filterwarnings("ignore:.*bool8")
def test_every_way_to_give_one_environment_scores_alike(tmp_path):
    ways = ["CartPole-v1", lambda: gym.make("CartPole-v1"), "gym:CartPole-v1", CartPoleEnv]
    options = samples.TINY | {"lam": 0.5, "method": "plain", "episodes": 3, "env_args": LONG}
    results = [
        adaptlam.train(*DATA, env=env, out=tmp_path / str(i), **options)
        for i, env in enumerate(ways)
    ]
    assert len({(r.policy.score, r.comparison[0].score) for r in results}) == 1
    capped = ["python:CartPoleEnv has no time limit" in " ".join(r.warnings) for r in results]
    assert capped == [False, False, False, True]


def test_the_old_interface_is_seeded_and_tells_time_outs_apart():
    env = env_factory("old", {}, 100, Before26)()
    assert env.reset(seed=7)[0] == [7]
    assert [env.step(0)[2:4] for _ in range(3)] == [(False, False)] * 2 + [(False, True)]
    env.reset(seed=7)
    assert env.step(1)[2:4] == (True, False)


ONE = gym.make("CartPole-v1")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (ONE, "a function that makes a new"),
        (lambda: ONE, "one environment every time"),
        (dict, "returns a dict"),
        (lambda: 1 / 0, "does not run: division by zero"),
        ("python:make", "Pass that as env="),
    ],
)
def test_refusals(env, message, tmp_path):
    with pytest.raises(adaptlam.InputError, match=message):
        adaptlam.train(*DATA, env=env, lam=0.5, out=tmp_path)
