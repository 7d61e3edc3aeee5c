"""The paper's method: the source is mixed in as it is."""

from adaptlam.data.transitions import Transitions
from adaptlam.methods.base import Method


class Plain(Method):
    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        return source
