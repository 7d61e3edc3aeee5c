"""The interface of a method."""

from abc import ABC, abstractmethod

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions


class Method(ABC):
    @classmethod
    def objection(cls, layout: Layout) -> str | None:
        """Why it cannot take data of this layout, or None if it can."""
        return None

    @abstractmethod
    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        """The source as training should see it.

        Args:
            target: The target's training rows. Rows that will judge the outcome are not among them.
            source: One source, as given. It must not be changed in place.

        Returns:
            Transitions of the same layout, and the same ones for the same arguments.
        """
