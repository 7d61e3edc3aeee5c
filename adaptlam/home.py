"""Where adaptlam keeps what outlives a run."""

import os
from pathlib import Path


def home() -> Path:
    """`$ADAPTLAM_HOME`, else `~/.adaptlam`. It may not exist yet."""
    # Absolute, because workers start in other directories.
    return Path(os.environ.get("ADAPTLAM_HOME") or "~/.adaptlam").expanduser().absolute()
