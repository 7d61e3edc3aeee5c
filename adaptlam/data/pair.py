"""A target and a source that fit together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adaptlam.data.transitions import ObservationKind, Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind


@dataclass(frozen=True)
class Cycle:
    """A clock or an angle, whose values lie from `low` to `low + period`."""

    column: int
    period: float
    low: float


@dataclass(frozen=True)
class Layout:
    """A plant's columns, and what the user says of them. A policy's file holds it."""

    observation_kind: ObservationKind
    observation_shape: tuple[int, ...]
    action_kind: ActionKind
    action_size: int
    states: int = 0
    """How many state ids there are, when observations are ids."""
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    observation_titles: tuple[str, ...] = ()
    """As the file spells them, with any unit."""
    action_titles: tuple[str, ...] = ()
    period: float | None = None
    """Of a step, in seconds."""
    disturbances: tuple[int, ...] = ()
    """The observations that no action affects, set-points and clocks among them."""
    setpoints: tuple[tuple[int, int], ...] = ()
    """Each is a measured observation, and the one that it should follow."""
    cyclic: tuple[Cycle, ...] = ()
    reward: str | None = None
    """A formula, as `cost` is."""
    cost: str | None = None
    memory: int = 0
    """How many past steps a model or a policy sees."""
    usual_action: tuple[float, ...] = ()
    """With memory, what stands for the actions before an episode."""

    @property
    def discrete(self) -> bool:
        return self.action_kind == "discrete"

    @property
    def action_columns(self) -> int:
        return 1 if self.discrete else self.action_size

    @property
    def past_size(self) -> int:
        """The numbers in a step's past, as `networks.past` lays it out."""
        return self.memory and 1 + self.memory * (self.observation_shape[0] + self.action_size)

    def change(self, before: Any, after: Any) -> Any:
        """`after - before` `[..., D]`, of arrays or tensors, by the short way round a cycle."""
        return self._turned(after - before, [-cycle.period / 2 for cycle in self.cyclic])

    def wrapped(self, observations: Any) -> Any:
        """With each cyclic column brought back within its turn."""
        return self._turned(observations, [cycle.low for cycle in self.cyclic])

    def _turned(self, values: Any, lows: list[float]) -> Any:
        turned = values + 0 if lows else values
        for cycle, low in zip(self.cyclic, lows, strict=True):
            turned[..., cycle.column] = (values[..., cycle.column] - low) % cycle.period + low
        return turned


@dataclass(frozen=True)
class Pair:
    target: Transitions
    source: Transitions
    inherited: Layout | None = None
    """The job's layout, which has the user's description and may have more states or actions."""
    encoders: np.ndarray | None = field(default=None, compare=False)
    """The weights `[E, W]` of the learned encoders, which made both datasets' `features`."""

    def __post_init__(self) -> None:
        target, source = self.target, self.source
        if target.observation_shape != source.observation_shape:
            raise InputError(
                self._contrast(
                    f"observations of shape {target.observation_shape}", source.observation_shape
                )
                + " Record the same observations in both."
            )
        if target.action_kind != source.action_kind:
            raise InputError(
                self._contrast(f"{target.action_kind} actions", f"{source.action_kind} ones")
                + " If one was misread, pass --action-kind."
            )
        if target.action_kind == "continuous" and target.action_size != source.action_size:
            raise InputError(
                self._contrast(f"{target.action_size} action dimensions", source.action_size)
                + " Record the same actions in both."
            )

    def _contrast(self, in_target: object, in_source: object) -> str:
        return (
            f"The target ({self.target.name}) has {in_target} but the source "
            f"({self.source.name}) has {in_source}."
        )

    @property
    def layout(self) -> Layout:
        if self.inherited:
            return self.inherited
        target, source = self.target, self.source
        ids = target.observation_kind == "state"
        return Layout(
            observation_kind=target.observation_kind,
            observation_shape=target.observation_shape,
            action_kind=target.action_kind,
            action_size=max(target.action_size, source.action_size),
            states=int(max(target.frames.max(), source.frames.max())) + 1 if ids else 0,
            observation_names=target.observation_names or source.observation_names,
            action_names=target.action_names or source.action_names,
            observation_titles=(target if target.observation_names else source).observation_titles,
            action_titles=(target if target.action_names else source).action_titles,
            period=target.period or source.period,
        )

    def replacing(
        self, target: Transitions | None = None, source: Transitions | None = None
    ) -> "Pair":
        """With other data of the same layout."""
        return Pair(target or self.target, source or self.source, self.layout, self.encoders)

    @property
    def concatenation_lambda(self) -> float:
        """The λ that weights every transition alike."""
        return len(self.source) / (len(self.source) + len(self.target))

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.target, [self.source])

    @property
    def mismatches(self) -> list[str]:
        both, notes = (self.target, self.source), []
        if 2 * len(self.source) <= len(self.target):
            notes.append(
                self._contrast(f"{len(self.target):,} transitions", f"only {len(self.source):,}")
                + " They may be swapped: the target is the small dataset from the real system."
            )
        if self.target.lossy != self.source.lossy:
            notes.append(
                self._contrast(*(f"{'JPEG' if d.lossy else 'raw'} images" for d in both))
                + " The artefacts count as a gap between the domains, which lowers the predicted "
                "λ. Store both alike."
            )
        return notes


def warnings_of(target: Transitions, sources: Sequence[Transitions]) -> list[str]:
    """Each once, after the names of all the datasets that it concerns."""
    about: dict[str, dict[str, None]] = {}
    for data in (target, *sources):
        for note in data.warnings:
            about.setdefault(note, {})[data.name] = None
    notes = [f"{' and '.join(named)}: {note}" for note, named in about.items()]
    return notes + [note for source in sources for note in Pair(target, source).mismatches]


def observation_names(layout: Layout) -> list[str]:
    return _named(layout.observation_names, "observation", layout.observation_shape[0])


def observation_titles(layout: Layout) -> list[str]:
    """For people to read."""
    return list(layout.observation_titles) or observation_names(layout)


def action_titles(layout: Layout) -> list[str]:
    names = layout.action_titles or layout.action_names
    return _named(names, "action", layout.action_columns)


def _named(names: tuple[str, ...], kind: str, count: int) -> list[str]:
    if len(names) == count:
        return [f"{kind} {name}" if name.isdigit() else name for name in names]
    return [f"{kind} {place}" for place in range(count)] if count > 1 else [kind]
