"""An assessment in words and as a table, shared by the page and the terminal."""

from adaptlam.report.wording import number, span
from adaptlam.runs.assessment import Assessment, Uncovered

HEADLINES = {
    "better": "Better: the policy should beat the controller that made {}",
    "worse": "Worse: the policy should do worse than the controller that made {}",
    "unclear": "Unclear: the policy cannot be told from the controller that made {}",
    "unknown": "Unknown: the policy cannot be judged against the controller that made {}",
}


def headline(found: Assessment) -> str:
    logs = "the logs" if found.target in ("data", "target") else found.target
    over = ", but it may break the cost limit" * (found.within_limit is False)
    if found.verdict != "better":
        over = over.replace("but", "and")
    return f"{HEADLINES[found.verdict].format(logs)}{over}."


def table(found: Assessment) -> list[list[str]]:
    """The headings, a row for the policy and a row for the logged controller."""
    scale = max(abs(found.estimate), abs(found.logged))
    scale = min(scale, max(10 * abs(found.estimate - found.logged), scale / 100))
    name = "Policy" + (f" ({found.candidate})" if found.candidate else "")
    if found.verdict == "unknown" and found.basis == "model":
        name += ", not to be relied on"
    known = found.basis != "logs"
    rows = [
        ["", "Return", "90% interval"],
        [
            name,
            number(found.estimate if known else None, scale),
            span(found.interval if known else None, scale),
        ],
        ["Logged controller", number(found.logged, scale), ""],
    ]
    if found.logged_cost is None:
        return rows
    scale = max(map(abs, (found.logged_cost, *(found.cost_interval or ()))))
    costs = [
        ["Cost", "90% interval"],
        [number(found.cost, scale), span(found.cost_interval, scale)],
        [number(found.logged_cost, scale), ""],
    ]
    return [row + more for row, more in zip(rows, costs, strict=True)]


def basis(found: Assessment) -> str:
    """What the table's numbers are."""
    if found.basis == "logs" or found.source is None:
        return "A return is the sum of an episode's rewards."
    source = "the source" if found.source in ("data", "source") else found.source
    origin = {
        "model": f"comes from a model of {source}, corrected to fit the logs",
        "environment": "was measured in the environment",
    }
    return (
        f"A return is the sum of the rewards in an episode of up to {found.horizon:,} steps. "
        f"The policy's {origin[found.basis]}."
    )


def next_data(found: Assessment) -> list[str]:
    """Where the policy goes, how much it moves, and what more of the same logs would give."""
    lines = [_uncovered(gap) for gap in found.uncovered]
    if found.source and not lines:
        lines.append("In each column, the policy stays within the range of the logs.")
    if found.travel:
        each = (f"{t.column} {number(t.policy)} against {number(t.logged)}" for t in found.travel)
        lines.append(f"Actuator travel in an episode, against the logs': {'; '.join(each)}.")
    if forecast := found.forecast:
        width = found.interval[1] - found.interval[0]
        chance = round(20 * min(max(forecast.chance_better, 0.05), 0.95)) / 20
        lines.append(
            f"With {forecast.transitions:,} transitions from the same controller, twice as many, "
            f"the interval would be about {number(forecast.interval_width, width)} wide instead of "
            f"{number(width)}."
        )
        if found.verdict == "unclear":
            odds = "5% or less" if chance == 0.05 else f"about {chance:.0%}"
            lines[-1] += f" The chance that this policy would then be called better is {odds}."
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
