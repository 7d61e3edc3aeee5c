"""A pack and a scorer, as something that `tuners` can run."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from adaptlam.data.pair import Pair, observation_names
from adaptlam.data.transitions import Transitions
from adaptlam.methods.sources import TrainingData
from adaptlam.prediction import schedules
from adaptlam.prediction.predictor import Predictor
from adaptlam.runs.assessment import Interval
from adaptlam.runs.results import Cost, Score
from adaptlam.runs.trials import CurvePoint, Round, candidate_of
from adaptlam.scoring import stats
from adaptlam.scoring.base import Scorer
from adaptlam.settings.candidate import (
    Candidate,
    Schedule,
    mean_lambda,
    without_repeats,
)
from adaptlam.settings.groups import LearnerSettings, PredictorSettings
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.build import AnyPack, make_pack
from adaptlam.training.model_pack import CLONING_LAMBDA, ModelPack
from adaptlam.training.pack import Member
from adaptlam.training.policies.policy import to_bytes
from adaptlam.training.policies.ranges import ColumnRange, extremes
from tuners.history import Point
from tuners.objective import Outcome

CURVE_POINTS = 10
# A round longer than one of this many parts of the steps stops after each, for a checkpoint.
PARTS = 10
PACK_FILE, _PROGRESS = "pack.safetensors", "progress.json"


def candidates_per_pack(pair: Pair, settings: LearnerSettings, seeds: int) -> int:
    """Past this a pack gains no speed."""
    members = 4 if pair.layout.observation_kind == "image" and settings.encoder != "learned" else 24
    members *= 4 if settings.device == "cuda" else 1
    return max(1, members // seeds)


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
    logged: Sequence[Interval] = ()
    """Each column's range in the whole target. With it, the policies hold their ranges."""
    curve_scorer: Scorer | None = None
    checks: tuple[float, ...] = ()
    """Shares of the steps after which policies are scored too, besides at the end."""
    fixed_rounds: int | None = None
    threads: int | None = None
    """Given only for Ray's workers, whose processes are ours to tune."""

    @property
    def rounds(self) -> int:
        """Long runs report more often than the curve needs, to keep the progress bar moving."""
        usual = CURVE_POINTS * min(max(self.settings.steps // 5000, 1), 10)
        return self.fixed_rounds or min(self.settings.steps, usual)

    @property
    def candidates_per_pack(self) -> int:
        return candidates_per_pack(self.data.pair, self.settings, len(self.seeds))

    def scores_after(self, round_: int) -> bool:
        return round_ in (round(share * self.rounds) for share in (*self.checks, 1))

    def __call__(self, points: Sequence[Point]) -> "PackObjective":
        if self.threads:
            torch.set_num_threads(self.threads)
            keep_freed_memory()
        return PackObjective(self, [candidate_of(point) for point in points])


@dataclass
class _Unfinished:
    """The round that is under way."""

    number: int
    losses: dict[str, list[float]] = field(default_factory=dict)
    """What its steps so far add to each member's means over the round."""
    seconds: float = 0


class PackObjective:
    """Each candidate has one member per seed. Its score is the mean of those that get one."""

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
        self._pack: AnyPack
        if data.rehearsals:
            self._pack = ModelPack(data.pair, self._members, settings, data.rehearsals_for(first))
        else:
            self._pack = make_pack(data.pair, self._members, settings)
        self._scheduler: schedules.LambdaScheduler | None = None
        if first.schedule:
            self._scheduler = schedules.Scheduled(first.schedule)
        elif first.adaptive:
            pair = data.pair.replacing(source=sources[first.method])
            self._scheduler = schedules.Adaptive(Predictor(pair, settings), settings.steps)
        self._lambdas_from: list[tuple[int, list[float]]] = []
        self._round: _Unfinished | None = None
        self._unbilled_seconds = time.process_time() - started

    def advance(self, deadline: float | None = None) -> list[Outcome[Round]]:
        """Train to the end of the round, and score the policies if that is due.

        With a `deadline` it stops there, after each tenth of the steps, and before scoring.
        """
        training, pack = self._training, self._pack
        started, self._unbilled_seconds = time.process_time() - self._unbilled_seconds, 0
        total, rounds = training.settings.steps, training.rounds
        now = self._round = self._round or _Unfinished(part_of(pack.step, total, rounds))
        first, end = ((now.number - k) * total // rounds for k in (1, 0))
        if pack.step < end:
            stop = end if deadline is None else min(end, part_end(pack.step, total))
            self._train(now, stop, end - first, deadline)
            now.seconds += time.process_time() - started
            scores = training.scorer and training.scores_after(now.number)
            if deadline is not None and (pack.step < end or scores):
                return []
        self._round = None
        return self._outcomes(now, end - first)

    def _outcomes(self, done: _Unfinished, steps: int) -> list[Outcome[Round]]:
        training, pack, seeds = self._training, self._pack, self._training.seeds
        started, round_, rounds = time.process_time() - done.seconds, done.number, training.rounds
        count = len(pack) // len(seeds)
        trained = Cost(gradient_steps=steps * len(seeds), cpu_seconds=done.seconds / count)

        reasons, scored = pack.divergence(), training.scores_after(round_)
        on_curve = round_ % max(rounds // CURVE_POINTS, 1) == 0
        scorers = training.curve_scorer if on_curve else None, training.scorer if scored else None
        returns, scores = (self._score(scorer, reasons) for scorer in scorers)
        each = sum((scorer.cost for scorer in scorers if scorer), Cost())
        seconds = (time.process_time() - started) / count

        remarks = dict(enumerate(pack.remarks())) if isinstance(pack, ModelPack) else {}

        outcomes = []
        for members in np.arange(len(pack)).reshape(count, -1).tolist():
            healthy = [k for k in members if not reasons[k]]
            curve = CurvePoint(
                mean_return=_mean([returns[k].value for k in healthy if k in returns]),
                losses={name: _mean(np.take(x, healthy)) for name, x in done.losses.items()},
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
                remarks={pack.seeds[k]: why for k in healthy if (why := remarks.get(k))},
                schedule=self._schedule(healthy or members) if scored and self._scheduler else None,
            )
            kept = healthy if training.keep and round_ == rounds else []
            mean = _mean([score.value for score in details.scores.values()])
            policies = {pack.seeds[k]: self._policy(k, scores.get(k)) for k in kept}
            lost = 0 if mean is None else len(members) - len(details.scores)
            outcomes.append(Outcome(mean, details, policies, failures=lost))
        return outcomes

    def _train(self, round_: _Unfinished, stop: int, steps: int, deadline: float | None) -> None:
        """Up to step `stop`, in a round of `steps` steps."""
        pack = self._pack
        while (start := pack.step) < stop:
            end = stop
            if self._scheduler:
                end = int(min(self._scheduler.update(pack), stop))
                self._lambdas_from.append((start, pack.lambdas))
            for name, loss in pack.train(end - start, None, deadline).items():
                part = loss.astype(np.float64) * ((pack.step - start) / steps)
                round_.losses[name] = (part + round_.losses.get(name, 0)).tolist()
            if deadline is not None and time.monotonic() >= deadline:
                return

    def _schedule(self, members: list[int]) -> Schedule:
        """The mean of these members' λ as it moved."""
        means = [
            (step, round(float(np.mean(np.take(at, members))), 8))
            for step, at in self._lambdas_from
        ]
        return without_repeats(means)

    def _lam(self, member: int) -> float:
        if self._scheduler is None:
            return self._pack.lambdas[member]
        return mean_lambda(self._schedule([member]), self._pack.step)

    def _policy(self, member: int, score: Score | None) -> bytes:
        pack, actors = self._pack, self._pack.actors()
        actors = actors if score is None or score.drawn is None else actors.acting(score.drawn)
        policy = actors.policy(member, self._lam(member), pack.seeds[member])
        policy.improved = isinstance(pack, ModelPack)
        if logged := self._training.logged:
            columns = observation_names(pack.pair.layout)
            trained = extremes(self._trained_on(member))
            policy.ranges = tuple(map(ColumnRange, columns, trained, logged))
        return to_bytes(policy)

    def _trained_on(self, member: int) -> list[Transitions]:
        """The datasets that have had weight in any of its losses, at any step."""
        own, pair = self._members[member], self._pack.pair
        weights = [lambdas[member] for _, lambdas in self._lambdas_from] or [own.lam]
        weights += [] if own.actor_lam is None else [own.actor_lam]
        weights += [CLONING_LAMBDA] if isinstance(self._pack, ModelPack) else []
        used = (pair.target, min(weights) < 1), (own.source or pair.source, max(weights) > 0)
        return [data for data, has_weight in used if has_weight]

    def _score(self, scorer: Scorer | None, reasons: list[str | None]) -> dict[int, Score]:
        """By member, for those that get one."""
        if scorer is None:
            return {}
        members = [replace(member, lam=self._lam(k)) for k, member in enumerate(self._members)]
        scores = scorer.score(self._pack.actors(), members, [bool(reason) for reason in reasons])
        return {k: score for k, score in enumerate(scores) if score}

    def save(self, directory: Path) -> None:
        (directory / PACK_FILE).write_bytes(self._pack.state())
        progress = {"legs": self._lambdas_from, "round": self._round and asdict(self._round)}
        (directory / _PROGRESS).write_text(json.dumps(progress))

    def load(self, directory: Path) -> None:
        self._pack.load(directory / PACK_FILE)
        # Release 0.1.0 stored the pack alone, between the rounds of a population.
        if not (directory / _PROGRESS).exists():
            return
        progress = json.loads((directory / _PROGRESS).read_text())
        self._round = progress["round"] and _Unfinished(**progress["round"])
        self._lambdas_from = [(step, lambdas) for step, lambdas in progress["legs"]]
        if self._lambdas_from:
            self._pack.set_lambdas(self._lambdas_from[-1][1])


def _mean(values: np.ndarray | list[float]) -> float | None:
    return stats.estimate([value for value in values if np.isfinite(value)]).mean


def part_of(step: int, steps: int, parts: int) -> int:
    """Which of `parts` equal parts of `steps`, counted from 1, holds a step counted from 0."""
    return -(-(step + 1) * parts // steps)


def part_end(step: int, steps: int) -> int:
    """The next step at which a checkpoint may be due."""
    return part_of(step, steps, PARTS) * steps // PARTS
