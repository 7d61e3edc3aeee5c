"""Make the two datasets: python examples/hopper/datasets.py FOLDER

Stable-Baselines3's PPO learns in the simulator until it is of middling skill, as in the "medium"
datasets of D4RL and ODRL. It then acts, with its own noise, in the simulator and in the target.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

ENOUGH_RETURN, MOST_STEPS, ROUND = 1500, 1_000_000, 16_384
# Gravity, and transitions. job.yaml has the target's gravity too.
DOMAINS = {"target": (-4.905, 5_000), "source": (-9.81, 200_000)}
KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")


def train(folder: Path) -> None:
    env = VecNormalize(make_vec_env("Hopper-v5", n_envs=8, seed=0))
    model, recent = PPO("MlpPolicy", env, n_steps=256, seed=0), 0.0
    while recent < ENOUGH_RETURN and model.num_timesteps < MOST_STEPS:
        model.learn(ROUND, reset_num_timesteps=False)
        recent = np.mean([episode["r"] for episode in model.ep_info_buffer][-40:])
        print(f"{model.num_timesteps:,} steps: return {recent:.0f}", flush=True)
    np.savez(folder / "moments.npz", mean=env.obs_rms.mean, variance=env.obs_rms.var)
    model.save(folder / "ppo.zip")


def record(folder: Path, gravity: float, transitions: int) -> dict[str, np.ndarray]:
    model, moments = PPO.load(folder / "ppo.zip"), np.load(folder / "moments.npz")
    mean, spread = moments["mean"], np.sqrt(moments["variance"] + 1e-8)
    env, rows = gym.make("Hopper-v5"), []
    env.unwrapped.model.opt.gravity[2] = gravity
    seen, _ = env.reset(seed=0)
    for _ in range(transitions):
        action, _ = model.predict(((seen - mean) / spread).clip(-10, 10))
        following, reward, terminal, timeout, _ = env.step(action)
        rows.append((seen, action, reward, following, terminal, timeout))
        seen = env.reset()[0] if terminal or timeout else following
    return dict(zip(KEYS, map(np.array, zip(*rows, strict=True)), strict=True))


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "ppo.zip").exists():
        train(folder)
    for name, domain in DOMAINS.items():
        np.savez(folder / f"{name}.npz", **record(folder, *domain))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
