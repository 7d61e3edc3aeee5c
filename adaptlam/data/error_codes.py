"""Finding values that are probably a sensor's error code, which would swamp the scaling."""

from collections.abc import Callable

import numpy as np

# What instruments and loggers write for "no reading", with either sign.
KNOWN_CODES = np.array([999, 999.25, 999.9, 9999, 9999.9, 99999, 999999, 32767, 32768, 65535], "f4")
# A task's own large values, such as a bonus at the goal, are taken to stay below this.
LARGEST_BONUS = 1e6
# How many times farther from the median than all other values a known code, or any value, lies.
KNOWN_CODE_FACTOR, OTHER_FACTOR = 5, 100
LARGEST_SHARE, MAX_WARNINGS = 0.2, 5


def warnings(
    values: np.ndarray, title: Callable[[int], str], where: Callable[[int], str], rewards: bool
) -> list[str]:
    """A warning for each column of `values` `[N, ...]` in which a few values lie far from the rest.

    `title` names a column and `where` a row. With `rewards`, a rare large value may be a bonus.
    """
    smallest = KNOWN_CODES.min()
    if values.ndim > 3 or values.dtype.itemsize == 1:
        return []
    table, found = values.reshape(len(values), -1), []
    if -smallest < table.min() and table.max() < smallest:
        return []
    for column in np.flatnonzero((np.abs(table) >= smallest).any(axis=0)):
        own = table[:, column].astype(np.float64)
        if not (odd := _far_from_the_rest(own, rewards)).any():
            continue
        row, rest = int(odd.argmax()), own[~odd]
        more = f" and in {odd.sum() - 1:,} more rows" if odd.sum() > 1 else ""
        found.append(
            f"'{title(int(column))}' has {own[row]:g} in {where(row)}{more}, while its other "
            f"values lie between {np.nanmin(rest):g} and {np.nanmax(rest):g}. If that is a "
            "sensor's error code, mend or remove those rows: it swamps the scaling of the column."
        )
        if len(found) == MAX_WARNINGS:
            break
    return found


def _far_from_the_rest(values: np.ndarray, rewards: bool) -> np.ndarray:
    distance = np.nan_to_num(np.abs(values - np.nanmedian(values)))
    count = max(int(LARGEST_SHARE * len(values)), len(values) > 4)
    rows = np.argsort(distance)[::-1][: count + 1]
    size, own, rest = np.abs(values[rows[:-1]]), distance[rows[:-1]], distance[rows[1:]]
    known = np.isin(size.astype(np.float32), KNOWN_CODES) & (own > KNOWN_CODE_FACTOR * rest)
    # Beside a constant, any other value is infinitely far.
    smallest = np.where((rest == 0) | rewards, LARGEST_BONUS, KNOWN_CODES.min())
    apart = np.flatnonzero(known | ((size >= smallest) & (own > OTHER_FACTOR * rest)))
    odd = np.zeros(len(values), bool)
    odd[rows[: apart[-1] + 1 if len(apart) else 0]] = True
    return odd
