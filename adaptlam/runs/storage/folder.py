"""What every kind of storage offers. Names are relative, with `/` between their parts."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from adaptlam.errors import InputError


class BusyError(InputError):
    def __init__(self, folder: object) -> None:
        super().__init__(
            f"Another command is writing to {folder}. Wait for it, or choose another --out."
        )


class Folder(Protocol):
    """Its `str` is for messages. A failure of the storage is a `StorageError`."""

    @property
    def location(self) -> str:
        """What `open_folder` takes, in any process."""

    def child(self, name: str) -> "Folder": ...

    def names(self) -> list[str]:
        """Of the files and folders directly in it."""

    def size(self, name: str) -> int | None:
        """None when there is no such file."""

    def used(self) -> int:
        """The bytes of all the files in it, at any depth."""

    def read(self, name: str) -> bytes | None: ...

    def fetched(self, name: str) -> AbstractContextManager[Path]:
        """The file on this machine, for the length of a block."""

    def write(self, name: str, content: str | bytes) -> None:
        """Readers see all of it or none of it."""

    def adopt(self, name: str, file: Path) -> None:
        """`write` for a large file, which may be moved."""

    def remove(self, name: str) -> None:
        """A file or a whole folder, if it is there."""

    def locked(self) -> AbstractContextManager[None]:
        """Hold it against other commands, or raise `BusyError`. A killed holder frees it."""

    def for_ray(self) -> tuple[str, Any]:
        """Its path, and the pyarrow file system that has it unless that is the local one."""
