"""Train a behaviour policy in the simulator with Stable-Baselines3's PPO.

    python examples/hopper/behaviour.py FOLDER

It stops at middling skill, as the "medium" datasets of D4RL and ODRL do.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

ENOUGH_RETURN, MOST_STEPS, ROUND = 1500, 1_000_000, 16_384


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    env = VecNormalize(make_vec_env("Hopper-v5", n_envs=8, seed=0))
    model = PPO("MlpPolicy", env, n_steps=256, seed=0)
    recent = 0.0
    while recent < ENOUGH_RETURN and model.num_timesteps < MOST_STEPS:
        model.learn(ROUND, reset_num_timesteps=False)
        recent = np.mean([episode["r"] for episode in model.ep_info_buffer][-40:])
        print(f"{model.num_timesteps:,} steps: return {recent:.0f}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "ppo.zip")
    np.savez(folder / "moments.npz", mean=env.obs_rms.mean, variance=env.obs_rms.var)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
