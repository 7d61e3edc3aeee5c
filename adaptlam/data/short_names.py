"""The sources that a user gives, and what datasets are called in results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from adaptlam.errors import printable

LONGEST = 190


def as_list(source: Any) -> list[Any]:
    """One dataset or several. An empty list stands for a missing one."""
    return list(source or [None]) if isinstance(source, list | tuple) else [source]


def short_name(name: str) -> str:
    """A dataset's name without its folders."""
    return (Path(name).name or name)[-LONGEST:]


def source_names(sources: Sequence[object]) -> list[str]:
    """A distinct name for each: its file's, or its path where two files have one name."""
    full = [_full_name(source) or f"source {k + 1}" for k, source in enumerate(sources)]
    numbered = [f"{short_name(name)} ({k + 1})" for k, name in enumerate(full)]
    forms = [short_name(name) for name in full], [name[-LONGEST:] for name in full], numbered
    return next(form for form in forms if len(set(form)) == len(form))


def _full_name(source: object) -> str | None:
    if isinstance(source, str | os.PathLike):
        return printable(os.fspath(source))
    # `load` calls a dataset "data" when it has no name.
    name = getattr(source, "name", None)
    return name if isinstance(name, str) and name != "data" else None
