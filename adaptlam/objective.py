"""A pack and a scorer, as something that `tuners` can run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from adaptlam import stats
from adaptlam.data.pair import Pair
from adaptlam.envs.factory import EnvFactory
from adaptlam.evaluate.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.learners.build import make_pack
from adaptlam.learners.pack import Member
from adaptlam.learners.policy import to_bytes
from adaptlam.spec import Spec
from tuners.objective import Outcome

CURVE_POINTS = 10
CURVE_EPISODES = 2
_CHECKPOINT = "pack.safetensors"


@dataclass(frozen=True)
class Training:
    """Everything a worker needs to train some λ on a set of seeds."""

    pair: Pair
    spec: Spec
    seeds: tuple[int, ...]
    env: EnvFactory | None
    keep: bool
    """Record learning curves and hand back the policies, which a search has no use for."""
    threads: int | None = None

    @property
    def rounds(self) -> int:
        """Long runs report more often than the curve needs, to keep the progress bar moving."""
        return min(self.spec.steps, CURVE_POINTS * min(max(self.spec.steps // 5000, 1), 10))

    @property
    def lambdas_per_pack(self) -> int:
        """Packing pays for small layers. Convolutions gain nothing from it, and need the memory."""
        members = 4 if self.pair.layout.observation_kind == "image" else 24
        return max(1, members // len(self.seeds))

    def __call__(self, lambdas: Sequence[float]) -> "PackObjective":
        if self.threads:
            torch.set_num_threads(self.threads)
        return PackObjective(self, lambdas)


class PackObjective:
    """Each λ has one member per seed, and its score is their mean return after the last round."""

    def __init__(self, training: Training, lambdas: Sequence[float]) -> None:
        self._training, started = training, time.process_time()
        members = [Member(lam, seed) for lam in lambdas for seed in training.seeds]
        self._pack = make_pack(training.pair, members, training.spec)
        self._unbilled_seconds = time.process_time() - started

    def advance(self, values: Sequence[float]) -> list[Outcome]:
        training, pack, seeds = self._training, self._pack, self._training.seeds
        started, self._unbilled_seconds = time.process_time() - self._unbilled_seconds, 0
        total, rounds = training.spec.steps, training.rounds
        round_ = -(-pack.step * rounds // total) + 1
        steps = round_ * total // rounds - pack.step
        pack.set_lambdas([lam for lam in values for _ in seeds])
        losses = pack.train(steps)
        training_seconds = time.process_time() - started

        reasons, last = pack.divergence(), round_ == rounds
        on_curve = training.keep and round_ % max(rounds // CURVE_POINTS, 1) == 0
        glimpses = min(CURVE_EPISODES, training.spec.episodes) if on_curve else 0
        episodes = training.spec.episodes if last else 0
        curve = self._mean_returns(Purpose.CURVE, glimpses, reasons)
        scores = self._mean_returns(Purpose.SCORE, episodes, reasons)
        seconds = time.process_time() - started

        outcomes = []
        for i, lam in enumerate(values):
            members = dict(zip(seeds, range(i * len(seeds), (i + 1) * len(seeds)), strict=True))
            healthy = {seed: k for seed, k in members.items() if not reasons[k]}
            rows = list(healthy.values())
            details: dict[str, object] = {"step": pack.step}
            if on_curve:
                details["return"] = _mean(curve[rows])
                details["losses"] = {name: _mean(loss[rows]) for name, loss in losses.items()}
            policies = {}
            if last:
                scored = {str(s): float(scores[k]) for s, k in healthy.items()}
                details["seed_scores"] = {s: x for s, x in scored.items() if np.isfinite(x)}
                details["diverged"] = {str(s): reasons[k] for s, k in members.items() if reasons[k]}
                if training.keep:
                    policy = pack.actors().policy
                    policies = {s: to_bytes(policy(k, lam, s)) for s, k in healthy.items()}
            cost = {
                "gradient_steps": steps * len(seeds),
                "target_episodes": (glimpses + episodes) * len(rows) if training.env else 0,
                "cpu_seconds": seconds / len(values),
                "training_seconds": training_seconds / len(values),
            }
            outcomes.append(Outcome(_mean(scores[rows]), cost, details, policies))
        return outcomes

    def _mean_returns(
        self, purpose: Purpose, episodes: int, reasons: list[str | None]
    ) -> np.ndarray:
        """One per member; NaN for those that did not play."""
        env, pack = self._training.env, self._pack
        if env is None or not episodes:
            return np.full(len(pack), np.nan)
        starts = np.array([episode_seeds(seed, purpose, episodes) for seed in pack.seeds])
        return rollouts(pack.actors(), env, starts, [bool(r) for r in reasons]).mean(axis=1)

    def save(self, directory: Path) -> None:
        self._pack.save(directory / _CHECKPOINT)

    def load(self, directory: Path) -> None:
        self._pack.load(directory / _CHECKPOINT)


def _mean(values: np.ndarray) -> float | None:
    return stats.estimate(values[np.isfinite(values)]).mean
