"""What Tune's population schedulers remember, so that a resumed search chooses as it would have.

They draw from the global generators, and PB2 also keeps the observations that it fits.
"""

import random
from typing import Any

import numpy as np
from ray.tune.schedulers import PopulationBasedTraining


def reseed(seed: int, round_: int) -> None:
    """To be called just before a scheduler chooses.

    In between, Tune shuffles with the same generator, as often as its timing happens to have it.
    """
    words = np.random.SeedSequence([seed, round_]).generate_state(2).tolist()
    random.seed(words[0])
    np.random.seed(words[1])  # noqa: NPY002


def state_of(scheduler: PopulationBasedTraining, now: int) -> dict[str, Any]:
    """As JSON data, just before the scheduler chooses at its time `now`."""
    state = {}
    if (seen := getattr(scheduler, "data", None)) is not None and len(seen):
        # A new scheduler sees the latest round again, at its time 1.
        earlier = seen[seen["Time"] < now]
        state["observations"] = earlier.assign(Time=earlier["Time"] - now + 1).to_dict("records")
    return state


def restore(scheduler: Any, state: dict[str, Any]) -> None:
    """To be called just before a new scheduler chooses for the first time."""
    if state.get("observations"):
        import pandas as pd

        earlier = pd.DataFrame(state["observations"])
        scheduler.data = pd.concat([earlier, scheduler.data], ignore_index=True)
