"""An assessment in words and tables, shared by the report, the terminal and the service's page."""

from collections.abc import Sequence

from adaptlam.assessment.verdict import duration
from adaptlam.report.wording import number, span
from adaptlam.runs.assessment import Assessment, Uncovered

Table = list[list[str]]
"""The headings come first."""
HEADLINES = {
    "better": "Better: the policy should beat {}",
    "worse": "Worse: the policy should do worse than {}",
    "unclear": "Unclear: the policy cannot be told from {}",
    "unknown": "Unknown: the policy cannot be judged against {}",
}
MEASURED = {"better": "Better: the policy beat {}", "worse": "Worse: the policy lost to {}"}


def headline(found: Assessment) -> str:
    logs = "the logs" if found.target in ("data", "target") else found.target
    rival = found.trial.baseline if found.trial else f"the controller that made {logs}"
    over = ", but it may break the cost limit" * (found.within_limit is False)
    if found.verdict != "better":
        over = over.replace("but", "and")
    if found.basis == "trial":
        return f"{(HEADLINES | MEASURED)[found.verdict].format(rival)} in the trial{over}."
    return f"{HEADLINES[found.verdict].format(rival)}{over}."


def table(found: Assessment) -> Table:
    """The logged controller and the policy side by side, from the reward's terms to travel."""
    # Several λ that nothing scored are all the run's policies.
    name = f"Policy, {found.candidate}" if "λ" in (found.candidate or "") else "Policy"
    if found.verdict == "unknown" and found.basis == "model":
        name += ", not to be relied on"
    rows = [["In an episode", found.trial.baseline if found.trial else "Logged", name, "Change"]]
    scale = _scale([found.estimate, found.logged])
    rows += [_row(term.text, term.logged, term.policy, scale) for term in found.terms]
    if found.basis == "logs":
        rows.append(_row("Return", found.logged, None, scale))
    else:
        rows.append(_row("Return", found.logged, found.estimate, scale))
        rows.append(
            ["90% interval", "", *(span(x, scale) for x in (found.interval, found.gain_interval))]
        )
    if found.logged_cost is not None:
        scale = max(map(abs, (found.logged_cost, *(found.cost_interval or ()))))
        rows.append(_row("Cost", found.logged_cost, found.cost, scale))
        rows += [["90% interval", "", span(found.cost_interval, scale), ""]] * bool(
            found.cost_interval
        )
    for own in found.travel:
        rows.append(
            _row(f"Travel of {own.column}", own.logged, own.policy, max(own.logged, own.policy))
        )
    return rows


def _row(name: str, logged: float, policy: float | None, scale: float) -> list[str]:
    before, after = number(logged, scale), number(policy, scale)
    if policy is None:
        return [name, before, after, after]
    # Of the figures as they are shown, so that the row adds up.
    old, new = (float(text.replace("−", "-").replace(",", "")) for text in (before, after))
    return [name, before, after, "+" * (new > old) + number(new - old, scale)]


def _scale(values: Sequence[float]) -> float:
    """Small enough to show how they differ."""
    size = max(map(abs, values))
    return min(size, max(10 * (max(values) - min(values)), size / 100))


def basis(found: Assessment) -> str:
    """What the table's numbers are."""
    if found.basis == "logs" or (found.source is None and found.basis != "trial"):
        return "A return is the sum of an episode's rewards."
    source = "the source" if found.source in ("data", "source") else found.source
    origin = {
        "model": f"comes from a model of {source}, corrected to fit the logs",
        "environment": "was measured in the environment",
        "trial": "was measured, and the other is what the baseline would have earned in its place",
    }
    time = f" ({duration(found.horizon * found.period)})" if found.period else ""
    return (
        f"A return is the sum of the rewards in an episode of up to {found.horizon:,} steps{time}. "
        f"The policy's {origin[found.basis]}."
    )


def trial_table(found: Assessment) -> Table:
    """What each controller really earned. It is empty where the logs name only one."""
    if not (trial := found.trial):
        return []
    scale = _scale([own.earned for own in trial.controllers])
    rows = [["Controller", "Steps", "Earned", f"Gain over {trial.baseline}", "Cost"]]
    for own in trial.controllers:
        both = (own.earned, own.interval), (own.gain, own.gain_interval)
        figures = (number(x, scale) + f" ({span(ends, scale)})" * bool(ends) for x, ends in both)
        rows.append([own.controller, f"{own.steps:,}", *figures, number(own.cost)])
    return [row[:-1] for row in rows] if trial.controllers[0].cost is None else rows


def trial_notes(found: Assessment) -> list[str]:
    if not (trial := found.trial):
        return []
    notes = ["These were measured on the plant, for an episode, with 90% intervals."]
    if trial.adjusted_for:
        notes[0] += f" Gains allow for the {' and '.join(trial.adjusted_for)} that each met."
    if trial.expected_gain:
        gain = next(own.gain for own in trial.controllers if own.controller == trial.tried)
        scale = max(map(abs, trial.expected_gain))
        notes.append(
            f"The earlier estimate {'held' if trial.held else 'did not hold'}: it put the gain at "
            f"{span(trial.expected_gain, scale)}, and the trial measured {number(gain, scale)}."
        )
    return notes


def next_data(found: Assessment) -> list[str]:
    """Where the policy goes, and what more of the same logs would give."""
    lines = [_uncovered(gap) for gap in found.uncovered]
    if found.source and not lines:
        lines.append("In each column, the policy stays within the range of the logs.")
    if (forecast := found.forecast) and found.verdict == "unclear":
        width = found.interval[1] - found.interval[0]
        chance = round(20 * min(max(forecast.chance_better, 0.05), 0.95)) / 20
        lines.append(
            f"With {forecast.transitions:,} transitions from the same controller, twice as many, "
            f"the interval would be about {number(forecast.interval_width, width)} wide instead of "
            f"{number(width)}. The chance that this policy would then be called better is "
            f"{'5% or less' if chance == 0.05 else f'about {chance:.0%}'}."
        )
    return lines


def _uncovered(gap: Uncovered) -> str:
    (low, high), logged = gap.wanted, gap.logged
    if logged[0] <= low == high <= logged[1]:
        return f"{gap.column}: {gap.share:.0%} of the policy's steps use {low:g}, which no log has."
    scale = max(*logged, high) - min(*logged, low)
    where = number(low, scale) if low == high else span(gap.wanted, scale)
    return (
        f"{gap.column}: {gap.share:.0%} of the policy's steps are at {where}, and the logs cover "
        f"only {span(logged, scale)}."
    )
