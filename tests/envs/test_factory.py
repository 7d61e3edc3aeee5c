import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

import adaptlam
from adaptlam import InputError
from adaptlam.envs.factory import env_factory
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from tests.samples import TINY, recorded


class Endless(gym.Env):
    """Actions are −1, 0 or 1 and are paid out as the reward."""

    observation_space = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(2))
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        return {"a": np.zeros(2, np.float32), "b": 1}, {}

    def step(self, action):
        return self.reset()[0], action, False, False, {}


gym.register("Endless-v0", Endless)


def test_changed_physics_follow_the_pendulum_equation():
    # g is a constructor argument and m an attribute.
    data = recorded("Pendulum-v1", 450, g=4.0, m=2.0)
    _, sine, speed = data.observations.T
    expected = speed + (1.5 * 4 * sine + 3 / 2 * data.actions[:, 0]) * 0.05
    assert_allclose(data.next_observations[:, 2], expected, atol=1e-5)
    assert (np.flatnonzero(data.truncated).tolist(), data.terminated.any()) == (
        [199, 399, 449],
        False,
    )
    assert data.action_bounds.tolist() == [[-2], [2]]


def test_action_bins_are_evenly_spaced_torques():
    data = recorded("Pendulum-v1", 100, action_bins=5, g=0.0)
    torque = (data.next_observations - data.observations)[:, 2] / (3 * 0.05)
    assert data.action_size == 5
    assert_allclose(torque, 0.8 * (data.actions - 2), atol=1e-4)


def test_cartpole_keeps_its_derived_quantities_in_step():
    env = env_factory("CartPole-v1", {"masspole": 0.5, "length": 2}, 10)().unwrapped
    assert (env.total_mass, env.polemass_length) == (1.5, 1.0)


def test_terminals_keep_the_observation_they_led_to():
    data = recorded("CartPole-v1", 300)
    fallen = np.abs(data.next_observations[:, 2]) > np.radians(12)
    assert fallen.any()
    assert (fallen == data.terminated).all()


def test_a_seed_fixes_the_dataset():
    marks = [recorded("CartPole-v1", 50, seed).fingerprint() for seed in (0, 0, 1)]
    assert marks[0] == marks[1] != marks[2]


def test_odd_spaces_and_no_time_limit(tmp_path):
    data = collect("Endless-v0", 60, Progress(), episode_cap=20)
    assert (data.episodes, data.observation_shape) == (3, (4,))
    assert (data.rewards == data.actions - 1).all()
    options = TINY | {"steps": 100, "env": "Endless-v0", "episode_cap": 7, "gamma": 0}
    result = adaptlam.train(
        data, data, lam=0.5, method="plain", out=tmp_path, learning_rate=0.01, **options
    )
    assert result.policy.score == 7
    assert "episodes end after 7 steps" in result.warnings[1]


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulom-v1", {}, "unknown.*Pendulum"),
        ("CartPole-v1", {"action_bins": 3}, "needs continuous actions"),
        ("nowhere:Thing-v0", {}, "in the current folder"),
        ("Pendulum-v1", {"max_torqe": 1}, "Did you mean 'max_torque'"),
        ("Pendulum-v1", {"m": "heavy"}, "cannot be set to 'heavy'"),
        ("Pendulum-v1", {"g": "strong"}, "does not run"),
    ],
)
def test_refusals(env, settings, message):
    with pytest.raises(InputError, match=message):
        env_factory(env, settings, 10)


@pytest.fixture(scope="module", params=["CartPole-v1", "Pendulum-v1"])
def saved(request, tmp_path_factory):
    out, data = tmp_path_factory.mktemp("policy"), recorded(request.param, 200)
    adaptlam.train(data, data, lam=0.5, method="plain", out=out, **TINY)
    return request.param, out


def test_a_saved_policy_acts_with_the_stated_noise(saved):
    env, out = saved
    clean, noisy = (collect(env, 1500, Progress(), policy=str(out), noise=n) for n in (0, 0.2))
    policy = adaptlam.load_policy(out)
    assert_allclose(clean.actions, policy.act(clean.observations), atol=1e-5)
    error = noisy.actions - policy.act(noisy.observations)
    if env == "CartPole-v1":
        assert (error != 0).mean() == pytest.approx(0.1, abs=0.03)
    else:
        assert error.std() == pytest.approx(0.4, abs=0.05)
    with pytest.raises(InputError, match="but the policy has"):
        collect("MountainCar-v0", 5, Progress(), policy=str(out))


def test_rollouts_equal_a_plain_loop(saved, monkeypatch):
    monkeypatch.setattr("adaptlam.scoring.rollouts.MAX_OPEN", 2)
    env_id, out = saved
    policy, env, expected = adaptlam.load_policy(out), gym.make(env_id), []
    for seed in range(5):
        seen, total, over = env.reset(seed=seed)[0], 0, False
        while not over:
            seen, reward, terminal, timeout, _ = env.step(policy.act(seen))
            total, over = total + reward, terminal or timeout
        expected.append(total)
    found = rollouts(policy._actors, env_factory(env_id, {}, 10), np.arange(5)[None])
    assert_allclose(found[0], expected, rtol=1e-3)


def test_seeds_and_purposes_have_episodes_of_their_own():
    drawn = [episode_seeds(seed, purpose, 50) for seed in range(4) for purpose in Purpose]
    assert len(set(np.concatenate(drawn))) == 50 * len(drawn)
