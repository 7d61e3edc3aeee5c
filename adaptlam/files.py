"""Local files: where adaptlam keeps its own, and writing one whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from adaptlam.errors import StorageError

UNFINISHED = f".*.{'[0-9a-f]' * 8}.tmp"


def home() -> Path:
    """`$ADAPTLAM_HOME`, else `~/.adaptlam`. It may not exist yet."""
    # Absolute, because workers start in other directories.
    return Path(os.environ.get("ADAPTLAM_HOME") or "~/.adaptlam").expanduser().absolute()


def unfinished_name(name: str) -> str:
    """For a file while it is written. It matches `UNFINISHED`."""
    return f".{name}.{secrets.token_hex(4)}.tmp"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` once it is safely on disk."""
    temporary = path.with_name(unfinished_name(path.name))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise StorageError(
            f"{path} cannot be written: {error.strerror or error}. Earlier files are whole: make "
            "room or mend that, then repeat the command."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def clear_unfinished(folder: Path) -> None:
    """Remove what killed writers left. Only the folder's one writer may call this."""
    for pattern in (UNFINISHED, f"*/{UNFINISHED}", f"tensorboard/*/*/{UNFINISHED}"):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
