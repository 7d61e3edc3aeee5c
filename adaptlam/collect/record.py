"""Running a behaviour policy and keeping what happens."""

from collections.abc import Callable

import numpy as np

from adaptlam.collect.behaviour import Behaviour
from adaptlam.data import checks
from adaptlam.data.observations import FrameStore
from adaptlam.data.transitions import Transitions
from adaptlam.envs.factory import EnvFactory


def record(
    factory: EnvFactory,
    behaviour: Behaviour,
    transitions: int,
    seed: int,
    on_step: Callable[[], object] | None = None,
) -> Transitions:
    """Exactly `transitions` steps; the last episode is truncated if it is still going."""
    adapter, rng, store = factory.adapter, np.random.default_rng(seed), FrameStore()
    rows = []
    with factory() as env:
        ended = True
        for _ in range(transitions):
            if ended:
                raw, _ = env.reset(seed=int(rng.integers(2**31)))
                observation = adapter.observations([raw])[0]
                index = store.add(observation)
            action = behaviour(observation, rng)
            raw, reward, terminal, timeout, _ = env.step(adapter.action(action))
            observation = adapter.observations([raw])[0]
            next_index = store.add(observation)
            ended = terminal or timeout
            rows.append((index, next_index, action, float(reward), bool(terminal), bool(ended)))
            index = next_index
            if on_step:
                on_step()
    indices, next_indices, actions, rewards, terminated, ends = map(
        np.array, zip(*rows, strict=True)
    )
    ends[-1] = True
    return Transitions(
        frames=checks.numbers("observations", store.frames()),
        frame_index=indices,
        next_frame_index=next_indices,
        actions=actions,
        rewards=checks.numbers("rewards", rewards).astype(np.float32),
        terminated=terminated,
        truncated=ends & ~terminated,
        action_size=adapter.action_size,
        action_bounds=adapter.action_bounds,
        name=factory.registration.id,
    )
