"""What makes a verdict `unknown`. Each check gives its failures, with what would mend them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptlam.assessment.actions import Actions
from adaptlam.assessment.estimates import EstimatedTotal
from adaptlam.assessment.verdict import gap_words, number, span
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.endings import best_limit, log_loss
from adaptlam.dynamics.excitation import CONFOUNDED, LOG_THE_CAUSE
from adaptlam.dynamics.rehearsal import MAX_SHORTFALL
from adaptlam.runs.assessment import ActionTest, Uncovered, Verdict

MAX_REPLAY_ERROR = 1.0
# Of the log loss of one chance for every step.
MAX_ENDING_LOSS = 0.75
# Shares of the policy's steps: beyond all the data, beyond the logs, and with an untried action.
MAX_OUTSIDE, MAX_UNCOVERED, MAX_UNTRIED = 0.2, 1 / 3, 0.003
# An untried value is only more of a known effect, but one untried choice can ruin an episode.
MAX_UNTRIED_CHOICE = 1e-4


class Failure(NamedTuple):
    reason: str
    remedy: str = ""
    """A clause in the imperative. With none, the advice is to log more."""
    action: int | None = None
    """The action that a test on the plant would settle."""


def replay(error: float) -> Iterator[Failure]:
    """`error` is as `Validation.replay_error` gives it."""
    if error > MAX_REPLAY_ERROR:
        yield Failure(
            "The model predicts held-out episodes of the logs no better than naive guesses do."
        )


def clone(gain: float, target: Transitions) -> Iterator[Failure]:
    """`gain` is what a clone of the logged controller earns in the model over the logs, a step."""
    if -gain > MAX_SHORTFALL * float(target.rewards.std() or np.abs(target.rewards).mean()):
        yield Failure("The model cannot show that a clone of the logs earns about what they did.")


def endings(target: Transitions, chances: np.ndarray) -> Iterator[Failure]:
    """`chances` `[N]` are each row's of ending its episode, by a model that never saw the row."""
    told = target.tripped | ~target.terminated
    ended = target.tripped[told]
    # Logs with no ending are judged as if they had one, so that false alarms can fail too.
    rate = np.clip(ended.sum(), 1, len(ended) - 1) / len(ended)
    constant = log_loss(np.array([True, False]), rate) @ (rate, 1 - rate)
    if log_loss(ended, chances[told]).mean() > MAX_ENDING_LOSS * constant:
        yield Failure(
            f"The model cannot tell when a held-out episode ends early, as {ended.sum():,} in the "
            "logs do.",
            "log what makes an episode end, or mark those that did not fail as time-outs",
        )


def cuts(target: Transitions, names: Sequence[str]) -> Iterator[Failure]:
    """A recording that stops whenever a column passes a limit was stopped by a trip."""
    lengths = np.bincount(target.episode_ids)
    cut = target.truncated & (lengths[target.episode_ids] < lengths.max())
    limit = best_limit(target.next_observations[~target.terminated], cut[~target.terminated])
    if limit and (count := cut[limit.passed(target.next_observations)].sum()) > 1:
        yield Failure(
            f"{count:,} logged episodes stop early with {names[limit.column]} "
            f"{'above' if limit.side > 0 else 'below'} {number(limit.level)}, and are marked as "
            "time-outs.",
            "mark those rows as terminal if the plant tripped there",
        )


def confounding(actions: Actions, tests: Sequence[ActionTest]) -> Iterator[Failure]:
    for j in np.flatnonzero(actions.excitation.contradicted).tolist():
        # Choices are all contradicted together, so no one of them needs the test.
        action = None if actions.discrete else j
        yield Failure(CONFOUNDED.format(tests[j].column), LOG_THE_CAUSE, action)


def untried(shares: np.ndarray, tests: Sequence[ActionTest]) -> Iterator[Failure]:
    """`shares` `[A]` are those of the policy's steps at which each action is untried."""
    limit = MAX_UNTRIED_CHOICE if tests[0].share else MAX_UNTRIED
    for j in np.flatnonzero(shares > limit).tolist():
        test, steps = tests[j], f"On {number(100 * shares[j])}% of its steps the policy"
        if test.share:
            what = f"sets {test.column} to {test.size:g}, whose effect the logs do not show"
        else:
            what = f"moves {test.column} far beyond anything in the logs"
        yield Failure(f"{steps} {what}.", action=j)


def variants(
    gains: Sequence[EstimatedTotal],
    gain: EstimatedTotal,
    apparent: Verdict,
    actions: Actions,
    tests: Sequence[ActionTest],
) -> Iterator[Failure]:
    """`gains` are the policy's under each of `actions.variants`, and `gain` is the model's own."""
    for j, test in enumerate(tests):
        own = gains[j :: len(tests)]
        lost = apparent == "better" and any(other.interval[0] <= 0 for other in own)
        moved = any(abs(other.mean - gain.mean) > gain.half_width for other in own)
        # The model has no delay, and the last variant is only a rough one. So the gain must not
        # depend on it at all.
        delayed = apparent == "better" and any(x.mean < gain.interval[0] for x in own[-1:])
        if lost or delayed or (moved and actions.silent[j]):
            late = ", some of it a step late" if actions.excitation.late[j] else ""
            yield Failure(
                f"The policy relies on an effect of {test.column} that the logs leave open. They "
                f"vary it by ±{number(test.variation)} beyond what the other columns explain, and "
                f"put its effect at {span(test.gain)} times the source's{late}.",
                action=j,
            )


def wear(
    gains: Sequence[EstimatedTotal], apparent: Verdict, names: Sequence[str]
) -> Iterator[Failure]:
    """`gains` are the policy's once it pays, for each action, what the logs charge for moves."""
    for gain, name in zip(gains, names, strict=True):
        if apparent == "better" and gain.interval[0] <= 0:
            yield Failure(
                f"The logged reward falls when {name} moves, which the model cannot see. The "
                "policy moves it enough to lose its gain.",
                f"give the reward as a formula, with what a move from the previous {name} costs",
            )


def extrapolation(
    outside: float, uncovered: Sequence[Uncovered], apparent: Verdict
) -> Iterator[Failure]:
    """For a policy that goes where the logs cannot check the model.

    Args:
        outside: The share of its steps at which it leaves the range of both datasets.
        uncovered: Where it leaves that of the logs.
    """
    # A policy that is losing anyway is not excused by running off the edge of the data.
    if apparent == "worse":
        return
    beyond = [g for g in uncovered if g.kind == "observation" and g.share > MAX_UNCOVERED]
    if outside > MAX_OUTSIDE:
        yield Failure(
            f"On {outside:.0%} of its steps the policy leaves the range of both the logs and the "
            "source, where nothing is known."
        )
    elif beyond:
        yield Failure(
            f"On {beyond[0].share:.0%} of its steps the policy holds {gap_words(beyond[0])}, "
            f"and the logs cover only {span(beyond[0].logged)}. The plant may have a limit there."
        )
