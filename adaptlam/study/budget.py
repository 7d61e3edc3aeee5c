"""What a study will cost, from timing a few steps of each algorithm on this machine."""

import time
from collections.abc import Sequence

import torch

from adaptlam.data.pair import Pair
from adaptlam.envs.record import behaviour_steps, keep, random_behaviour
from adaptlam.jobs.inputs import on_driver
from adaptlam.prediction.predictor import pilot_steps
from adaptlam.progress import clock
from adaptlam.study.work import Task
from adaptlam.training.build import make_pack
from adaptlam.training.pack import Member

TIMING_SECONDS = 0.5


def policy_steps(task: Task) -> float:
    """Its work, counted in gradient steps of one policy on a full batch."""
    spec, total = task.spec, 0.0
    for lam in task.lambdas.values():
        total += spec.steps / 2 if lam in (0, 1) else spec.steps
        if lam is None:
            total += pilot_steps(spec)
    return total


def seconds_per_step(task: Task) -> float:
    data = keep(task.env, behaviour_steps(task.env, random_behaviour(task.env.adapter), 0), 32)
    spec = on_driver(task.spec)
    pack, threads = make_pack(Pair(data, data), [Member(0.5, 0)], spec), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        pack.train(1)
        started = time.perf_counter()
        while time.perf_counter() - started < TIMING_SECONDS:
            pack.train(pack.step)
        return (time.perf_counter() - started) / (pack.step - 1)
    finally:
        torch.set_num_threads(threads)


def estimate(tasks: Sequence[Task]) -> list[float]:
    """Seconds of training for each task."""
    rates: dict[tuple, float] = {}
    seconds = []
    for task in tasks:
        adapter = task.env.adapter
        kind = task.cell.algo, adapter.observation_shape, adapter.discrete, adapter.action_size
        if kind not in rates:
            rates[kind] = seconds_per_step(task)
        seconds.append(rates[kind] * policy_steps(task))
    return seconds


def describe(tasks: Sequence[Task], seconds: Sequence[float], datasets: int) -> str:
    runs = [(task, lam) for task in tasks for lam in task.lambdas.values()]
    predictions = sum(lam is None for _, lam in runs)
    return (
        f"To do: {len(runs):,} policies, {predictions:,} predictions, {datasets:,} datasets and "
        f"{sum(task.spec.episodes for task, _ in runs):,} episodes. Training would take about "
        f"{clock(sum(seconds))} on one core or GPU of this machine; "
        "collecting and scoring come on top."
    )
