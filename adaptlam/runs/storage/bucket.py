"""A prefix in an S3-compatible bucket, set up by the AWS_* environment variables."""

import fnmatch
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath

from pyarrow import fs

from adaptlam import files
from adaptlam.errors import InputError, StorageError, is_utf8
from adaptlam.runs.storage.lease import Lease


@cache
def _file_system(bucket: str) -> fs.S3FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint or "AWS_ACCESS_KEY_ID" in os.environ:
        # Only an instance's own role needs the metadata address.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    return fs.S3FileSystem(
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        endpoint_override=endpoint,
        connect_timeout=5,
        request_timeout=60,
    )


class Bucket:
    def __init__(self, key: str, lease: Lease | None = None) -> None:
        """`key` is BUCKET/PREFIX."""
        parts = PurePosixPath(key).parts
        if not parts or ".." in parts or not is_utf8(key):
            raise InputError(f"s3://{key} is not a place in a bucket. Give s3://BUCKET/PREFIX.")
        self._key, self._lease = "/".join(parts), lease
        with self._reported():
            self._files = _file_system(parts[0])

    def __str__(self) -> str:
        return f"s3://{self._key}"

    @property
    def location(self) -> str:
        return str(self)

    def child(self, name: str) -> "Bucket":
        return Bucket(f"{self._key}/{name}", self._lease)

    def names(self) -> list[str]:
        with self._reported():
            found = self._files.get_file_info(fs.FileSelector(self._key, allow_not_found=True))
        return sorted(info.base_name for info in found)

    def size(self, name: str) -> int | None:
        with self._reported():
            info = self._files.get_file_info(f"{self._key}/{name}")
        return info.size if info.is_file else None

    def used(self) -> int:
        everything = fs.FileSelector(self._key, allow_not_found=True, recursive=True)
        with self._reported():
            return sum(info.size or 0 for info in self._files.get_file_info(everything))

    def read(self, name: str) -> bytes | None:
        with self._reported():
            try:
                with self._files.open_input_stream(f"{self._key}/{name}", None) as stream:
                    return stream.read()
            except FileNotFoundError:
                return None

    @contextmanager
    def fetched(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, PurePosixPath(name).name)
            if self.size(name) is not None:
                with self._reported():
                    fs.copy_files(f"{self._key}/{name}", str(path), source_filesystem=self._files)
            yield path

    def write(self, name: str, content: str | bytes) -> None:
        with self._atomic(name) as partial, self._files.open_output_stream(partial, None) as out:
            out.write(content.encode() if isinstance(content, str) else content)

    def adopt(self, name: str, file: Path) -> None:
        with self._atomic(name) as partial:
            fs.copy_files(str(file), partial, destination_filesystem=self._files)

    @contextmanager
    def _atomic(self, name: str) -> Iterator[str]:
        """pyarrow completes an upload that is interrupted, so it must not have the name yet."""
        partial = f"{self._key}/{files.unfinished_name(PurePosixPath(name).name)}"
        with self._changing():
            try:
                yield partial
                self._files.move(partial, f"{self._key}/{name}")
            except BaseException:
                with suppress(OSError):
                    self._files.delete_file(partial)
                raise

    def remove(self, name: str) -> None:
        with self._changing():
            info = self._files.get_file_info(f"{self._key}/{name}")
            if info.type != fs.FileType.NotFound:
                (self._files.delete_file if info.is_file else self._files.delete_dir)(info.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        lease = Lease(self._files, self._key)
        with self._reported():
            lease.take()
        self._lease = lease
        try:
            self._clear_unfinished()
            yield
        finally:
            self._lease = None
            lease.release()

    def _clear_unfinished(self) -> None:
        with self._changing():
            for info in self._files.get_file_info(fs.FileSelector(self._key, recursive=True)):
                if fnmatch.fnmatch(info.base_name, files.UNFINISHED):
                    self._files.delete_file(info.path)

    def for_ray(self) -> tuple[str, fs.FileSystem]:
        return self._key, self._files

    @contextmanager
    def _changing(self) -> Iterator[None]:
        if self._lease and not self._lease.holds():
            raise StorageError(f"The hold on {self} has lapsed. Repeat the command to resume.")
        with self._reported():
            yield

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"{self} cannot be used: {str(error).rstrip('.')}. Check that the bucket exists, "
                "AWS_ENDPOINT_URL, and the credentials."
            ) from None
