"""The source, moved by the difference between the domains that the target's rows show."""

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import why_not_modelled
from adaptlam.methods.base import Method


class Corrected(Method):
    @classmethod
    def objection(cls, layout: Layout) -> str | None:
        return why_not_modelled(layout)

    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        return self.models.of_target(target, source).correct(source)
