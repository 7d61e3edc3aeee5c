"""From estimates and checks to a verdict, its reasons, and what to do next."""

from dataclasses import dataclass

from adaptlam.runs.assessment import Assessment, Uncovered, Verdict
from adaptlam.scoring.assessment.estimates import Estimate

# A trained policy seeks out the model's errors, so a verdict counts those this many times.
MODEL_MARGIN = 1.4
MOST_REPLAY_ERROR, MOST_OUTSIDE, MOST_DOUBT = 1.0, 0.2, 0.8


@dataclass(frozen=True)
class Checks:
    replay_error: float
    """As `Replays.error` gives it."""
    outside: float
    """The share of the policy's steps at which it leaves the range of both datasets."""
    doubt: float
    """The model's part of the interval's half-width, over the spread that returns can have."""

    def model_failures(self) -> list[str]:
        """Those that hold whatever the policy."""
        if self.replay_error <= MOST_REPLAY_ERROR:
            return []
        return ["The model predicts held-out episodes of the logs no better than naive guesses do."]

    def failures(self, apparent: Verdict) -> list[str]:
        """Why the `apparent` verdict cannot be trusted."""
        found = self.model_failures()
        # A policy that is losing anyway is not excused by running off the edge of the data.
        if self.outside > MOST_OUTSIDE and apparent != "worse":
            found.append(
                f"On {self.outside:.0%} of its steps the policy leaves the range of both the logs "
                "and the source, where nothing is known."
            )
        if self.doubt > MOST_DOUBT and apparent != "worse":
            found.append(
                "Models that fit the logs equally well disagree widely about this policy: it goes "
                "where the logs cannot correct the source."
            )
        return found


def least_gain(gain: Estimate) -> float:
    """The size of a gain, with these errors, that is clear."""
    return gain._replace(model=MODEL_MARGIN * gain.model).half_width


def compare(gain: Estimate) -> Verdict:
    if abs(gain.mean) <= least_gain(gain):
        return "unclear"
    return "better" if gain.mean > 0 else "worse"


def number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}").replace("-", "−")


def span(ends: tuple[float, float]) -> str:
    return f"{number(ends[0])} to {number(ends[1])}"


def gain_reason(gain: Estimate, where: str) -> str:
    change = f"{number(abs(gain.mean))} {'more' if gain.mean > 0 else 'less'}"
    close = ", which is too close to call" if compare(gain) == "unclear" else ""
    if close and gain.interval[0] * gain.interval[1] > 0:
        close += " if the model errs a little more than it seems to"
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


def gap_words(gap: Uncovered) -> str:
    low, high = gap.wanted
    where = f"at {number(low)}" if number(low) == number(high) else f"from {span(gap.wanted)}"
    return f"{gap.column} {where}"


def advice(found: Assessment) -> str:
    """What to do next."""
    wanted = " and ".join(gap_words(gap) for gap in found.uncovered[:2])
    collect = f"log more episodes{f' with {wanted}' if wanted else ''}"
    if found.within_limit is False:
        return (
            "Do not deploy it: it may break the cost limit. Take the cost off the reward and train "
            f"again, or {collect}."
        )
    if found.verdict == "better":
        watch = f" Watch {wanted}, which the logs do not cover." if wanted else ""
        return f"Try it under supervision, with the present controller to fall back on.{watch}"
    if found.verdict == "worse":
        return "Keep the present controller."
    if found.basis == "logs":
        return "Keep the present controller until you have tested the policy in some other way."
    if found.basis == "environment":
        return "Keep the present controller for now. Score more episodes, or log more whole ones."
    if found.verdict == "unknown":
        return f"Keep the present controller. Improve the source, or {collect}, and assess again."
    return f"Keep the present controller for now. To settle it, {collect}, and assess again."
