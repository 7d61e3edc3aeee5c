"""The stages. Each keeps its record in the run directory, and skips what is recorded there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from adaptlam.errors import InputError, RunError
from adaptlam.jobs import board, experience, racing, schedules, tables
from adaptlam.jobs.inputs import on_driver
from adaptlam.jobs.objective import Training
from adaptlam.jobs.policies import stored_policy
from adaptlam.jobs.scoring import Arena, Judge
from adaptlam.prediction.history import entries
from adaptlam.prediction.predictor import predict_lambda
from adaptlam.progress import Advance, Progress
from adaptlam.runs import rundir
from adaptlam.runs.results import Calibration, Prediction
from adaptlam.runs.rundir import RunDir
from adaptlam.scoring.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.training.policies.policy import stack
from tuners.history import History, Row
from tuners.ledger import Ledger, in_process
from tuners.nodes import Resources
from tuners.objective import Outcome
from tuners.strategy import Grid, Proposal, Strategy

if TYPE_CHECKING:
    from tuners.depot import Depot


class Stages:
    """With `resources`, training runs on the connected Ray; without, in this process."""

    def __init__(
        self, judge: Judge, run: RunDir, progress: Progress, resources: Resources | None = None
    ) -> None:
        self.judge, self.inputs = judge, judge.inputs
        self.run, self.progress, self.resources = run, progress, resources

    def predict(self, past: experience.Past) -> Prediction:
        if (prediction := self.run.read(rundir.PREDICTION, Prediction)) is None:
            formula = predict_lambda(self.inputs.pair, on_driver(self.inputs.spec), self.progress)
            prediction = experience.calibrate(formula, self.inputs, past)
            self.run.folder.write(rundir.HISTORY, entries.to_text(past.entries))
            self.run.write(rundir.PREDICTION, prediction)
        return prediction

    def search(self, hint: Calibration | None) -> History:
        """`hint` is all that it is shown of the prediction."""
        from adaptlam.jobs import strategies
        from tuners.bayesian import export_study

        if (done := self.run.read(rundir.SEARCH, History)) and self.run.has(rundir.STUDY):
            # The export closes the search: later stages rest on its outcome, failures and all.
            return done
        spec, title = self.inputs.spec, "Searching for λ"
        arena = self.judge.arena("search", spec.training_seeds)
        training = self._training(
            arena, spec.training_seeds, keep=arena.race_episodes > 0, checks=strategies.checks(spec)
        )
        if spec.population:
            history = self._evolve(title, training, strategies.founders(spec, hint))
        else:
            strategy = strategies.strategy(spec, hint, training.lambdas_per_pack)
            history = self._run(title, rundir.SEARCH, training, strategy, spec.trial_count)
            history = self._race(rundir.SEARCH, history, arena)
        if history.best():
            study = export_study(history, "lambda", strategies.other_ranges(spec))
            self.run.folder.write(rundir.STUDY, study)
        return history

    def compare(self, title: str, choices: Sequence[Proposal], seeds: tuple[int, ...]) -> History:
        arena = self.judge.arena("comparison", seeds)
        history = self._train(title, rundir.TRAINING, arena, choices, seeds)
        return self._race(rundir.TRAINING, history, arena)

    def retrain(self, choice: Proposal) -> History:
        """One policy on all the target's data, after scoring held some of it out."""
        title, seeds = "Training on the whole target", (self.inputs.spec.seed,)
        return self._train(title, rundir.FINAL, Arena(self.inputs.pair, None), [choice], seeds)

    def _train(
        self,
        title: str,
        record: str,
        arena: Arena,
        choices: Sequence[Proposal],
        seeds: tuple[int, ...],
    ) -> History:
        """Train every choice on every seed, and keep the policies."""
        training = self._training(arena, seeds, keep=True)
        values = list(dict.fromkeys(c.values[0] for c in choices if not c.settings))
        others = [choice for choice in choices if choice.settings]
        grid = Grid(values, training.lambdas_per_pack, others)
        history = self._run(title, record, training, grid, len(values) + len(others))
        rows = history.final_rows()
        if errors := [row for row in rows if row.error]:
            raise RunError(f"{title} failed. {tables.first_failure(History(errors))}")
        if all(len(row.details["diverged"]) == len(seeds) for row in rows):
            raise RunError(f"No policy survived. {tables.first_failure(history)}")
        return history

    @cached_property
    def _depot(self) -> "Depot":
        from tuners.depot import Depot

        return Depot()

    def _training(self, arena: Arena, seeds: tuple[int, ...], **options: Any) -> Training:
        threads = math.ceil(self.resources.cpus) if self.resources else None
        shared = arena.pair, self.inputs.spec, seeds, arena.scorer
        return Training(*shared, glimpse=arena.glimpse, threads=threads, **options)

    def _run(
        self, title: str, record: str, training: Training, strategy: Strategy, lambdas: int
    ) -> History:
        done = (self.run.read(record, History) or History()).without_errors()
        if training.keep:
            done = self._with_whole_policies(done, training.seeds)
        each = training.spec.steps * len(training.seeds)
        with self.progress.stage(title, each * lambdas, each * len(done.final_rows())) as advance:
            ledger = Ledger(
                strategy,
                training.rounds,
                done,
                self._receiver(record, advance),
                lambda history: self.run.write(record, history),
            )
            if self.resources:
                from tuners.search import on_ray

                on_ray(self._depot.light(training), ledger, self.resources)
            else:
                in_process(training, ledger)
        return ledger.history

    def _with_whole_policies(self, done: History, seeds: tuple[int, ...]) -> History:
        lost = set()
        for row in done.final_rows():
            try:
                for seed in () if row.stopped else seeds:
                    if str(seed) not in row.details["diverged"]:
                        stored_policy(self.run, _policy_file(row, seed))
            except InputError:
                self.progress.note(f"Warning: a policy for λ = {row.value:.3g} is damaged.")
                lost.add(row.trial)
        return History([row for row in done.rows if row.trial not in lost])

    def _evolve(self, title: str, training: Training, founders: list[float]) -> History:
        from adaptlam.jobs import generations
        from tuners.population import Population, Snapshot
        from tuners.runner import Storage

        spec, run = training.spec, self.run
        assert self.resources
        history = run.read(rundir.SEARCH, History) or History()

        def keep(snapshot: Snapshot) -> None:
            if snapshot.round < spec.generations:
                generations.keep(run, snapshot)
            run.write(rundir.SEARCH, snapshot.history)

        if len(history.rows) < len(founders) * spec.generations:
            start, total = generations.latest(run, self.progress), spec.steps * spec.seeds
            done = total * start.round / spec.generations if start else 0
            kind: Any = spec.tuner
            with self.progress.stage(title, total * len(founders), done * len(founders)) as advance:
                history = Population(kind, founders, spec.generations, spec.seed).evolve(
                    self._depot.light(replace(training, fixed_rounds=spec.generations)),
                    self.resources,
                    Storage(*run.folder.child(".checkpoints").for_ray()),
                    start,
                    self._receiver(rundir.SEARCH, advance),
                    keep,
                )
        generations.discard(run)
        return history

    def _receiver(self, record: str, advance: Advance) -> Callable[[Row, Outcome], None]:
        def receive(row: Row, outcome: Outcome) -> None:
            member = record == rundir.SEARCH and self.inputs.spec.population
            name = (
                f"member-{row.trial}" if member else schedules.policy_name(row.value, row.settings)
            )
            board.log(self.run, f"{record.removesuffix('.json')}/{name}", row)
            for seed, content in outcome.payload.items():
                self.run.folder.write(_policy_file(row, seed), content)
            advance(outcome.cost["training_steps"])

        return receive

    def _race(self, record: str, history: History, arena: Arena) -> History:
        env, most = self.inputs.env, self.inputs.spec.episodes
        if not (env and arena.race_episodes):
            return history

        def play(row: Row, seeds: list[int], episodes: slice) -> np.ndarray:
            actors = stack([stored_policy(self.run, _policy_file(row, seed)) for seed in seeds])
            starts = np.array([episode_seeds(seed, Purpose.RACE, most)[episodes] for seed in seeds])
            return rollouts(actors, env, starts).mean(axis=1)

        self.progress.note("Giving more episodes to the λ still in contention...")
        history = racing.race(history, play, arena.race_episodes, most)
        self.run.write(record, history)
        return history


def _policy_file(row: Row, seed: int) -> str:
    return rundir.policy_file(schedules.policy_name(row.value, row.settings), seed)
