"""Finding values that would be spoilt in training: sensors' error codes, and large offsets."""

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
            f"sensor's error code, pass --bad-values={own[row]:g} and --bad-readings drop or hold."
        )
        if len(found) == MAX_WARNINGS:
            break
    return found


def lost_digits(title: str, values: np.ndarray) -> list[str]:
    """A warning if the 32 bits that training has are too few to show a column's steps."""
    if values.ndim > 2 or values.dtype.itemsize < 8 or len(values) < 3:
        return []
    table = np.nan_to_num(values[:4096].reshape(min(len(values), 4096), -1), posinf=0, neginf=0)
    table = table.clip(-1e12, 1e12)
    error = np.abs(table - table.astype(np.float32)).mean(axis=0)
    moves = np.abs(np.diff(table, axis=0)).mean(axis=0)
    # A constant with noise in its last digits loses nothing that matters.
    spoilt = np.flatnonzero(
        (error > 0.05 * moves) & (moves > 1e-10 * np.abs(table[0])) & (error > 1e-5)
    )
    return [
        f"'{title}' is near {table[0, column]:.3g} and moves by {moves[column]:.2g} a step, which "
        "32-bit precision cannot hold. Subtract a fixed offset from it in every dataset."
        for column in spoilt[:1]
    ]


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
