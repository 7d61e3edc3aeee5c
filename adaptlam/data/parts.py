"""A folder, a glob or a list of files as one dataset."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from adaptlam.data import checks, matching, mixing, names
from adaptlam.data.transitions import Transitions
from adaptlam.errors import InputError

MAX_FILES = 10_000
_DATA = (".csv", ".tsv", ".gz", ".jsonl", ".parquet", ".npz", ".h5", ".hdf5", ".mat")
# Beside those, files of these kinds are usually notes and settings.
_OR_ELSE = (".txt", ".dat", ".log", ".json")


def in_number_order(files: Iterable[Path]) -> list[Path]:
    """With part-10 after part-9."""
    return sorted(files, key=lambda file: re.sub("[0-9]+", lambda n: n[0].zfill(20), str(file)))


def matching_glob(pattern: str) -> list[Path]:
    found = list(islice(glob.iglob(pattern, recursive=True), MAX_FILES + 1))  # noqa: PTH207
    if not found:
        raise InputError("No file matches that pattern. Check the path.")
    return in_number_order(map(Path, found))


def in_folder(folder: Path) -> list[Path]:
    """Its files at any depth, but for hidden ones."""
    return in_number_order(
        file
        for file in folder.rglob("*")
        if file.is_file() and not re.search(r"(^|/)[.~]", file.relative_to(folder).as_posix())
    )


def of_data(files: Sequence[Path]) -> list[Path]:
    kinds = _DATA if any(file.suffix.lower() in _DATA for file in files) else _OR_ELSE
    return [file for file in files if file.suffix.lower() in kinds]


def joined(parts: Sequence[Transitions]) -> Transitions:
    """One after another, with the columns, units and period of the first."""
    first, fitted, earlier = parts[0], [], dict[str, str]()
    timed = next((part for part in parts if part.period), first)
    for part in parts:
        with checks.within(part.name):
            if earlier.setdefault(part.fingerprint(), part.name) != part.name:
                twin = earlier[part.fingerprint()]
                part = replace(part, warnings=(*part.warnings, f"It is a copy of {twin}."))
            if (part.has_rewards, part.costs is None) != (first.has_rewards, first.costs is None):
                raise InputError(f"Only one of it and {first.name} has rewards or costs. Add them.")
            like = replace(first, period=timed.period)
            fitted.append(matching.conformed(like, part, ("the first file", "this one")))
    # Files from one logger give the same warnings, which differ in their numbers.
    notes: dict[str, list[str]] = {}
    for part in fitted:
        for note in part.warnings:
            notes.setdefault(re.sub(r"[-\d,.]+", "", note), []).append(f"{part.name}: {note}")
    said = [
        f"{own[0]} ({len(own)} files have the like.)" if own[1:] else own[0]
        for own in notes.values()
    ]
    data = replace(mixing.concatenate(fitted), warnings=tuple(said))
    if not (readings := [part.interpretation for part in parts if part.interpretation]):
        return data
    listing = names.listed([part.name for part in parts])
    reading = replace(
        readings[0],
        layout=f"{len(parts):,} parts; the first is {readings[0].layout}",
        episodes=(f"Each part starts an episode: {listing}.", *readings[0].episodes),
        dropped=dict(sum((Counter(own.dropped) for own in readings), Counter())),
        stated=tuple({role: None for own in readings for role in own.stated}),
    )
    return replace(data, interpretation=reading)
