"""The in-memory form of a dataset."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from adaptlam.settings.fields import ActionKind

ObservationKind = Literal["vector", "image", "state"]


@dataclass(frozen=True)
class Interpretation:
    layout: str
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns or arrays of each role, as the file names them."""
    left_out: tuple[str, ...] = ()
    """The columns or arrays that have no role."""
    episodes: tuple[str, ...] = ()
    """How the rows were ordered and divided into episodes, a sentence for each rule."""
    terminals: str = ""
    """How terminal steps were told from time-outs."""
    dropped: dict[str, int] = field(default_factory=dict)
    """For each reason, the number of rows that gave no transition."""
    stated: tuple[str, ...] = ()
    """The roles of --columns that it has."""
    absent: dict[str, str] = field(default_factory=dict)
    """Those that it lacks. A table has a message for each."""
    interval: float | None = None
    """Between its times, where they have no unit."""


Array = TypeVar("Array")


class History(NamedTuple, Generic[Array]):
    """T steps in order, in which each row of a dataset has a place, and so a past."""

    observations: Array
    actions: Array
    elapsed: Array
    """`[T]`: how many steps of its episode came before each."""
    places: Array
    """`[N]`"""


def kind_of(shape: tuple[int, ...]) -> ObservationKind:
    if not shape:
        return "state"
    return "vector" if len(shape) == 1 else "image"


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """N checked transitions in episode order. Make one with `adaptlam.load`.

    Observations live once in `frames`, and rows point into it. Frames are float32 vectors
    `[M, D]`, uint8 images `[M, H, W, C]` or int64 state ids `[M]`.
    """

    frames: np.ndarray
    frame_index: np.ndarray
    next_frame_index: np.ndarray
    actions: np.ndarray
    """int64 `[N]` when discrete, float32 `[N, A]` when continuous."""
    rewards: np.ndarray
    terminated: np.ndarray
    """The task ended here, so nothing is bootstrapped from the next observation."""
    truncated: np.ndarray
    """The recording ended here, though the task would have gone on."""
    action_size: int
    """The number of discrete actions, or of continuous dimensions."""
    action_bounds: np.ndarray | None = None
    """Lowest and highest action `[2, A]`, where the dataset declares them."""
    observation_names: tuple[str, ...] = ()
    """Of a vector's columns in order, where the dataset names them."""
    action_names: tuple[str, ...] = ()
    lossy: bool = False
    """Its images were stored as JPEG."""
    name: str = "data"
    warnings: tuple[str, ...] = field(default=())
    costs: np.ndarray | None = None
    """float32 `[N]`: something to keep low, such as alarms, where the dataset has it."""
    interpretation: Interpretation | None = None
    """How the reader understood the file that these came from."""
    weights: np.ndarray | None = None
    """float32 `[N]`: what a method has multiplied each row's TD loss by. None is 1 for all."""
    features: np.ndarray | None = None
    """float32 `[M, E, F]`: each frame, as each learned encoder of the job's `Pair` sees it."""
    placeholders: np.ndarray | None = None
    """`[N]`: the terminal rows whose next observation was not logged. None if there are none."""
    observation_titles: tuple[str, ...] = ()
    """The columns of `observation_names` as the file spells them, with any unit: `Temp (°C)`."""
    action_titles: tuple[str, ...] = ()
    period: float | None = None
    """Seconds from one step to the next, where the file or the user says."""
    has_rewards: bool = True
    """If not, `rewards` are zeros that mean nothing, until a formula gives them."""
    kept_history: "History[np.ndarray] | None" = None
    """Where it is set, rows keep their past when they are sampled, mixed or corrected."""
    controllers: np.ndarray | None = None
    """Text `[N]`: which controller made each row, where the dataset says. It may be blank."""

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        return (
            f"<Transitions {self.name}: {len(self):,} in {self.episodes:,} episodes, "
            f"observations {self.observation_shape}, {self.action_kind} actions>"
        )

    @property
    def observations(self) -> np.ndarray:
        return self.frames[self.frame_index]

    @property
    def next_observations(self) -> np.ndarray:
        return self.frames[self.next_frame_index]

    @property
    def next_known(self) -> np.ndarray:
        """`[N]`: whether a row's next observation is where its step really led."""
        return np.ones(len(self), bool) if self.placeholders is None else ~self.placeholders

    @property
    def visited(self) -> np.ndarray:
        """The frames that were really observed."""
        seen = np.zeros(len(self.frames), bool)
        seen[self.frame_index] = seen[self.next_frame_index[self.next_known]] = True
        return self.frames if seen.all() else self.frames[seen]

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.frames.shape[1:]

    @property
    def observation_kind(self) -> ObservationKind:
        return kind_of(self.observation_shape)

    @property
    def action_kind(self) -> ActionKind:
        return "discrete" if self.actions.ndim == 1 else "continuous"

    @property
    def episode_ids(self) -> np.ndarray:
        """The episode of each row, counted from 0."""
        ends = self.terminated | self.truncated
        return np.cumsum(ends) - ends

    @property
    def episodes(self) -> int:
        return int(np.count_nonzero(self.terminated | self.truncated))

    @property
    def time_limit(self) -> int | None:
        """The longest episodes' length, if so many are terminal there that the clock ended them."""
        lengths = np.bincount(self.episode_ids)
        at_limit = self.terminated[np.cumsum(lengths) - 1] & (lengths == lengths.max())
        return int(lengths.max()) if at_limit.sum() > 1 + len(lengths) / 4 else None

    @property
    def tripped(self) -> np.ndarray:
        """`[N]`: the terminal rows, but for those at `time_limit`."""
        lengths = np.bincount(self.episode_ids)
        return self.terminated & (lengths[self.episode_ids] != self.time_limit)

    def returns(self) -> np.ndarray:
        """The undiscounted return of each episode."""
        return np.bincount(self.episode_ids, weights=self.rewards)

    @property
    def starts_episode(self) -> np.ndarray:
        """`[N]`: whether a row is the first of its episode."""
        return np.diff(self.episode_ids, prepend=-1) != 0

    @property
    def history(self) -> "History[np.ndarray]":
        if self.kept_history:
            return self.kept_history
        rows = np.arange(len(self))
        elapsed = rows - np.maximum.accumulate(rows * self.starts_episode)
        return History(self.observations, self.actions, elapsed, rows)

    def first_observations(self) -> np.ndarray:
        return self.frames[self.frame_index[self.starts_episode]]

    def within(self, bounds: np.ndarray) -> "Transitions":
        """With these bounds `[2, A]` on its actions, widened where it has acted beyond them."""
        low, high = self.actions.min(axis=0), self.actions.max(axis=0)
        bounds = np.stack([np.minimum(bounds[0], low), np.maximum(bounds[1], high)])
        return replace(self, action_bounds=bounds.astype(np.float32))

    def take(self, rows: np.ndarray) -> "Transitions":
        """The given rows. An episode that is left part-way counts as truncated there."""
        both = np.concatenate([self.frame_index[rows], self.next_frame_index[rows]])
        used, renumbered = np.unique(both, return_inverse=True)
        leaves, history = np.append(np.diff(rows) != 1, True), self.kept_history
        return replace(
            self,
            kept_history=history and history._replace(places=history.places[rows]),
            frames=self.frames[used],
            features=None if self.features is None else self.features[used],
            frame_index=renumbered[: len(rows)],
            next_frame_index=renumbered[len(rows) :],
            actions=self.actions[rows],
            rewards=self.rewards[rows],
            costs=None if self.costs is None else self.costs[rows],
            weights=None if self.weights is None else self.weights[rows],
            placeholders=None if self.placeholders is None else self.placeholders[rows],
            controllers=None if self.controllers is None else self.controllers[rows],
            terminated=self.terminated[rows],
            truncated=(self.truncated[rows] | leaves) & ~self.terminated[rows],
        )

    def between(self, before: np.ndarray, after: np.ndarray) -> "Transitions":
        """With these observations and next observations in place of its own."""
        rows, frames = np.arange(len(self)), np.vstack([before, after], dtype=self.frames.dtype)
        following = rows + len(rows)
        return replace(
            self, frames=frames, frame_index=rows, next_frame_index=following, placeholders=None
        )

    def with_placeholders_marked(self) -> "Transitions":
        """Nothing is bootstrapped from a terminal step, so loggers write anything after it.

        They repeat its observation, write zeros, or give the next episode's first. Marking a real
        step that looks so costs only that one row.
        """
        rows = np.flatnonzero(self.terminated)
        own, after, following = (
            self.frames[index].reshape(len(rows), np.prod(self.observation_shape, dtype=int))
            for index in (
                self.frame_index[rows],
                self.next_frame_index[rows],
                self.frame_index[(rows + 1).clip(max=len(self) - 1)],
            )
        )
        marked = ~self.next_known
        for filler in (own, 0, following):
            marked[rows] |= (after == filler).all(axis=1)
        return replace(self, placeholders=marked) if marked.any() else self

    def fingerprint(self) -> str:
        """A hash of the transitions, whatever file they came from and however frames are shared.

        Costs are left out, since training does not use them.
        """
        digest = hashlib.sha256(repr((self.observation_shape, self.action_size)).encode())
        for index in (self.frame_index, self.next_frame_index):
            for start in range(0, len(index), 4096):
                digest.update(self.frames[index[start : start + 4096]].tobytes())
        for array in (self.actions, self.rewards, self.terminated, self.truncated):
            digest.update(array.tobytes())
        if self.action_bounds is not None:
            digest.update(self.action_bounds.tobytes())
        if self.weights is not None:
            digest.update(self.weights.tobytes())
        return digest.hexdigest()
