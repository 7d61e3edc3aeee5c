"""From estimates and checks to a verdict, its reasons, and what to do next."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import ndtr, stdtrit

from adaptlam.assessment.estimates import LEVEL, NORMAL, EstimatedTotal
from adaptlam.assessment.simulation import Simulation
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.runs.assessment import ActionTest, Assessment, Forecast, Uncovered, Verdict

# One tie in twenty would pass for a gain at the 90% interval's edge, and a trained policy seeks out
# the model's errors. So a gain is clear only at this many half-widths.
MARGIN = 1.3
# More of the same logs are advised only if they are this likely to show a gain.
WORTH_LOGGING = 0.5


def compare(gain: EstimatedTotal) -> Verdict:
    if abs(gain.mean) <= MARGIN * gain.half_width:
        return "unclear"
    return "better" if gain.mean > 0 else "worse"


def gain_reason(gain: EstimatedTotal, where: str) -> str:
    change = f"{number(abs(gain.mean))} {'more' if gain.mean > 0 else 'less'}"
    close = ", which is too close to call" if compare(gain) == "unclear" else ""
    if close and gain.interval[0] * gain.interval[1] > 0:
        close += " if the errors are a little larger than they seem"
    return (
        f"{where} the policy earns {change} in an episode than the logged controller "
        f"(90% interval of the gain: {span(gain.interval)}){close}."
    )


def cost_reason(found: Assessment) -> str:
    assert found.cost is not None and found.cost_interval and found.logged_cost is not None
    text = (
        f"Its cost in an episode is about {number(found.cost)} (90% interval "
        f"{span(found.cost_interval)}), against {number(found.logged_cost)} in the logs."
    )
    if found.max_cost is None:
        return text
    reading = "is within" if found.within_limit else "has not been shown to be within"
    return f"{text} That {reading} the limit of {number(found.max_cost)}."


def advice(found: Assessment, remedies: Sequence[str] = ()) -> str:
    """What to do next. `remedies` are those of the checks that failed."""
    wanted = " and ".join(gap_words(gap) for gap in found.uncovered[:2])
    steps = [remedy for remedy in dict.fromkeys(remedies) if remedy]
    if found.tests:
        steps.append(f"run a test beside the present controller: {_plant_tests(found.tests)}")
    collect = ", or ".join(steps) or (f"log episodes with {wanted}" if wanted else "")
    if found.within_limit is False:
        other = f", or {collect}" if collect else ""
        return (
            "Do not deploy it: it may break the cost limit. Take the cost off the reward and train "
            f"again{other}."
        )
    if found.basis == "trial":
        return _after_trial(found)
    if found.verdict == "better":
        watch = f" Watch {wanted}, which the logs do not cover." if wanted else ""
        trial = _trial(found)
        length = f" To measure the gain, {trial}." if trial else ""
        fall_back = "Try it under supervision, with the present controller to fall back on."
        return f"{fall_back}{watch}{length}{_dither(found)}"
    if found.verdict == "worse":
        return "Keep the present controller."
    if found.basis == "logs":
        return "Keep the present controller until you have tested the policy in some other way."
    if steps:
        return f"Keep the present controller. To settle it, {collect}. Then assess again."
    if found.basis == "environment":
        return "Keep the present controller for now. Score more episodes, or log more whole ones."
    if found.verdict == "unknown":
        other = collect or "log more episodes"
        return f"Keep the present controller. Improve the source, or {other}, and assess again."
    return f"Keep the present controller for now. {_to_settle(found, collect)}{_dither(found)}"


def _to_settle(found: Assessment, collect: str) -> str:
    if found.forecast and found.forecast.chance_better >= WORTH_LOGGING:
        return f"To settle it, {collect or 'log more episodes'}, and assess again."
    if trial := _trial(found):
        return f"A supervised trial would settle it: {trial}."
    return (
        "Neither more of the same logs nor a trial is likely to show a gain. For a better policy, "
        f"improve the source{f', or {collect},' if collect else ''} and train again."
    )


def _after_trial(found: Assessment) -> str:
    again = "train again with the trial's rows"
    if found.verdict == "better":
        return f"Keep it, with the old controller to fall back on. For more, {again}."
    if found.verdict == "worse":
        return f"Go back to the old controller, and {again}.{_dither(found)}"
    if trial := _trial(found):
        return f"Go on with the trial. In all, {trial}. Or {again}.{_dither(found)}"
    return f"A longer trial is not likely to show a gain, so {again}.{_dither(found)}"


def _trial(found: Assessment) -> str:
    if not (found.plan and (count := found.plan.episodes)):
        return ""
    each = f"{found.horizon:,} steps"
    if found.period:
        each = duration(found.horizon * found.period)
        each += f" ({duration(2 * count * found.horizon * found.period)} for both)"
    return f"let it and the present controller each take {count} turns of {each}"


def _dither(found: Assessment) -> str:
    if not (found.plan and found.plan.dither):
        return ""
    return (
        " The logs hardly show what the actions do, so for the next round, while the present "
        f"controller runs, {_plant_tests(found.plan.dither)}."
    )


def _plant_tests(tests: Sequence[ActionTest]) -> str:
    return " and ".join(map(plant_test, tests[:2]))


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit in which to give this long a time, and the seconds in one."""
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    return next((unit for unit in units.items() if seconds >= 2 * unit[1]), ("seconds", 1))


def duration(seconds: float) -> str:
    name, size = time_unit(seconds)
    return f"{number(seconds / size)} {name}"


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


def forecast(
    perturbations: Perturbations,
    simulation: Simulation,
    estimate: EstimatedTotal,
    gain: EstimatedTotal,
) -> Forecast:
    """What assessing would probably give with twice as many logs of the same controller.

    The model's part narrows only as far as more logs inform about where the policy goes.
    """
    inputs, alive = (
        part[:, simulation.plain] for part in (simulation.paths.inputs, simulation.paths.alive)
    )
    usual = np.square(perturbations.along_axes(torch.tensor(inputs).flatten(0, 1), alive.ravel()))
    now, then = (
        (np.square(perturbations.deviations(times)) * usual).sum(axis=1) for times in (1, 2)
    )
    model = np.sqrt((then[now > 0] / now[now > 0]).mean()) if now.any() else 1
    count = max(simulation.episodes, 4)
    before, after = stdtrit([count - 1, 2 * count - 1], (1 + LEVEL) / 2)
    sampling = after / before / np.sqrt(2)
    later, later_gain = (
        e._replace(sampling=e.sampling * sampling, model=e.model * model) for e in (estimate, gain)
    )
    # New rows move the estimate by as much as they take from its variance.
    shift = np.sqrt(max(gain.half_width**2 - later_gain.half_width**2, 1e-30)) / NORMAL
    return Forecast(
        transitions=2 * len(perturbations.model.logs),
        interval_width=2 * later.half_width,
        chance_better=float(ndtr((gain.mean - MARGIN * later_gain.half_width) / shift)),
    )
