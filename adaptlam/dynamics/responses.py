"""A model's step responses, which say how slow the plant is and how sure the model is of it."""

import numpy as np
import torch
from torch import Tensor

from adaptlam.dynamics.model import PlantModel

# In standard deviations of the action in the source.
STEP_SIZE, PROBES = 0.05, 12
MIN_STEPS, MAX_STEPS = 20, 160
# A plant has settled after this many times the steps that it takes to go this share of the way.
TIME_CONSTANTS, ONE_TIME_CONSTANT = 5, 0.63


def step_responses(model: PlantModel, weights: Tensor, steps: int) -> np.ndarray:
    """`[steps, W, A, PROBES, C]`, from logged rows, under each of W differences `[W, 1 + D, F]`.

    The C columns are those that have a set-point, or else all that are predicted.
    """
    plant, logs = model.plant, model.logs
    count, rows = plant.layout.action_size, np.linspace(0, len(logs) - 1, PROBES).astype(int)
    sizes = np.vstack([np.zeros(count), np.diag(model.source.forward.scale[plant.actions])])
    logged = np.minimum(rows + np.arange(steps)[:, None], len(logs) - 1)
    shape = steps, len(weights), 1 + count, PROBES
    done = np.broadcast_to(
        logs.actions[logged][:, None, None] + STEP_SIZE * sizes[:, None], (*shape, count)
    )
    state = model.reset(np.broadcast_to(rows, shape[1:]).ravel())
    state = state._replace(weights=weights.repeat_interleave((1 + count) * PROBES, 0))
    actions = iter(torch.tensor(done).flatten(1, 3))
    seen = model.roll_out(lambda _: next(actions), state, steps).observations[1:].view(*shape, -1)
    columns = [measured for measured, _ in plant.layout.setpoints] or plant.predicted
    return plant.layout.change(seen[:, :, :1], seen[:, :, 1:]).numpy()[..., columns]


def settling_steps(model: PlantModel) -> int:
    """Of the slowest column after a step in any action, within the limits."""
    sizes = np.abs(step_responses(model, model.weights[:1], MAX_STEPS)[:, 0])
    rise = (sizes >= ONE_TIME_CONSTANT * sizes.max(axis=0)).argmax(axis=0)
    return int(np.clip(TIME_CONSTANTS * (1 + np.median(rise, axis=1).max()), MIN_STEPS, MAX_STEPS))
