"""Make the datasets: python examples/hopper/datasets.py FOLDER

Stable-Baselines3's PPO learns in the simulator until it is of middling skill, as in the "medium"
datasets of D4RL and ODRL, and a copy goes on learning in the target. Each then acts with its own
noise. naive.npz is a target dataset from the simulator's policy.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

ENOUGH_RETURN, MAX_STEPS, ROUND = 1500, 1_000_000, 16_384
# job.yaml has the target's gravity too.
GRAVITY = {"source": -9.81, "target": -4.905}
# Whose policy acts, where, and for how many steps.
DATASETS = {
    "source": ("source", "source", 200_000),
    "target": ("target", "target", 5_000),
    "naive": ("source", "target", 5_000),
}
KEYS = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")


def hopper(domain: str) -> gym.Env:
    env = gym.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = GRAVITY[domain]
    return env


def train(folder: Path, domain: str) -> None:
    """The target's policy starts from the source's, and keeps its scaling of observations."""
    env = VecNormalize(make_vec_env(lambda: hopper(domain), n_envs=8, seed=0))
    if domain == "source":
        model = PPO("MlpPolicy", env, n_steps=256, seed=0)
    else:
        model, moments = PPO.load(folder / "source.zip", env), np.load(folder / "moments.npz")
        env.obs_rms.mean, env.obs_rms.var = moments["mean"], moments["variance"]
        env.obs_rms.count = 1e12
        model.ep_info_buffer.clear()
    recent = 0.0
    while recent < ENOUGH_RETURN and model.num_timesteps < MAX_STEPS:
        model.learn(ROUND, reset_num_timesteps=False)
        recent = np.mean([episode["r"] for episode in model.ep_info_buffer][-40:])
        print(f"{domain}, {model.num_timesteps:,} steps: return {recent:.0f}", flush=True)
    if domain == "source":
        np.savez(folder / "moments.npz", mean=env.obs_rms.mean, variance=env.obs_rms.var)
    model.save(folder / f"{domain}.zip")


def record(folder: Path, policy: str, domain: str, transitions: int) -> dict[str, np.ndarray]:
    model, moments = PPO.load(folder / f"{policy}.zip"), np.load(folder / "moments.npz")
    mean, spread = moments["mean"], np.sqrt(moments["variance"] + 1e-8)
    env, rows = hopper(domain), []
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
    for domain in GRAVITY:
        if not (folder / f"{domain}.zip").exists():
            train(folder, domain)
    for name, recipe in DATASETS.items():
        if not (folder / f"{name}.npz").exists():
            np.savez(folder / f"{name}.npz", **record(folder, *recipe))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
