"""The source, moved by the difference between the domains that the target's rows show."""

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import MOST_INPUTS, can_model
from adaptlam.methods.base import Method


class Corrected(Method):
    @classmethod
    def objection(cls, layout: Layout) -> str | None:
        kinds = {"image": "images", "state": "state ids"}
        if kind := kinds.get(layout.observation_kind):
            return f"it moves observations that are vectors, and these are {kind}"
        if not can_model(layout):
            return f"it takes at most {MOST_INPUTS} observation columns and actions together"
        return None

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        return self.models.of_target(target, source).correct(source)
