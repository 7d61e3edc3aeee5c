"""The user's own modules, which may lie in the current folder."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from adaptlam.errors import InputError


def users_module(name: str) -> ModuleType:
    """An installed command does not look in the current folder by itself, as `python` does."""
    if (here := str(Path.cwd())) not in sys.path:
        # Last, so that a stray file cannot take the place of a library.
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name.removesuffix(".py"))
    except ModuleNotFoundError as error:
        raise InputError(f"{error}. Put its file in the current folder, or install it.") from None
