"""A folder on a local or shared file system."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from adaptlam import files
from adaptlam.errors import InputError, StorageError
from adaptlam.runs.storage.folder import BusyError

_LOCK = ".lock"


@dataclass(frozen=True)
class Directory:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def location(self) -> str:
        return str(self.path.resolve())

    def child(self, name: str) -> "Directory":
        return Directory(self.path / name)

    def names(self) -> list[str]:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Choose another --out.")
        return sorted(entry.name for entry in self.path.iterdir()) if self.path.is_dir() else []

    def size(self, name: str) -> int | None:
        return (self.path / name).stat().st_size if (self.path / name).is_file() else None

    def used(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                # A running job replaces its files.
                with suppress(FileNotFoundError):
                    total += Path(folder, name).lstat().st_size
        return total

    def read(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StorageError(f"{self.path / name} cannot be read: {error.strerror}.") from None

    @contextmanager
    def fetched(self, name: str) -> Iterator[Path]:
        yield self.path / name

    def write(self, name: str, content: str | bytes) -> None:
        files.write(self.path / name, content)

    def adopt(self, name: str, file: Path) -> None:
        with files.atomic(self.path / name) as temporary:
            shutil.move(file, temporary)

    def remove(self, name: str) -> None:
        if (path := self.path / name).is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise BusyError(self) from None
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}. Choose another --out."
            ) from None
        with held:
            files.clear_unfinished(self.path)
            yield

    def for_ray(self) -> tuple[str, None]:
        return os.fspath(self.path.resolve()), None
