"""A job's fitted models. Each is fitted once, and the slow ones are kept for a resumed job."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from adaptlam.data import splits
from adaptlam.data.pair import Layout
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.fitting import fit_model
from adaptlam.dynamics.model import PlantModel
from adaptlam.dynamics.perturbations import Perturbations
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.source import SourceModel
from adaptlam.dynamics.validation import Validation
from adaptlam.runs.arrays import Storable
from adaptlam.runs.storage.folder import Folder

# Near the logs any source can be made to fit. Further off, the less corrected one is safer.
PER_BIAS = 0.2
M = TypeVar("M", bound=Storable)


@dataclass(frozen=True)
class Models:
    plant: Plant
    seed: int = 0
    device: str = "cpu"
    folder: Folder | None = None
    """Where they are stored. None keeps them in memory only."""
    effort: float = 1.0
    """Scales the training steps of a source's model."""
    folds: int = 5
    half: int | None = None
    """0 or 1, to fit on that half of every dataset. One can then judge what the other taught."""
    _fitted: dict[tuple[str, tuple[Transitions, ...]], Any] = field(
        default_factory=dict, repr=False
    )

    @property
    def layout(self) -> Layout:
        return self.plant.layout

    def judges(self) -> "Models":
        """Those that may judge a policy which has learnt from these."""
        return self if self.half is None else replace(self, half=1)

    def of_source(self, source: Transitions) -> SourceModel:
        def fit() -> SourceModel:
            rows, seed = splits.half(source, self.half), self.seed + (self.half or 0)
            return SourceModel.fit(source, self.plant, seed, self.device, self.effort, rows)

        which = "" if self.half is None else f"-half-{self.half}"
        return self.once(f"source-{self.layout.memory}{which}", SourceModel, fit, source)

    def of_target(self, target: Transitions, source: Transitions) -> PlantModel:
        """The source's model, plus the difference that these rows of the target show."""
        return self.validated(target, source).model

    def validated(self, target: Transitions, source: Transitions) -> Validation:
        if (key := (f"target-{self.folds}-{self.half}", (target, source))) not in self._fitted:
            model = fit_model(self.plant, self.of_source(source), target, self.folds, self.half)
            self._fitted[key] = Validation(model)
        return self._fitted[key]

    def best(self, target: Transitions, sources: Sequence[Transitions]) -> int:
        """The place of the source that, once corrected, best predicts held-out logs."""
        if len(sources) == 1:
            return 0
        found = [self.validated(target, source) for source in sources]
        scores = [
            v.mean(v.corrected_errors) + PER_BIAS * Perturbations.of(v.model).bias for v in found
        ]
        return int(np.argmin(scores))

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
        if stored := kind.from_bytes(self.folder.read(name) or b""):
            return stored
        model = fit()
        self.folder.write(name, model.to_bytes())
        return model
