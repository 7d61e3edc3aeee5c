"""A pack and a scorer, as something that `tuners` can run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from adaptlam.jobs import schedules
from adaptlam.jobs.sources import TrainingData
from adaptlam.prediction.predictor import Predictor
from adaptlam.runs.results import Cost, Score
from adaptlam.runs.trials import CurvePoint, Round, candidate_of
from adaptlam.scoring import stats
from adaptlam.scoring.base import Scorer
from adaptlam.settings.candidate import Candidate, Schedule
from adaptlam.settings.groups import PredictorSettings
from adaptlam.training.build import make_pack
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import to_bytes
from tuners.history import Point
from tuners.objective import Outcome

CURVE_POINTS = 10
_CHECKPOINT = "pack.safetensors"


@dataclass(frozen=True)
class Training:
    """Everything a worker needs to train some candidates on a set of seeds."""

    data: TrainingData
    settings: PredictorSettings
    """The learner's, and for adaptive λ the predictor's."""
    seeds: tuple[int, ...]
    scorer: Scorer | None
    keep: bool = False
    """Hand back the policies."""
    curve_scorer: Scorer | None = None
    checks: tuple[float, ...] = ()
    """Shares of the steps after which policies are scored too, besides at the end."""
    fixed_rounds: int | None = None
    threads: int | None = None

    @property
    def rounds(self) -> int:
        """Long runs report more often than the curve needs, to keep the progress bar moving."""
        usual = CURVE_POINTS * min(max(self.settings.steps // 5000, 1), 10)
        return self.fixed_rounds or min(self.settings.steps, usual)

    @property
    def candidates_per_pack(self) -> int:
        """Past this a pack gains no speed, and an interruption loses more work."""
        members = 4 if self.data.pair.layout.observation_kind == "image" else 24
        members *= 4 if self.settings.device == "cuda" else 1
        return max(1, members // len(self.seeds))

    def scores_after(self, round_: int) -> bool:
        return round_ in (round(share * self.rounds) for share in (*self.checks, 1))

    def __call__(self, points: Sequence[Point]) -> "PackObjective":
        if self.threads:
            torch.set_num_threads(self.threads)
        return PackObjective(self, [candidate_of(point) for point in points])


class PackObjective:
    """Each candidate has one member per seed, and its score is their mean."""

    def __init__(self, training: Training, candidates: Sequence[Candidate]) -> None:
        """The candidates agree in `Candidate.pack`."""
        self._training, started, first = training, time.process_time(), candidates[0]
        data, settings = training.data, training.settings.model_copy(update=first.overrides)
        by_method = {candidate.method: candidate for candidate in candidates}
        sources = {method: data.source_for(candidate) for method, candidate in by_method.items()}
        self._members = [
            Member(
                candidate.lam, seed, source=sources[candidate.method], actor_lam=candidate.actor_lam
            )
            for candidate in candidates
            for seed in training.seeds
        ]
        self._pack = make_pack(data.pair, self._members, settings)
        self._scheduler: schedules.LambdaScheduler | None = None
        if first.schedule:
            self._scheduler = schedules.Replay(first.schedule)
        elif first.adaptive:
            pair = data.pair.replacing(source=sources[first.method])
            self._scheduler = schedules.Adaptive(Predictor(pair, settings), settings.steps)
        self._legs: list[tuple[int, list[float]]] = []
        self._unbilled_seconds = time.process_time() - started

    def advance(self) -> list[Outcome[Round]]:
        """Train to the end of the next round, and score the policies if that is due."""
        training, pack, seeds = self._training, self._pack, self._training.seeds
        started, self._unbilled_seconds = time.process_time() - self._unbilled_seconds, 0
        total, rounds, count = training.settings.steps, training.rounds, len(pack) // len(seeds)
        round_ = -(-pack.step * rounds // total) + 1
        steps = round_ * total // rounds - pack.step
        losses = self._train(steps)
        trained = Cost(
            gradient_steps=steps * len(seeds), cpu_seconds=(time.process_time() - started) / count
        )

        reasons, scored = pack.divergence(), training.scores_after(round_)
        on_curve = round_ % max(rounds // CURVE_POINTS, 1) == 0
        scorers = training.curve_scorer if on_curve else None, training.scorer if scored else None
        returns, scores = (self._score(scorer, reasons) for scorer in scorers)
        each = sum((scorer.cost for scorer in scorers if scorer), Cost())
        seconds = (time.process_time() - started) / count

        outcomes = []
        for members in np.arange(len(pack)).reshape(count, -1).tolist():
            healthy = [k for k in members if not reasons[k]]
            curve = CurvePoint(
                mean_return=_mean([returns[k].value for k in healthy if k in returns]),
                losses={name: _mean(loss[healthy]) for name, loss in losses.items()},
            )
            details = Round(
                step=pack.step,
                cost=Cost(
                    gradient_steps=trained.gradient_steps + each.gradient_steps * len(healthy),
                    target_episodes=each.target_episodes * len(healthy),
                    cpu_seconds=seconds,
                ),
                training=trained,
                curve=curve if on_curve else None,
                scores={pack.seeds[k]: scores[k] for k in healthy if k in scores},
                diverged={pack.seeds[k]: why for k in members if scored and (why := reasons[k])},
                schedule=self._schedule(healthy or members) if scored and self._scheduler else None,
            )
            kept = healthy if training.keep and round_ == rounds else []
            mean = _mean([score.value for score in details.scores.values()])
            outcomes.append(Outcome(mean, details, {pack.seeds[k]: self._policy(k) for k in kept}))
        return outcomes

    def _train(self, steps: int) -> dict[str, np.ndarray]:
        pack, end = self._pack, self._pack.step + steps
        if self._scheduler is None:
            return pack.train(steps)
        losses: dict[str, np.ndarray] = {}
        while pack.step < end:
            leg = int(min(self._scheduler.update(pack), end)) - pack.step
            self._legs.append((pack.step, pack.lambdas))
            for name, loss in pack.train(leg).items():
                losses[name] = losses.get(name, 0) + loss * leg / steps
        return losses

    def _schedule(self, members: list[int]) -> Schedule:
        """The mean of these members' λ as it moved."""
        means = [(step, round(float(np.mean(np.take(at, members))), 8)) for step, at in self._legs]
        return schedules.without_repeats(means)

    def _lam(self, member: int) -> float:
        if self._scheduler is None:
            return self._pack.lambdas[member]
        return schedules.mean_lambda(self._schedule([member]), self._pack.step)

    def _policy(self, member: int) -> bytes:
        pack = self._pack
        return to_bytes(pack.actors().policy(member, self._lam(member), pack.seeds[member]))

    def _score(self, scorer: Scorer | None, reasons: list[str | None]) -> dict[int, Score]:
        """By member, for those that get one."""
        if scorer is None:
            return {}
        members = [replace(member, lam=self._lam(k)) for k, member in enumerate(self._members)]
        scores = scorer.score(self._pack.actors(), members, [bool(reason) for reason in reasons])
        return {k: score for k, score in enumerate(scores) if score}

    def save(self, directory: Path) -> None:
        self._pack.save(directory / _CHECKPOINT)

    def load(self, directory: Path) -> None:
        self._pack.load(directory / _CHECKPOINT)


def _mean(values: np.ndarray | list[float]) -> float | None:
    return stats.estimate([value for value in values if np.isfinite(value)]).mean
