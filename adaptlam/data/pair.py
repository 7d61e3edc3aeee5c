"""A target and a source that fit together."""

from dataclasses import dataclass, field

import numpy as np

from adaptlam.data.transitions import ObservationKind, Transitions
from adaptlam.errors import InputError
from adaptlam.settings.fields import ActionKind


@dataclass(frozen=True)
class Layout:
    """The shapes of observations and actions, which fix the shapes of the networks."""

    observation_kind: ObservationKind
    observation_shape: tuple[int, ...]
    action_kind: ActionKind
    action_size: int
    states: int = 0
    """How many state ids there are, when observations are ids."""
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()

    @property
    def discrete(self) -> bool:
        return self.action_kind == "discrete"


@dataclass(frozen=True)
class Pair:
    target: Transitions
    source: Transitions
    inherited: Layout | None = None
    """The layout of the pair that this one was cut from, which may have more states or actions."""
    encoder: np.ndarray | None = field(default=None, compare=False)
    """The weights of the learned encoder, which made both datasets' `features`."""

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
        )

    def replacing(
        self, target: Transitions | None = None, source: Transitions | None = None
    ) -> "Pair":
        """With other data of the same layout."""
        return Pair(target or self.target, source or self.source, self.layout, self.encoder)

    @property
    def concatenation_lambda(self) -> float:
        """The λ that weights every transition alike."""
        return len(self.source) / (len(self.source) + len(self.target))

    @property
    def warnings(self) -> list[str]:
        both = self.target, self.source
        notes = [f"{d.name}: {note}" for d in both for note in d.warnings]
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
        return list(dict.fromkeys(notes))


def observation_names(layout: Layout) -> list[str]:
    return _named(layout.observation_names, "observation", layout.observation_shape[0])


def action_names(layout: Layout) -> list[str]:
    return _named(layout.action_names, "action", 1 if layout.discrete else layout.action_size)


def _named(names: tuple[str, ...], kind: str, count: int) -> list[str]:
    if len(names) == count:
        return [f"{kind} {name}" if name.isdigit() else name for name in names]
    return [f"{kind} {place}" for place in range(count)] if count > 1 else [kind]
