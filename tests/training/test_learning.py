"""The learners against exact answers and real tasks."""

from functools import cache

import numpy as np
import pytest
import torch

from adaptlam import load
from adaptlam.data.pair import Pair
from adaptlam.envs.factory import env_factory
from adaptlam.scoring.rollouts import rollouts
from adaptlam.settings.spec import make_spec
from adaptlam.training.pack import Member, Pack
from tests.samples import one_step, recorded

pytestmark = pytest.mark.slow
recorded_once = cache(recorded)


def trained(pair, lambdas, steps, **options):
    spec = make_spec(
        {"algo": "cql", "gamma": 0.99, "batch_size": 128, "learning_rate": 3e-3} | options
    )
    pack = Pack(pair, [Member(lam, 0) for lam in lambdas], spec)
    pack.train(steps)
    return pack


@pytest.mark.parametrize(
    ("algo", "env", "limit", "steps", "good"),
    [
        # A random policy scores about 22 on CartPole and −1,200 on Pendulum.
        ("cql", "CartPole-v1", 500, 1000, 100),
        ("iql", "CartPole-v1", 500, 1000, 100),
        ("bcq", "CartPole-v1", 500, 1000, 100),
        ("td3bc", "Pendulum-v1", 25, 1500, -650),
        ("cql", "Pendulum-v1", 25, 1000, -400),
        ("iql", "Pendulum-v1", 25, 2500, -650),
    ],
)
def test_each_learner_learns_a_task_from_random_play(algo, env, limit, steps, good):
    target, source = (recorded_once(env, 5000, s, max_episode_steps=limit) for s in (0, 1))
    # Random play is not worth imitating.
    options = {"algo": algo, "gamma": 0.95, "expectile": 0.9, "td3bc_alpha": 100}
    pack = trained(Pair(target, source), [0.5], 250, **options)
    factory, starts = env_factory(env, {}, 1000), np.arange(20)[None]
    while (score := rollouts(pack.actors(), factory, starts).mean()) <= good:
        assert pack.step < steps, f"{score:.0f} after {steps} steps"
        pack.train(250)


def test_q_is_the_exact_fixed_point_of_the_weighted_backup():
    def chain(reward):
        """State 0 leads to state 1, which pays `reward` and ends."""
        states, last = np.array([0, 1] * 50), np.array([0, 1] * 50)
        content = {"observations": states, "actions": 0 * states, "rewards": reward * states}
        return load(content | {"terminals": last})

    pair, options = Pair(chain(1.0), chain(5.0)), {"gamma": 0.5, "learning_rate": 3e-4}
    pack = trained(pair, [0, 0.25, 1], 600, cql_alpha=0, **options)
    seen = pack.scaler.observations(torch.from_numpy(pair.target.observations[None, :2]))
    taken = torch.from_numpy(pair.target.actions[:2]).expand(len(pack), 2)
    q = (pack.algorithm.target.q(seen, taken) * pack.scaler.reward_scale).numpy()
    assert q == pytest.approx(np.array([[0.5, 1], [1, 2], [2.5, 5]]), abs=0.05)


@pytest.mark.parametrize(
    ("algo", "discrete", "encoder"),
    [
        ("cql", True, "impala"),
        ("iql", True, "nature"),
        ("cql", False, "nature"),
        ("iql", False, "impala"),
    ],
)
def test_each_learner_learns_from_pixels(algo, discrete, encoder):
    rng = np.random.default_rng(0)
    side, actions = rng.integers(2, size=200), rng.integers(2, size=200)
    size = 36 if encoder == "nature" else 8
    images = np.zeros((2, size, size, 1), np.uint8)
    images[0, :, : size // 2] = images[1, :, size // 2 :] = 255
    if not discrete:
        actions = rng.uniform(size=200)
    data = one_step(images[side], actions, -np.abs(actions - side))
    options = {"algo": algo, "encoder": encoder, "batch_size": 16, "learning_rate": 1e-3}
    pack = trained(Pair(data, data), [0.5], 150, **options)
    assert pack.actors().act(images[None]).ravel() == pytest.approx([0, 1], abs=0.3)
