"""The return of uniformly random actions on the study's target levels, three episodes on each."""

import json
from pathlib import Path

import numpy as np

from adaptlam.envs.experts.play import GAMES
from adaptlam.envs.factory import env_factory
from adaptlam.scoring import stats

LEVELS, PASSES = range(100, 200), 3


def episode_return(env, level, rng):
    env.reset(options={"level": level})
    total, over = 0.0, False
    while not over:
        _, reward, terminated, truncated, _ = env.step(int(rng.integers(env.action_space.n)))
        total, over = total + reward, terminated or truncated
    return total


def main():
    results, rng = {}, np.random.default_rng(0)
    for game in GAMES:
        with env_factory(f"procgen:{game}", {"levels": "100-199"}, 1000)() as env:
            returns = [episode_return(env, level, rng) for level in [*LEVELS] * PASSES]
        mean, (low, high) = stats.estimate(returns)
        results[game] = {"return": round(mean, 2), "interval": [round(low, 2), round(high, 2)]}
        print(game, results[game], flush=True)
    path = Path(__file__).parent / "results" / "procgen_random.json"
    path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
