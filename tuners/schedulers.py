"""What Tune's population schedulers remember, so that a resumed search chooses as it would have.

They draw from the global generators, and PB2 also keeps the observations that it fits.
"""

import random
from typing import Any

import numpy as np
from ray.tune.schedulers import PopulationBasedTraining


def state_of(scheduler: PopulationBasedTraining, now: int) -> dict[str, Any]:
    """As JSON data, just before the scheduler chooses at its time `now`."""
    numpy: Any = np.random.get_state()  # noqa: NPY002
    state = {"random": random.getstate(), "numpy": [numpy[0], numpy[1].tolist(), *numpy[2:]]}
    if (seen := getattr(scheduler, "data", None)) is not None and len(seen):
        # A new scheduler sees the latest round again, at its time 1.
        earlier = seen[seen["Time"] < now]
        state["observations"] = earlier.assign(Time=earlier["Time"] - now + 1).to_dict("records")
    return state


def restore(scheduler: Any, state: dict[str, Any]) -> None:
    """To be called just before a new scheduler chooses for the first time."""
    version, words, spare = state["random"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(tuple(state["numpy"]))  # noqa: NPY002
    if state.get("observations"):
        import pandas as pd

        earlier = pd.DataFrame(state["observations"])
        scheduler.data = pd.concat([earlier, scheduler.data], ignore_index=True)
