"""Assessing policies against one set of logs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from adaptlam.assessment import checks, coverage, measuring, verdict
from adaptlam.assessment.actions import Actions
from adaptlam.assessment.baseline import Baseline, LoggedTotals
from adaptlam.assessment.checks import Failure
from adaptlam.assessment.costs import CostModel
from adaptlam.assessment.estimates import LEVEL, NORMAL, EstimatedTotal, mean_of, modelled, widened
from adaptlam.assessment.replay import replays
from adaptlam.assessment.simulation import Checked, Function, Simulation, Totals
from adaptlam.assessment.trial import Contest
from adaptlam.assessment.verdict import forecast
from adaptlam.assessment.wear import Wear, travel
from adaptlam.data.formula import terms_of
from adaptlam.data.pair import Layout, action_titles, observation_titles
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.episodes import FEW, Episodes, horizon_of
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.store import Models
from adaptlam.dynamics.validation import Validation
from adaptlam.runs.assessment import (
    ActionTest,
    Assessment,
    Term,
    Trial,
    TrialPlan,
    Uncovered,
    Verdict,
)
from adaptlam.settings.groups import MAX_HORIZON

MIN_LOGGED_ROWS = 40
MIN_EPISODES, MAX_EPISODES, MAX_STEPS = 8, 48, 4000


@dataclass(frozen=True)
class Assessor:
    logs: Transitions
    sources: Sequence[Transitions]
    models: Models
    names: Sequence[str]
    """The target's, then each source's."""
    given_horizon: int | None = None
    max_cost: float | None = None
    can_model: bool = True
    """Whether the sources are of a size to model."""
    baseline: str | None = None
    """The controller to beat, where the logs name theirs."""

    @property
    def layout(self) -> Layout:
        return self.models.layout

    @cached_property
    def source(self) -> Transitions:
        """The one that the model is built on."""
        return self.sources[self.models.best(self.logs, self.sources)]

    @property
    def validation(self) -> Validation:
        return self.models.validated(self.logs, self.source)

    @property
    def model(self) -> PlantModel:
        return self.validation.simulator

    @property
    def target(self) -> Transitions:
        """The logs, or a sample of their episodes if they are long."""
        return self.model.logs

    @cached_property
    def horizon(self) -> int:
        return horizon_of(self.logs, self.source, self.given_horizon)

    @property
    def objection(self) -> str | None:
        """Why the target cannot be modelled, or None if it can."""
        if (kind := self.layout.observation_kind) != "vector":
            what = "images" if kind == "image" else "state ids"
            return f"The observations are {what}, and only vectors can be modelled."
        if len(self.logs) < MIN_LOGGED_ROWS:
            return (
                f"The logs have {len(self.logs)} transitions, and checking a model of them "
                f"needs {MIN_LOGGED_ROWS}."
            )
        if (self.given_horizon or 0) > MAX_HORIZON:
            return f"An episode has over {MAX_HORIZON:,} steps, too many to play in a model."
        if not self.can_model:
            return "The source has too few rows, or too many columns, to be modelled."
        if self.logs.episodes == len(self.logs):
            return "Every logged episode has one step, so predictions over time cannot be checked."
        return None

    def assess(
        self, policy: Function, measured: EstimatedTotal | None = None, contenders: int = 1
    ) -> Assessment:
        """Assess a function from observations `[N, D]` to actions, where nothing objects.

        `measured` is its return in the real environment, which then replaces the model's.
        `contenders` is how many policies it was picked from for its estimate.
        """
        played, logged = self._baseline.played, self._rewards
        # A measured policy is rolled out only to see where it goes, and what that costs.
        brief = measured and self.target.costs is None
        steps = int(played.lengths.max()) if brief else self.horizon
        act = Checked(policy, self.layout, [self.target, self.source])
        simulation = Simulation.run(
            self.validation.perturbations, act.start, played.first, steps, self._actions
        )
        after, (low, high) = simulation.paths.observations[1:], self._open_ends
        edge = ((after <= low) | (after >= high)).any(axis=-1)
        outside = simulation.count(edge | np.reshape(act.beyond, edge.shape))
        uncovered = coverage.uncovered(self.target, self.layout, *simulation.steps())
        tests = self._actions.tests(action_titles(self.layout), *simulation.steps())
        failures_if = partial(self._failures, simulation, outside, uncovered, tests)
        if measured:
            estimate, gain = measured, measured.less(logged.total)
            failures = self._model_failures if played.missing.any() else []
        else:
            estimate, gain = (x.best_of(contenders) for x in self._estimates(simulation))
            failures = failures_if(verdict.compare(gain))
        where = "In the environment" if measured else "In the model"
        reasons = [failure.reason for failure in failures] or [verdict.gain_reason(gain, where)]
        silent = [test for test, open_ in zip(tests, self._actions.silent, strict=True) if open_]
        episodes = None if measured or failures else self._trial_length(gain, len(played))
        return self._record(
            [failure.remedy for failure in failures],
            verdict="unknown" if failures else verdict.compare(gain),
            reasons=(*reasons, *self._horizon_notes()),
            estimate=estimate.mean,
            interval=estimate.interval,
            logged=logged.total.mean,
            gain_interval=gain.interval,
            horizon=self.horizon,
            basis="environment" if measured else "model",
            source=self.names[1 + self.sources.index(self.source)],
            travel=travel(simulation, self._baseline.own, action_titles(self.layout), self.horizon),
            terms=() if measured else self._terms(simulation),
            plan=TrialPlan(episodes=episodes, dither=tuple(silent)),
            uncovered=uncovered,
            tests=[tests[j] for j in dict.fromkeys(f.action for f in failures) if j is not None],
            forecast=None
            if measured or failures
            else forecast(self.validation.perturbations, simulation, estimate, gain),
            replay=replays(self.model, played, simulation),
            **({} if self.target.costs is None else self._costs(simulation, outside, failures_if)),
        )

    def after_trial(self, tried: str, earlier: Assessment | None) -> Assessment | None:
        """Of the policy that the logs call `tried`. None if it has made too few rows to tell."""
        contest = self._contest(tried, horizon_of(self.logs, self.logs, self.given_horizon))
        if not contest.is_measurable:
            return None
        gain = contest.gain(self.logs.rewards)
        needed = self._trial_length(gain, contest.ours.sum() / contest.horizon, contest)
        dither = earlier.plan.dither if earlier and earlier.plan else ()
        plan = TrialPlan(episodes=needed, dither=dither)
        found = self._record([], plan=plan, **measuring.as_measured(contest, self.max_cost))
        assert found.trial
        news = {"tried": tried} | measuring.against_earlier(found, earlier)
        return found.model_copy(update={"trial": found.trial.model_copy(update=news)})

    def totals(self, policy: Function) -> Totals:
        """Its rewards in the model. Every policy meets the same episodes, noise and errors."""
        act, first = (
            Checked(policy, self.layout, [self.target, self.source]),
            self._baseline.played.first,
        )
        simulation = Simulation.run(self.validation.perturbations, act.start, first, self.horizon)
        return simulation.totals(simulation.rewards)

    def why_no_judge(self, clones: Sequence[Function]) -> str | None:
        """Why the model cannot compare policies, given `clones` of the logged controller."""
        for failure in checks.replay(self.validation.replay_error):
            return failure.reason
        gains = [widened(self.totals(clone), self._rewards.steps) for clone in clones]
        # A model that is unsure even of this cannot be sure of anything else.
        gain = max(each.mean - each.model / NORMAL for each in gains)
        for failure in checks.clone(gain / self.horizon, self.target):
            return failure.reason
        return None

    def unknown(self, reason: str, measured: EstimatedTotal | None = None) -> Assessment:
        """For when there is no model. `measured` is as for `assess`."""
        own = self._own(self.logs)
        returns, costs = own.returns(), own.costs
        note = "The estimate only repeats the logs' return, and the interval their range."
        if measured:
            note = "The estimate was measured in the environment, whose episodes may be longer."
        return self._record(
            [],
            verdict="unknown",
            reasons=(reason, note),
            estimate=measured.mean if measured else returns.mean(),
            interval=measured.interval if measured else (returns.min(), returns.max()),
            logged=returns.mean(),
            logged_cost=None if costs is None else float(costs.sum()) / len(returns),
            within_limit=None if self.max_cost is None else False,
            horizon=horizon_of(self.logs, self.logs, self.given_horizon),
            basis="environment" if measured else "logs",
        )

    def _record(self, remedies: Sequence[str], **fields: Any) -> Assessment:
        found = Assessment(
            **fields,
            advice="",
            target=self.names[0],
            max_cost=self.max_cost,
            period=self.layout.period,
            trial=self._trial(fields["horizon"]),
            ranges=coverage.ranges(self.logs, self.sources, self.layout),
        )
        reasons = found.reasons + (() if found.cost is None else (verdict.cost_reason(found),))
        advice = verdict.advice(found, remedies)
        return found.model_copy(update={"reasons": reasons, "advice": advice})

    def _trial(self, horizon: int) -> Trial | None:
        known = [] if self.logs.controllers is None else np.unique(self.logs.controllers).tolist()
        if not (self.baseline and known[1:]):
            return None
        return measuring.trial_of(known, self.baseline, partial(self._contest, horizon=horizon))

    def _contest(self, name: str | None, horizon: int) -> Contest:
        masks = (_rows_by(own, self.logs) for own in (name, self.baseline))
        return Contest(self.logs, self.layout, horizon, *masks)

    def _trial_length(
        self, gain: EstimatedTotal, episodes: float, contest: Contest | None = None
    ) -> int | None:
        """The episodes of a trial that would show a gain which was seen over so many."""
        scatter = (
            gain.sampling * np.sqrt(episodes) / stdtrit(max(episodes, FEW) - 1, (1 + LEVEL) / 2)
        )
        contest = contest or self._contest(self.baseline, self.horizon)
        return contest.episodes_needed(gain.mean, scatter, verdict.MARGIN)

    def _terms(self, simulation: Simulation) -> list[Term]:
        found = []
        for text, term in terms_of(self.layout):
            along = partial(Simulation.along, formula=term, plant=self.model.plant)
            logged = self._baseline.totals(term.of_rows(self.target), along)
            gain = modelled(simulation.totals(along(simulation)), logged.steps).mean
            found.append(Term(text=text, policy=logged.total.mean + gain, logged=logged.total.mean))
        return found

    def _own(self, logs: Transitions) -> Transitions:
        """The baseline's rows."""
        rows = _rows_by(self.baseline, logs)
        return logs if rows.all() else logs.take(np.flatnonzero(rows))

    @cached_property
    def _model_failures(self) -> list[Failure]:
        """Those that hold whatever the policy, even for the logged controller."""
        return [
            *checks.replay(self.validation.replay_error),
            *checks.endings(self.target, self.validation.ending_chances),
            *checks.cuts(self.target, observation_titles(self.layout)),
        ]

    def _failures(
        self,
        simulation: Simulation,
        outside: float,
        uncovered: Sequence[Uncovered],
        tests: Sequence[ActionTest],
        apparent: Verdict,
    ) -> list[Failure]:
        """Why the `apparent` verdict of the model cannot be trusted."""
        gain, (_, done, alive) = self._estimates(simulation)[1], simulation.steps()
        varied, worn = (
            [mean_of(rewards - self._rewards.steps) for rewards in each]
            for each in (
                simulation.variants(),
                self._wear.rewards(simulation, self._baseline.played),
            )
        )
        untried = np.average(self._actions.untried(done), axis=0, weights=alive)
        of_actions = [
            *checks.confounding(self._actions, tests),
            *checks.untried(untried, tests),
            *checks.variants(varied, gain, apparent, self._actions, tests),
        ]
        # One reason for each action is enough, and the first is the most basic.
        firsts = {failure.action: failure for failure in reversed(of_actions)}
        return [
            *self._model_failures,
            *reversed(firsts.values()),
            *checks.wear(worn, apparent, action_titles(self.layout)),
            *checks.extrapolation(outside / simulation.count(), uncovered, apparent),
        ]

    def _estimates(self, simulation: Simulation) -> tuple[EstimatedTotal, EstimatedTotal]:
        """The policy's return, and its gain over the logs in the same episodes."""
        totals, logged = simulation.totals(simulation.rewards), self._rewards
        gain = widened(totals, logged.steps)
        # With many episodes only some are played, and the logs' own mean is known better.
        estimate = modelled(totals)._replace(mean=logged.total.mean + gain.mean, other=gain.other)
        return estimate, gain.less(logged.total._replace(mean=0, sampling=0))

    def _costs(
        self,
        simulation: Simulation,
        outside: float,
        failures_if: Callable[[Verdict], list[Failure]],
    ) -> dict[str, Any]:
        assert self.target.costs is not None
        trusted = not failures_if("unclear")
        cost, interval = self._cost_model.summary(simulation, outside)
        kept = None if self.max_cost is None else trusted and interval[1] <= self.max_cost
        logged = self._baseline.totals(self.target.costs, self._cost_model.along).total.mean
        return {
            "cost": cost,
            "cost_interval": interval,
            "logged_cost": logged,
            "within_limit": kept,
        }

    def _horizon_notes(self) -> list[str]:
        notes, missing = [], self._baseline.played.missing
        if missing.any():
            notes.append(
                f"The logs stop short of an episode's {self.horizon:,} steps, by "
                f"{missing.mean():,.0f} on average. An imitation of their controller played the "
                "rest in the model."
            )
        logged, longer = (int(np.bincount(x.episode_ids).max()) for x in (self.logs, self.source))
        if not self.given_horizon and logged > self.horizon:
            notes.append(
                f"Returns are summed over {self.horizon:,} steps. Set --horizon to the stretch "
                "that matters to you, such as a shift or a day."
            )
        elif not self.given_horizon and longer > self.horizon:
            notes.append(
                f"An episode is taken to last {self.horizon:,} steps, though the source's last up "
                f"to {longer:,}. If real ones are longer, give --horizon."
            )
        return notes

    @cached_property
    def _baseline(self) -> Baseline:
        rows = _rows_by(self.baseline, self.target)
        every = Episodes.of(self.target, self.horizon, None if rows.all() else rows)
        most = int(np.clip(MAX_STEPS // self.horizon, MIN_EPISODES, MAX_EPISODES))
        order = np.random.default_rng(self.models.seed).permutation(len(every))
        played = every.take(np.sort(order[:most]))
        return Baseline(self.validation.perturbations, every, played, self._own(self.target))

    @cached_property
    def _rewards(self) -> LoggedTotals:
        return self._baseline.totals(self.target.rewards, lambda simulation: simulation.rewards)

    @cached_property
    def _open_ends(self) -> np.ndarray:
        return coverage.open_ends([self.target, self.source])

    @cached_property
    def _actions(self) -> Actions:
        return Actions(self.target, self.source, self.validation.excitation)

    @cached_property
    def _wear(self) -> Wear:
        return Wear.fit(self.target, self.model.errors[:, 0])

    @cached_property
    def _cost_model(self) -> CostModel:
        return CostModel.fit(self.model, self.source)


def _rows_by(controller: str | None, logs: Transitions) -> np.ndarray:
    """`[N]`"""
    return np.ones(len(logs), bool) if logs.controllers is None else logs.controllers == controller
