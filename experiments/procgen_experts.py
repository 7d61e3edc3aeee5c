"""How good, how varied and how costly the Procgen experts' data is.

    python experiments/procgen_experts.py [GAME ...]

Each game's row in results/procgen_experts.json is replaced. For cold-cache times, delete the
game's plans first or point ADAPTLAM_HOME at an empty folder.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from adaptlam import files
from adaptlam.data.transitions import Transitions
from adaptlam.envs.experts.plans import plan_folder
from adaptlam.envs.experts.play import GAMES, GUIDES
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress

RESULTS = Path(__file__).parent / "results" / "procgen_experts.json"
TRANSITIONS, LEVELS, SEED = 40_000, "0-99", 1000


def measure(game: str) -> dict[str, Any]:
    cold = game not in GUIDES or not any(plan_folder(game).glob("*.json"))
    started = time.process_time()
    data = collect(
        f"procgen:{game}",
        TRANSITIONS,
        Progress(),
        env_args={"levels": LEVELS},
        policy="expert",
        seed=SEED,
    )
    seconds = time.process_time() - started
    return {
        "transitions": TRANSITIONS,
        "levels": LEVELS,
        "seed": SEED,
        "cold_cache": cold,
        "cpu_seconds": round(seconds, 1),
        **describe(data),
    }


def describe(data: Transitions) -> dict[str, Any]:
    """Every episode counts, won or not, except a last one that the dataset's size cut short."""
    complete = data.episodes - int(data.truncated[-1])
    starts = np.flatnonzero(np.diff(data.episode_ids)) + 1
    episodes = np.split(np.stack([data.frame_index, data.actions], axis=1), starts)[:complete]
    return {
        "mean_return": round(float(data.returns()[:complete].mean()), 2),
        "episodes": complete,
        "given_up_or_timed_out": int(data.truncated[:-1].sum()),
        "distinct_episodes": len({episode.tobytes() for episode in episodes}),
        "distinct_frames": len(data.frames),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the Procgen experts.")
    parser.add_argument("games", nargs="*", help=f"any of {', '.join(GAMES)}; all by default")
    games = parser.parse_args().games or GAMES
    if unknown := set(games) - set(GAMES):
        parser.error(f"there is no expert for {', '.join(sorted(unknown))}")
    # The engine loads its images once per process; that is not the first game's cost.
    collect("procgen:maze", 1, Progress())
    RESULTS.parent.mkdir(exist_ok=True)
    for game in games:
        row = measure(game)
        print(game, json.dumps(row), flush=True)
        earlier = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        files.write(RESULTS, json.dumps(earlier | {game: row}, indent=2) + "\n")


if __name__ == "__main__":
    main()
