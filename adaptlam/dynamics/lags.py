"""What regressions on past steps show of a plant: its memory, its dead times and its disturbances.

They are ridge regressions of each column's change, which take a moment and need no network.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from adaptlam.data.names import listed
from adaptlam.data.pair import Layout, action_titles, observation_titles
from adaptlam.data.short_names import short_name
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.sizes import inverse, spread
from adaptlam.runs.results import DeadTime

MEMORIES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24)
MAX_ROWS, MIN_ROWS, MAX_INPUTS, FOLDS, BLOCKS = 6000, 100, 256, 4, 24
# In fewer rows, a weak effect often goes unseen.
MIN_TELLING_ROWS = 1200
MAX_UNITS, ROWS_PER_WEIGHT = 192, 6
# An error below this share of the variance of a column's change is not worth lowering.
NEGLIGIBLE = 0.01
# Shares of a held-out squared error that count as a gain: from the past actions alone, from the
# whole past, and from a column that acts on another. Fewer steps may leave this much over the best.
WITH_ACTIONS, WITH_PAST, WITH_CAUSE, NEAR_BEST = 0.85, 0.45, 0.95, 1.1
CAUSE_STEPS, HARMONICS, RARE = 5, 4, 0.05
# The share of an action's variance that a control law with memory may leave unexplained.
LAW_LEAVES = 0.1
# In standard errors.
CLEAR = 4.0


class Lags:
    """A sample of one dataset's steps, each with its past. Arrays are standardised."""

    def __init__(self, data: Transitions, layout: Layout) -> None:
        self.layout, self.name, size = layout, data.name, layout.observation_shape[0]
        rows, history = np.flatnonzero(data.next_known), data.history
        rows = rows[:: -(-len(rows) // MAX_ROWS) or 1]
        places = history.places[rows, None]
        elapsed, width = history.elapsed[places], size + layout.action_size
        most = min(elapsed.mean(), min(MAX_INPUTS, len(rows) / ROWS_PER_WEIGHT) / width - 1)
        self.memories = [m for m in MEMORIES if m <= max(most, 0)]
        back = np.arange(1 + self.memories[-1])
        earlier = places - np.minimum(back, elapsed)
        seen, done = history.observations[earlier].astype(np.float64), history.actions[earlier]
        if layout.discrete:
            done = done[..., None] == np.arange(layout.action_size)
        done = np.where((back <= elapsed)[..., None], done, done[:, 0].mean(axis=0))
        changes = layout.change(seen[:, 1:], seen[:, :-1])
        self.raw = np.concatenate([np.concatenate([seen[:, :1], changes], axis=1), done], axis=2)
        """`[N, 1 + memory, D + A]`: the step's own observation and action, then the past's."""
        self.raw_changes = layout.change(seen[:, 0], data.frames[data.next_frame_index[rows]])
        self.x, self.y = _standardised(self.raw), _standardised(self.raw_changes)
        self._spare = min(MAX_UNITS, len(rows) // (3 * ROWS_PER_WEIGHT))
        self._blocks = np.arange(len(rows)) * BLOCKS // len(rows)

    def errors(self, x: np.ndarray, subsets: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
        """`[subsets, BLOCKS, D]`: held-out mean squares of `y`, from those columns of `x`."""
        found, fold = np.empty((len(subsets), *y.shape)), self._blocks % FOLDS
        x = np.column_stack([x, np.ones(len(x))])
        gram, cross = x.T @ x + 1e-4 * len(x) * np.eye(x.shape[1]), x.T @ y
        for held in fold == np.arange(FOLDS)[:, None]:
            own, weights = x[held], np.zeros((len(subsets), *cross.shape))
            others, with_y = gram - own.T @ own, cross - own.T @ y[held]
            for k, used in enumerate(np.append(used, -1) for used in subsets):
                weights[k, used] = np.linalg.solve(others[np.ix_(used, used)], with_y[used])
            found[:, held] = np.square(y[held] - own @ weights)
        starts = np.searchsorted(self._blocks, np.arange(BLOCKS))
        return np.add.reduceat(found, starts, axis=1) / np.bincount(self._blocks)[:, None]

    def memory(self, columns: np.ndarray, sources: Sequence["Lags"] = ()) -> int:
        """The fewest steps that leave little to gain in any of the marked `columns` `[D]`.

        The last change also tells of a curve that a fit has missed. So the fit with no memory is a
        flexible one, which builds on the fits of any larger `sources`, and past changes must gain
        far more than past actions.
        """
        now, hints = self.raw[:, 0], [source.guess(self.raw[:, 0]) for source in sources]
        base = np.hstack([self._units(now), *map(_standardised, hints)])
        x, width = np.hstack([base, self.x.reshape(len(now), -1)]), now.shape[1]
        subsets = [np.arange(base.shape[1] + (1 + m) * width) for m in self.memories]
        is_change = np.arange(-base.shape[1], x.shape[1] - base.shape[1]) % width < len(columns)
        is_change[: base.shape[1] + width] = False
        subsets += [used[~is_change[used]] for used in subsets]
        errors, by_actions = np.split(self.errors(x, subsets, self.y[:, columns]) + NEGLIGIBLE, 2)
        needed = _lowers(errors[0], _best(errors), WITH_PAST)
        needed |= _lowers(errors[0], _best(by_actions), WITH_ACTIONS)
        means = errors.mean(axis=1)
        fewest = (means <= NEAR_BEST * means.min(axis=0)).argmax(axis=0)
        return self.memories[fewest[needed].max(initial=0)]

    def acts_on_past(self) -> bool:
        """Whether the past clearly helps to predict the controller's actions, and leaves little.

        The last action also tells of a curve that the fit has missed, as in a robot's gait. But
        then much stays unexplained, and a clone with memory would only repeat itself.
        """
        size, seen = self.y.shape[1], self.raw[:, 0].copy()
        seen[:, size:] = seen[:, size:].mean(axis=0)
        base = self._units(seen)
        x = np.hstack([base, self.x[:, 1:CAUSE_STEPS].reshape(len(base), -1)])
        subsets = [np.arange(part.shape[1]) for part in (base, x)]
        before, after = self.errors(x, subsets, self.x[:, 0, size:]) + NEGLIGIBLE
        return bool(_lowers(before, after, WITH_PAST).any() and after.mean(0).max() < LAW_LEAVES)

    def guess(self, now: np.ndarray) -> np.ndarray:
        """The changes `[N, D]` after these raw observations and actions, with no memory."""
        return self._units(now) @ self._memoryless

    @cached_property
    def _memoryless(self) -> np.ndarray:
        x = self._units(self.raw[:, 0])
        return np.linalg.solve(x.T @ x + 1e-4 * len(x) * np.eye(x.shape[1]), x.T @ self.y)

    def _units(self, now: np.ndarray) -> np.ndarray:
        """The inputs, their products, and smooth random units that each bend at a logged row."""
        own, rng = self.raw[:, 0], np.random.default_rng(0x1A6)
        count, x = self._spare, (now - own.mean(axis=0)) * inverse(spread(own))
        weights = rng.normal(0, own.shape[1] ** -0.5, (own.shape[1], count))
        bends = np.sum(self.x[rng.integers(len(own), size=count), 0] * weights.T, axis=1)
        first, second = (places[:count] for places in np.triu_indices(x.shape[1], 1))
        products = (x[:, first] * x[:, second]).clip(-9, 9)
        return np.hstack([x, products, np.tanh(x @ weights - bends)])

    def driven(self, outside: np.ndarray) -> np.ndarray:
        """`[D]`: the columns that the actions and all the columns clearly help to predict.

        That is beyond a column's own past, and that of the columns marked `outside` `[D]`.
        """
        (x, owners, curves), subsets = self._causes, []
        for j in np.flatnonzero(~outside):
            alone = np.isin(owners, [j, *np.flatnonzero(outside)]).all(axis=0)
            subsets += [np.flatnonzero(alone), np.flatnonzero(alone | ~curves)]
        # The rare jumps of a set-point or a clock would outweigh all its other steps.
        changes = self.raw_changes[:, ~outside]
        y = _standardised(changes.clip(*np.quantile(changes, [RARE, 1 - RARE], axis=0)))
        errors, own = self.errors(x, subsets, y) + NEGLIGIBLE**2, np.arange(y.shape[1])
        found = np.zeros(len(outside), bool)
        found[~outside] = _lowers(
            errors[2 * own, :, own].T, errors[2 * own + 1, :, own].T, WITH_CAUSE
        )
        return found

    @cached_property
    def _causes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features `[N, F]`, the one or two inputs `[2, F]` behind each, and which are curves."""
        x, size = self.x[:, :CAUSE_STEPS], self.y.shape[1]
        count, steps, width = x.shape
        # A schedule is a curve of the clock, which another column must not stand in for.
        angles = x[:, :1, :size] * np.arange(1, HARMONICS + 1)[:, None]
        # A speed moves the cosine of an angle only by way of the sine.
        pairs = np.stack(np.triu_indices(width, 1))[:, : self._spare]
        parts = x, np.cos(angles), np.sin(angles), x[:, 0, pairs].prod(axis=1)
        single = np.append(
            np.tile(np.arange(width), steps), np.tile(np.arange(size), 2 * HARMONICS)
        )
        owners = np.hstack([[single, single], pairs])
        curves = np.isin(np.arange(owners.shape[1]), range(steps * width, len(single)))
        return np.hstack([part.reshape(count, -1) for part in parts]), owners, curves

    def delays(self, memory: int) -> np.ndarray:
        """`[A, D]`: the steps before an action first shows in a column, or -1 if it never does."""
        x = self.x[:, : 1 + memory]
        flat = x.reshape(len(x), -1)
        covariance = np.linalg.inv(flat.T @ flat + 1e-6 * len(x) * np.eye(flat.shape[1]))
        weights = covariance @ flat.T @ self.y
        noise = np.square(self.y - flat @ weights).mean(axis=0) + NEGLIGIBLE**2
        scores = np.abs(weights) / np.sqrt(covariance.diagonal()[:, None] * noise)
        scores = scores.reshape(*x.shape[1:], -1)[:, self.y.shape[1] :]
        shown = scores > np.maximum(CLEAR, scores.max(axis=0) / 3)
        return np.where(shown.any(axis=0), shown.argmax(axis=0), -1)


def lags_of(datasets: Sequence[Transitions], layout: Layout) -> list[Lags]:
    """Of those that have enough rows, if the observations are vectors of a size to regress on."""
    wide = layout.observation_kind != "vector" or layout.observation_shape[0] > MAX_INPUTS / 4
    usable = [] if wide or layout.action_size > MAX_INPUTS / 4 else datasets
    return [Lags(data, layout) for data in usable if data.next_known.sum() >= MIN_ROWS]


def unaffected(lags: Sequence[Lags]) -> list[int]:
    """The columns that move, and that neither an action nor what it drives affects in any dataset.

    Empty if that holds for every column, since the data then shows nothing of this.
    """
    if not lags:
        return []
    outside = np.zeros(lags[0].y.shape[1], bool)
    while (new := ~outside & ~np.any([own.driven(outside) for own in lags], axis=0)).any():
        if (outside := outside | new).all():
            return []
    moving = np.any([own.x[:, 0, : len(outside)].any(axis=0) for own in lags], axis=0)
    return np.flatnonzero(moving & outside).tolist()


def suggestions(lags: Sequence[Lags], layout: Layout, suspects: Sequence[int]) -> list[str]:
    """For the `unaffected` columns, unless the user has said what they are."""
    known = {
        *layout.disturbances,
        *(c for c, _ in layout.setpoints),
        *(c.column for c in layout.cyclic),
    }
    titles = [observation_titles(layout)[j] for j in suspects if j not in known]
    if not titles or max(len(own.y) for own in lags) < MIN_TELLING_ROWS:
        return []
    return [
        f"No action seems to affect {listed(titles)}. If so, say it in --columns with "
        "disturbances=NAME, setpoints=MEASURED:SETPOINT or, for a clock, cyclic=NAME:PERIOD. Such "
        "columns are then replayed from the logs, and not made up by the model."
    ]


def memory_needed(lags: Sequence[Lags], ignored: Sequence[int]) -> int:
    """The most that any dataset calls for, in the columns that are not `ignored`."""
    if not lags:
        return 0
    columns = ~np.isin(np.arange(lags[0].y.shape[1]), ignored)
    return max(own.memory(columns, [x for x in lags if len(x.y) > len(own.y)]) for own in lags)


def dead_times(lags: Sequence[Lags], layout: Layout, ignored: Sequence[int]) -> list[DeadTime]:
    """For each dataset and action, the shortest to a column with a set-point, or else to any."""
    if not layout.memory:
        return []
    columns = [measured for measured, _ in layout.setpoints]
    columns = columns or [j for j in range(layout.observation_shape[0]) if j not in ignored]
    found = []
    for own in lags:
        delays = own.delays(layout.memory)[:, columns]
        rows = [delays.ravel()] if layout.discrete else delays
        for action, row in zip(action_titles(layout), rows, strict=True):
            if (row >= 0).any() and (steps := int(row[row >= 0].min())):
                place = columns[row.tolist().index(steps) % len(columns)]
                names = {"data": short_name(own.name), "column": observation_titles(layout)[place]}
                seconds = layout.period and steps * layout.period
                found.append(DeadTime(**names, action=action, steps=steps, seconds=seconds))
    return found


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) * inverse(spread(values))


def _best(errors: np.ndarray) -> np.ndarray:
    """`[BLOCKS, D]`: for each column, the errors of its best fit among `[fits, BLOCKS, D]`."""
    return np.take_along_axis(errors, errors.mean(axis=1).argmin(axis=0)[None, None], axis=0)[0]


def _lowers(before: np.ndarray, after: np.ndarray, share: float) -> np.ndarray:
    """`[D]`: whether errors `[BLOCKS, D]` fall to this `share`, and in most blocks alike."""
    falls = np.log(before / after)
    clear = falls.mean(axis=0) * np.sqrt(BLOCKS) > CLEAR * falls.std(axis=0, ddof=1)
    return clear & (after.mean(axis=0) < share * before.mean(axis=0))
