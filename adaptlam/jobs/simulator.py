"""A source that is a simulator, whose rows are collected as the logged controller would run it."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from adaptlam.data.lookup import column_named
from adaptlam.data.pair import Layout, Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.imitation import Imitation
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.record import RecordedStep, Steps, keep
from adaptlam.errors import InputError
from adaptlam.networks.past import usual_action

ROWS = 30_000
# Simulators that run side by side, and the past steps that the imitation sees.
COPIES, MEMORY, ROWS_PER_WEIGHT = 16, 6, 10
# Every so many steps the noise gets a new size, as a share of the action's range, and a new time
# constant in steps. Small noise shows the plant near the logs, and large noise shows it far off.
REDRAW_EVERY, SIZES, TIME_CONSTANTS = 50, (0.005, 0.3), (0.5, 30)


def imitated(factory: EnvFactory, logs: Transitions, rows: int, seed: int) -> Transitions:
    """`rows` steps of the simulator, under an imitation of the `logs`' controller with noise."""
    adapter, layout = factory.adapter, Pair(logs, logs).layout
    if layout.observation_kind != "vector":
        raise InputError(
            "Only logs whose observations are vectors can be imitated. Record the simulator with "
            "adaptlam collect and another --policy, and give that file as the source."
        )
    adapter.check_fits(layout, logs.name)
    adapter.check_actions(logs)
    order = _order(factory, layout)
    width = layout.observation_shape[0] + layout.action_size
    memory = 0 if layout.discrete else min(MEMORY, len(logs) // (ROWS_PER_WEIGHT * width))
    layout = replace(layout, memory=memory, usual_action=usual_action(layout, logs))
    with _seeded(seed):
        steps = _steps(factory, Imitation(logs, layout, seed), order, logs, rows, seed)
        try:
            found = keep(factory, steps, rows)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"The simulator failed with {error!r}. Mend it.") from None
    named = "observation_names", "observation_titles", "action_names", "action_titles"
    frames = found.frames.take(order, axis=1)
    # A simulator that leaves the reward to a formula gives 0 throughout.
    paid = bool(found.rewards.any() or (logs.has_rewards and not logs.rewards.any()))
    return replace(found, frames=frames, has_rewards=paid, **{n: getattr(logs, n) for n in named})


def _order(factory: EnvFactory, layout: Layout) -> list[int]:
    """The place among the simulator's observations of each of the logs'."""
    own = factory.adapter.observation_names
    if not own or not layout.observation_names:
        return list(range(layout.observation_shape[0]))
    try:
        columns = [column_named(name, layout) for name in own]
    except InputError as error:
        raise InputError(f"The simulator's observations are not the logs'. {error}") from None
    if sorted(columns) != [("observation", j) for j in range(len(own))]:
        raise InputError("The simulator's observations are not the logs'. Name them alike.")
    return np.argsort([place for _, place in columns]).tolist()


def _steps(
    factory: EnvFactory,
    imitation: Imitation,
    order: list[int],
    logs: Transitions,
    rows: int,
    seed: int,
) -> Steps:
    """The copies run whole episodes together, so that the imitation acts on a batch."""
    adapter, rng = factory.adapter, np.random.default_rng([seed, 0x51A])
    limit = factory.time_limit() or rows
    copies = int(np.clip(np.ceil(rows / limit), 1, COPIES))
    span = np.ptp(logs.actions if adapter.action_bounds is None else adapter.action_bounds, axis=0)
    with ExitStack() as stack:
        envs = [stack.enter_context(factory()) for _ in range(copies)]
        while True:
            seen = adapter.observations([e.reset(seed=int(rng.integers(2**31)))[0] for e in envs])
            episodes: list[list[RecordedStep]] = [[] for _ in envs]
            act, live = imitation.start(copies), list(range(copies))
            noises = _noise(rng, (copies, 1 if adapter.discrete else adapter.action_size))
            while live and len(episodes[live[0]]) < rows:
                actions, (size, noise) = act(seen[:, order]), next(noises)
                if adapter.discrete:
                    others = rng.integers(adapter.action_size, size=copies)
                    actions = np.where(rng.random(copies) < np.sqrt(size[:, 0]), others, actions)
                else:
                    actions = adapter.clip(actions + span * size * noise).astype(np.float32)
                after = seen.copy()
                for k in list(live):
                    raw, reward, terminal, timeout, _ = envs[k].step(adapter.action(actions[k]))
                    after[k] = adapter.observations([raw])[0]
                    outcome = float(reward or 0), after[k], bool(terminal), bool(timeout)
                    episodes[k].append(RecordedStep(seen[k], actions[k], *outcome))
                    if terminal or timeout:
                        live.remove(k)
                if not np.isfinite(seen := after).all():
                    raise InputError("The simulator gave NaN or infinity. End its episode first.")
            for episode in episodes:
                yield from episode


def _noise(rng: np.random.Generator, shape: tuple[int, int]) -> Iterator[tuple[np.ndarray, ...]]:
    """For each step, the noise's size, and its value at unit variance."""
    value = rng.standard_normal(shape)
    while True:
        size, steps = (
            low * (high / low) ** rng.random(shape) for low, high in (SIZES, TIME_CONSTANTS)
        )
        kept = np.exp(-1 / steps)
        for _ in range(REDRAW_EVERY):
            value = kept * value + np.sqrt(1 - kept**2) * rng.standard_normal(shape)
            yield size, value


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Many simulators draw from the global generators, and a repeated job needs the same rows."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
