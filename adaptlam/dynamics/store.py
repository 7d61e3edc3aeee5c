"""A job's fitted models. Each is fitted once, and kept in the run directory for a resumed job."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.source import SourceModel
from adaptlam.dynamics.storing import Storable
from adaptlam.dynamics.target import TargetModel
from adaptlam.errors import InputError
from adaptlam.runs.storage.folder import Folder

M = TypeVar("M", bound=Storable)


@dataclass(frozen=True)
class Models:
    layout: Layout
    seed: int = 0
    device: str = "cpu"
    folder: Folder | None = None
    """Where they are stored. None keeps them in memory only."""
    effort: float = 1.0
    """Scales the training steps of a source's model."""
    _fitted: dict[tuple[str, tuple[Transitions, ...]], Any] = field(
        default_factory=dict, repr=False
    )

    def of_source(self, source: Transitions) -> SourceModel:
        def fit() -> SourceModel:
            return SourceModel.fit(source, self.layout, self.seed, self.device, self.effort)

        return self.once("source", SourceModel, fit, source)

    def of_target(self, target: Transitions, source: Transitions) -> TargetModel:
        """The source's model, plus the difference that these rows of the target show."""

        def fit() -> TargetModel:
            return TargetModel.fit(self.of_source(source), target)

        return self.once("target", TargetModel, fit, target, source)

    def once(self, role: str, kind: type[M], fit: Callable[[], M], *data: Transitions) -> M:
        """What `fit` makes of `data`. `role` tells it from other things made of the same data."""
        if (role, data) not in self._fitted:
            self._fitted[role, data] = self._read_or_fit(role, kind, fit, data)
        return self._fitted[role, data]

    def _read_or_fit(
        self, role: str, kind: type[M], fit: Callable[[], M], data: tuple[Transitions, ...]
    ) -> M:
        if self.folder is None:
            return fit()
        # Named by its rows, so that a fit is never taken for one that held other rows out.
        mark = hashlib.sha256("".join(part.fingerprint() for part in data).encode()).hexdigest()
        name = f"{role}-{mark[:12]}.safetensors"
        if stored := self.folder.read(name):
            # A damaged file is fitted again.
            with suppress(InputError):
                return kind.from_bytes(stored)
        model = fit()
        self.folder.write(name, model.to_bytes())
        return model
