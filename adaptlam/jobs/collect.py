"""The collect job."""

from pathlib import Path
from typing import Any

from adaptlam.data import names
from adaptlam.data.transitions import Transitions
from adaptlam.envs.factory import env_factory
from adaptlam.envs.record import behaviour_steps, keep, noisy_behaviour, random_behaviour
from adaptlam.errors import InputError
from adaptlam.progress import Progress

MAX_TRANSITIONS = 20_000_000


def collect(
    env: str,
    transitions: int,
    progress: Progress,
    *,
    env_args: dict[str, Any] | None = None,
    policy: str = "random",
    noise: float = 0.0,
    seed: int = 0,
    episode_cap: int = 1000,
) -> Transitions:
    if not 1 <= transitions <= MAX_TRANSITIONS:
        raise InputError(f"transitions cannot be {transitions}: ask for 1 to {MAX_TRANSITIONS:,}.")
    if not 0 <= noise <= 1:
        raise InputError(f"noise cannot be {noise}: give a value between 0 and 1.")
    if seed < 0 or episode_cap < 1:
        raise InputError("seed must be 0 or more, and episode_cap 1 or more.")
    factory = env_factory(env, env_args or {}, episode_cap)
    if policy == "random":
        steps = behaviour_steps(factory, random_behaviour(factory.adapter), seed)
    elif policy == "expert":
        from adaptlam.envs.experts.play import expert_steps

        steps = expert_steps(factory, noise, seed)
    else:
        from adaptlam.jobs.policies import load_policy
        from adaptlam.training.policies.policy import layout_of

        if not Path(policy).expanduser().exists():
            raise InputError(
                f"There is no policy at '{policy}'. Give random, a run directory or a policy file; "
                "five Procgen games also have expert."
            )
        saved = load_policy(policy)
        factory.adapter.check_fits(layout_of(saved), "the policy")
        places = names.order(factory.adapter.observation_names, saved.observation_names)
        act = (lambda seen: saved.act(seen[places])) if places else saved.act
        steps = behaviour_steps(factory, noisy_behaviour(act, factory.adapter, noise), seed)
    if factory.capped:
        progress.note(f"{env} has no time limit, so episodes end after {episode_cap:,} steps.")
    with progress.stage(f"Collecting {transitions:,} transitions", transitions) as advance:
        return keep(factory, steps, transitions, lambda: advance(1))
