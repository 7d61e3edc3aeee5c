"""Figures and ranges as an assessment's sentences give them."""

from adaptlam.runs.assessment import ActionTest, Uncovered


def number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}").replace("-", "−")


def span(ends: tuple[float, float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def gap_words(gap: Uncovered) -> str:
    low, high = gap.wanted
    where = f"at {number(low)}" if number(low) == number(high) else f"from {span(gap.wanted)}"
    return f"{gap.column} {where}"


def plant_test(test: ActionTest) -> str:
    if test.share:
        return (
            f"set {test.column} to {test.size:g} on a random {test.share:.0%} of "
            f"{test.steps:,} steps"
        )
    return (
        f"add +{number(test.size)} or −{number(test.size)} to {test.column}, drawn afresh at each "
        f"of {test.steps:,} steps"
    )
