"""The interface of a method, and the paper's: the source as it is."""

from abc import ABC, abstractmethod

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.store import Models


class Method(ABC):
    def __init__(self, models: Models) -> None:
        """`models` fits and keeps the job's models of its datasets, for a method that needs any."""
        self.models = models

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
            Transitions of the same layout, and the same ones for the same arguments. It may
            leave rows out, and give the others `weights`.
        """


class Plain(Method):
    def prepare(self, target: Transitions, source: Transitions) -> Transitions:
        return source
