"""A pack and a scorer, as something that `tuners` can run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from adaptlam.data.pair import Pair
from adaptlam.jobs import schedules
from adaptlam.prediction.predictor import Predictor
from adaptlam.runs.results import Cost
from adaptlam.scoring import stats
from adaptlam.scoring.scorers import Scorer
from adaptlam.settings.spec import Spec
from adaptlam.training.build import make_pack
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import to_bytes
from tuners.objective import Outcome

CURVE_POINTS = 10
_CHECKPOINT = "pack.safetensors"


@dataclass(frozen=True)
class Training:
    """Everything a worker needs to train some λ on a set of seeds."""

    pair: Pair
    spec: Spec
    seeds: tuple[int, ...]
    scorer: Scorer | None
    keep: bool = False
    """Hand back the policies."""
    glimpse: Scorer | None = None
    """A cheap scorer for the learning curve."""
    checks: tuple[float, ...] = ()
    """Shares of the steps after which policies are scored too, besides at the end."""
    fixed_rounds: int | None = None
    threads: int | None = None

    @property
    def rounds(self) -> int:
        """Long runs report more often than the curve needs, to keep the progress bar moving."""
        usual = CURVE_POINTS * min(max(self.spec.steps // 5000, 1), 10)
        return self.fixed_rounds or min(self.spec.steps, usual)

    @property
    def lambdas_per_pack(self) -> int:
        """Past this a pack gains no speed, and an interruption loses more work."""
        members = 4 if self.pair.layout.observation_kind == "image" else 24
        members *= 4 if self.spec.device == "cuda" else 1
        return max(1, members // len(self.seeds))

    def scores_after(self, round_: int) -> bool:
        return round_ in (round(share * self.rounds) for share in (*self.checks, 1))

    def __call__(self, lambdas: Sequence[float], settings: dict[str, Any]) -> "PackObjective":
        if self.threads:
            torch.set_num_threads(self.threads)
        return PackObjective(self, lambdas, settings)


class PackObjective:
    """Each λ has one member per seed, and its score is their mean."""

    def __init__(
        self, training: Training, lambdas: Sequence[float], settings: dict[str, Any]
    ) -> None:
        self._training, started = training, time.process_time()
        spec = training.spec.model_copy(update=schedules.overrides(settings))
        members = [Member(lam, seed) for lam in lambdas for seed in training.seeds]
        self._pack = make_pack(training.pair, members, spec)
        self._course: schedules.Course | None = None
        if "schedule" in settings:
            self._course = schedules.Replay(settings["schedule"])
        elif "adaptive" in settings:
            self._course = schedules.Adaptive(Predictor(training.pair, spec), spec.steps)
        self._legs: list[tuple[int, list[float]]] = []
        self._unbilled_seconds = time.process_time() - started

    def advance(self, values: Sequence[float]) -> list[Outcome]:
        training, pack, seeds = self._training, self._pack, self._training.seeds
        started, self._unbilled_seconds = time.process_time() - self._unbilled_seconds, 0
        total, rounds = training.spec.steps, training.rounds
        round_ = -(-pack.step * rounds // total) + 1
        steps = round_ * total // rounds - pack.step
        steady = schedules.Steady([lam for lam in values for _ in seeds])
        losses = self._train(steps, self._course or steady)
        training_seconds = time.process_time() - started

        reasons, scored = pack.divergence(), training.scores_after(round_)
        on_curve = round_ % max(rounds // CURVE_POINTS, 1) == 0
        scorers = training.glimpse if on_curve else None, training.scorer if scored else None
        curve, scores = (self._score(scorer, reasons) for scorer in scorers)
        each = sum((scorer.cost for scorer in scorers if scorer), Cost())
        seconds = time.process_time() - started

        outcomes = []
        for i in range(len(values)):
            members = dict(zip(seeds, range(i * len(seeds), (i + 1) * len(seeds)), strict=True))
            healthy = {seed: k for seed, k in members.items() if not reasons[k]}
            rows = list(healthy.values())
            details: dict[str, object] = {"step": pack.step}
            if on_curve:
                details["return"] = _mean(curve[rows])
                details["losses"] = {name: _mean(loss[rows]) for name, loss in losses.items()}
            if scored:
                details["seed_scores"] = {
                    str(s): float(scores[k]) for s, k in healthy.items() if np.isfinite(scores[k])
                }
                details["episodes"] = training.scorer.cost.target_episodes if training.scorer else 0
                details["diverged"] = {str(s): reasons[k] for s, k in members.items() if reasons[k]}
                if self._course:
                    details["schedule"] = self._schedule(rows or list(members.values()))
            cost = {
                "gradient_steps": steps * len(seeds) + each.gradient_steps * len(rows),
                "target_episodes": each.target_episodes * len(rows),
                "cpu_seconds": seconds / len(values),
                "training_steps": steps * len(seeds),
                "training_seconds": training_seconds / len(values),
            }
            kept = healthy if training.keep and round_ == rounds else {}
            policies = {
                s: to_bytes(pack.actors().policy(k, self._lam(k), s)) for s, k in kept.items()
            }
            outcomes.append(Outcome(_mean(scores[rows]), cost, details, policies))
        return outcomes

    def _train(self, steps: int, course: schedules.Course) -> dict[str, np.ndarray]:
        pack, end = self._pack, self._pack.step + steps
        losses: dict[str, np.ndarray] = {}
        while pack.step < end:
            leg = int(min(course.steer(pack), end)) - pack.step
            self._legs.append((pack.step, pack.lambdas))
            for name, loss in pack.train(leg).items():
                losses[name] = losses.get(name, 0) + loss * leg / steps
        return losses

    def _schedule(self, members: list[int]) -> schedules.Schedule:
        """The mean of these members' λ as it moved."""
        means = [(step, round(float(np.mean(np.take(at, members))), 8)) for step, at in self._legs]
        return schedules.without_repeats(means)

    def _lam(self, member: int) -> float:
        if self._course is None:
            return self._pack.lambdas[member]
        return schedules.mean_lambda(self._schedule([member]), self._pack.step)

    def _score(self, scorer: Scorer | None, reasons: list[str | None]) -> np.ndarray:
        pack = self._pack
        if scorer is None:
            return np.full(len(pack), np.nan)
        members = [Member(self._lam(k), seed) for k, seed in enumerate(pack.seeds)]
        return scorer.score(pack.actors(), members, [bool(reason) for reason in reasons])

    def save(self, directory: Path) -> None:
        self._pack.save(directory / _CHECKPOINT)

    def load(self, directory: Path) -> None:
        self._pack.load(directory / _CHECKPOINT)


def _mean(values: np.ndarray) -> float | None:
    return stats.estimate(values[np.isfinite(values)]).mean
