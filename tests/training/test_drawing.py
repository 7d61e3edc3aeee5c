"""Policies that draw their actions: choosing to, seeding, and exporting."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

import adaptlam
from tests import samples

OPTIONS = {"algo": "bc", "lam": 0.5, "steps": 150, "hidden": 8, "learning_rate": 0.03, "seeds": 1}
OPTIONS |= {"method": "plain", "memory": 0}
SEEN = np.zeros((2000, 1), np.float32)
pytestmark = pytest.mark.usefixtures("brief")


class Doors(gym.Env):
    """Nothing shows which door is open, so a policy that keeps to one may never get through."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, second_is_open):
        self.chance = second_is_open

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open, self.steps = int(self.np_random.random() < self.chance), 0
        return SEEN[0], {}

    def step(self, action):
        self.steps += 1
        return (
            SEEN[0],
            1.0 if action == self.open else -0.05,
            action == self.open,
            self.steps > 30,
            {},
        )


def trained(out, **options):
    """A clone of logs that take the first door three times in four."""
    logs = samples.one_step(SEEN[:400], 1 * (np.arange(400) % 4 == 0), np.zeros(400))
    return adaptlam.train(logs, logs, out=out, **OPTIONS | options), adaptlam.load_policy(out)


@pytest.mark.parametrize(("chance", "act"), [(0.5, "drawn"), (0, "greedy")])
def test_the_job_saves_the_way_that_works(chance, act, tmp_path):
    result, policy = trained(tmp_path, env=lambda: Doors(chance), episodes=40)
    assert (result.policy.act, policy.drawn) == (act, act == "drawn")
    assert result.policy.score > 0.7 and result.comparison[0].score > 0.7


def test_with_no_environment_vectors_are_greedy_unless_told(tmp_path):
    assert not trained(tmp_path / "a")[1].act(SEEN).any()
    policy = trained(tmp_path / "b", act="drawn")[1]
    first = policy.act(SEEN)
    assert first.mean() == pytest.approx(0.25, abs=0.05) and (policy.act(SEEN) != first).any()
    assert (adaptlam.load_policy(tmp_path / "b").act(SEEN) == first).all()
    policy.reset(seed=policy.seed)
    assert (policy.act(SEEN) == first).all() and not policy.acting("greedy").act(SEEN).any()
    with pytest.raises(adaptlam.InputError, match="Only discrete actions"):
        adaptlam.train(*[samples.arrays(discrete=False)] * 2, out=tmp_path / "c", act="drawn")


@pytest.mark.slow
def test_an_export_draws_by_its_seed_and_gives_the_probabilities(tmp_path):
    policy = trained(tmp_path / "run", act="drawn")[1]
    adaptlam.export_policy(policy, tmp_path / "a.onnx", guard=True)
    sessions = [onnxruntime.InferenceSession(tmp_path / "a.onnx") for _ in range(2)]
    wanted = ["actions", "probabilities"], {"observations": SEEN}
    (actions, chances), (same, _), (later, _) = (s.run(*wanted) for s in (*sessions, sessions[0]))
    assert chances[0] == pytest.approx([0.75, 0.25], abs=0.04)
    assert actions.mean() == pytest.approx(chances[0, 1], abs=0.03)
    assert (actions == same).all() and (actions != later).any()

    adaptlam.export_policy(policy, tmp_path / "a.pt2")
    actions, chances = torch.export.load(tmp_path / "a.pt2").module()(torch.tensor(SEEN))
    assert actions.float().mean() == pytest.approx(float(chances[0, 1].detach()), abs=0.04)
