"""From the contests in a trial's logs to what an assessment records of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adaptlam.assessment import verdict
from adaptlam.assessment.trial import Contest
from adaptlam.assessment.wear import logged_moves
from adaptlam.data.formula import terms_of
from adaptlam.data.pair import action_titles
from adaptlam.runs.assessment import Assessment, Measured, Term, Travel, Trial


def trial_of(names: list[str], baseline: str, contest_of: Callable[[str], Contest]) -> Trial:
    rows, adjusted = [], list[str]()
    for name in sorted(names, key=lambda name: name != baseline):
        contest, found = contest_of(name), dict[str, Any]()
        earned, costs = contest.earned(contest.logs.rewards), contest.logs.costs
        if contest.is_measurable:
            found["interval"] = earned.interval
        if contest.is_measurable and name != baseline:
            gain = contest.gain(contest.logs.rewards)
            found |= {"gain": gain.mean, "gain_interval": gain.interval}
            adjusted += contest.adjusted_for
        found["cost"] = None if costs is None else contest.earned(costs).mean
        rows.append(
            Measured(controller=name, steps=contest.ours.sum(), earned=earned.mean, **found)
        )
    return Trial(baseline=baseline, controllers=(*rows,), adjusted_for=(*dict.fromkeys(adjusted),))


def as_measured(contest: Contest, max_cost: float | None) -> dict[str, Any]:
    """The fields of the assessment of a policy that made the contest's own rows."""
    logs, layout = contest.logs, contest.layout

    def both(values: np.ndarray) -> dict[str, float]:
        earned = contest.earned(values).mean
        return {"policy": earned, "logged": earned - contest.gain(values).mean}

    earned, gain = contest.earned(logs.rewards), contest.gain(logs.rewards)
    moves = zip(action_titles(layout), logged_moves(logs).T, strict=True)
    found = {
        "verdict": verdict.compare(gain),
        "reasons": (verdict.gain_reason(gain, "In the trial"),),
        "estimate": earned.mean,
        "interval": earned.interval,
        "logged": earned.mean - gain.mean,
        "gain_interval": gain.interval,
        "horizon": contest.horizon,
        "basis": "trial",
        "terms": [Term(text=text, **both(term.of_rows(logs))) for text, term in terms_of(layout)],
        "travel": [Travel(column=name, **both(own)) for name, own in moves],
    }
    if logs.costs is None:
        return found
    cost = contest.earned(logs.costs)
    return found | {
        "cost": cost.mean,
        "cost_interval": cost.interval,
        "logged_cost": both(logs.costs)["logged"],
        "within_limit": None if max_cost is None else cost.interval[1] <= max_cost,
    }


def against_earlier(found: Assessment, earlier: Assessment | None) -> dict[str, Any]:
    """The fields of `Trial` that say whether an estimate from before it held."""
    if not (earlier and earlier.gain_interval and found.gain_interval):
        return {}
    expected = np.array(earlier.gain_interval) * found.horizon / earlier.horizon
    apart = abs(expected.mean() - np.mean(found.gain_interval))
    allowed = np.hypot(np.ptp(expected), np.ptp(found.gain_interval)) / 2
    return {"expected_gain": tuple(expected.tolist()), "held": bool(apart <= allowed)}
