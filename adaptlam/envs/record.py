"""Running a behaviour policy and keeping what happens."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from adaptlam.data import checks
from adaptlam.data.observations import FrameStore
from adaptlam.data.transitions import Transitions
from adaptlam.envs.factory import EnvFactory
from adaptlam.envs.spaces import Adapter

Behaviour = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""One observation to one action, both in the form that datasets hold."""


class RecordedStep(NamedTuple):
    """One transition, in the form that datasets hold."""

    observation: np.ndarray
    action: np.ndarray | int
    reward: float
    following: np.ndarray
    terminated: bool
    truncated: bool


Steps = Generator[RecordedStep, None, None]
"""Episode after episode, without end."""


def behaviour_steps(
    factory: EnvFactory, behaviour: Behaviour, seed: int, reset: Callable[[], object] = tuple
) -> Steps:
    """`reset` is called before each episode."""
    adapter, rng = factory.adapter, np.random.default_rng(seed)
    with factory() as env:
        ended = True
        while True:
            if ended:
                raw, _ = env.reset(seed=int(rng.integers(2**31)))
                observation = adapter.observations([raw])[0]
                reset()
            action = behaviour(observation, rng)
            raw, reward, terminal, timeout, _ = env.step(adapter.action(action))
            following = adapter.observations([raw])[0]
            yield RecordedStep(
                observation, action, float(reward), following, bool(terminal), bool(timeout)
            )
            observation, ended = following, terminal or timeout


def keep(
    factory: EnvFactory, steps: Steps, transitions: int, on_step: Callable[[], object] | None = None
) -> Transitions:
    """The first `transitions` of `steps`, with each distinct frame stored once."""
    store, rows, ended = FrameStore(), [], True
    with closing(steps):
        for step in islice(steps, transitions):
            if ended:
                index = store.add(step.observation)
            next_index = store.add(step.following)
            ended = step.terminated or step.truncated
            rows.append((index, next_index, step.action, step.reward, step.terminated, ended))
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
        action_size=factory.adapter.action_size,
        action_bounds=factory.adapter.action_bounds,
        observation_names=factory.adapter.observation_names,
        name=factory.registration.id,
    )


def random_behaviour(adapter: Adapter) -> Behaviour:
    return lambda observation, rng: adapter.random_action(rng)


def noisy_behaviour(
    act: Callable[[np.ndarray], np.ndarray | int], adapter: Adapter, noise: float
) -> Behaviour:
    """`act` with exploration.

    A discrete action is replaced by a random one with probability `noise`. A continuous action
    gets Gaussian noise with a standard deviation of `noise` times half its range.
    """
    bounds = adapter.action_bounds
    spread = noise * (1.0 if bounds is None else (bounds[1] - bounds[0]) / 2)

    def behave(observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        action = np.asarray(act(observation))
        if adapter.discrete:
            return adapter.random_action(rng) if rng.random() < noise else action
        return adapter.clip(action + spread * rng.standard_normal(action.shape)).astype(np.float32)

    return behave
