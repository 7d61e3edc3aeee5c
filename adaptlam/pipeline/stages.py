"""The stages. Each keeps its record in the run directory, and skips what is recorded there."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from adaptlam import files, rundir, stats
from adaptlam.errors import RunError
from adaptlam.estimate.held_out import predict_lambda
from adaptlam.evaluate.rollouts import Purpose, episode_seeds, rollouts
from adaptlam.learners.policy import actors_of, read_policy
from adaptlam.objective import Training
from adaptlam.pipeline import tables
from adaptlam.pipeline.inputs import Inputs
from adaptlam.progress import Progress
from adaptlam.results import Candidate, ChosenPolicy, Prediction
from adaptlam.rundir import RunDir
from tuners.cluster import Resources
from tuners.history import History
from tuners.ledger import Ledger, in_process
from tuners.objective import Outcome
from tuners.strategy import Grid, Strategy, evenly_spaced

DEFAULT_TRIALS = 10


class Stages:
    """With `resources`, training runs on the connected Ray; without, in this process."""

    def __init__(
        self, inputs: Inputs, run: RunDir, progress: Progress, resources: Resources | None = None
    ) -> None:
        self.inputs, self.run, self.progress, self.resources = inputs, run, progress, resources

    def predict(self) -> Prediction:
        if (prediction := self.run.read(rundir.PREDICTION, Prediction)) is None:
            spec = self.inputs.spec
            if not torch.cuda.is_available():
                spec = spec.model_copy(update={"device": "cpu"})
            prediction = predict_lambda(self.inputs.pair, spec, self.progress)
            self.run.write(rundir.PREDICTION, prediction)
        return prediction

    def search(self) -> History:
        """It is never shown the prediction."""
        from tuners.bayesian import Bayesian, export_study

        spec = self.inputs.spec
        training = self._training(spec.training_seeds, keep=False)
        strategy: Strategy
        if spec.tuner == "grid":
            values = evenly_spaced(spec.trials) if spec.trials else spec.grid
            count, strategy = len(values), Grid(values, training.lambdas_per_pack)
        else:
            count = spec.trials or DEFAULT_TRIALS
            strategy = Bayesian(count, spec.seed)
        if (done := self.run.read(rundir.SEARCH, History)) and (self.run / rundir.STUDY).exists():
            # The export closes the search: later stages rest on its outcome, failures and all.
            return done
        history = self._run("Searching for λ", rundir.SEARCH, training, strategy, count)
        if history.best():
            with files.atomic(self.run / rundir.STUDY) as temporary:
                export_study(history, temporary, "lambda")
        return history

    def train(self, title: str, lambdas: Sequence[float], seeds: tuple[int, ...]) -> History:
        """Train every λ on every seed, and keep the policies."""
        training, values = self._training(seeds, keep=True), list(dict.fromkeys(lambdas))
        grid = Grid(values, training.lambdas_per_pack)
        history = self._run(title, rundir.TRAINING, training, grid, len(values))
        rows = history.final_rows()
        if errors := [row for row in rows if row.error]:
            raise RunError(f"{title} failed. {tables.first_failure(History(errors))}")
        if all(len(row.details["diverged"]) == len(seeds) for row in rows):
            raise RunError(f"No policy survived. {tables.first_failure(history)}")
        return history

    def choose(self, table: Sequence[Candidate]) -> ChosenPolicy | None:
        """The best seed of the best candidate, scored again so that luck does not flatter it."""
        env, spec = self.inputs.env, self.inputs.spec
        estimate = stats.Estimate(None, None)
        if scored := [row for row in table if row.score is not None]:
            best = max(scored, key=lambda row: row.score or 0)
            seed = max(best.seed_scores, key=best.seed_scores.__getitem__)
        elif len(table) == 1:
            best, seed = table[0], table[0].seeds[0]
        else:
            return None
        path = self.run.policy_path(best.lam, seed)
        if self.inputs.same_episodes:
            estimate = stats.Estimate(best.seed_scores[seed], None)
        elif env:
            starts = episode_seeds(seed, Purpose.CONFIRM, spec.episodes)[None]
            returns = rollouts(actors_of(read_policy(path)), env, starts)[0]
            estimate = stats.estimate(returns[np.isfinite(returns)])
        files.write(self.run / rundir.POLICY, path.read_bytes())
        return ChosenPolicy(
            candidate=best.name,
            lam=best.lam,
            seed=seed,
            score=estimate.mean,
            interval=estimate.interval,
        )

    def _training(self, seeds: tuple[int, ...], keep: bool) -> Training:
        threads = math.ceil(self.resources.cpus) if self.resources else None
        return Training(self.inputs.pair, self.inputs.spec, seeds, self.inputs.env, keep, threads)

    def _run(
        self, title: str, record: str, training: Training, strategy: Strategy, lambdas: int
    ) -> History:
        done = (self.run.read(record, History) or History()).without_errors()
        each = training.spec.steps * len(training.seeds)
        with self.progress.stage(title, each * lambdas, each * len(done.final_rows())) as advance:

            def on_outcome(lam: float, outcome: Outcome) -> None:
                for seed, content in outcome.payload.items():
                    files.write(self.run.policy_path(lam, seed), content)
                advance(outcome.cost["gradient_steps"])

            ledger = Ledger(
                strategy, training.rounds, done, on_outcome, lambda h: self.run.write(record, h)
            )
            if self.resources:
                from tuners.search import on_ray

                on_ray(training, ledger, self.resources)
            else:
                in_process(training, ledger)
        return ledger.history
