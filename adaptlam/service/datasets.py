"""The data folder: uploads by their hash, and whatever the operator puts there."""

import hashlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from anyio import to_thread

from adaptlam.data.io import check_format
from adaptlam.runs.storage.folder import Folder
from adaptlam.service.context import Context
from adaptlam.service.removal import check_room
from adaptlam.service.wire import Dataset

_UNFINISHED = "upload-"


async def receive(context: Context, chunks: AsyncIterator[bytes], encoding: str | None) -> Dataset:
    """Stream an upload to disk, and keep it only if it arrives whole."""
    digest, size = hashlib.sha256(), 0
    with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=context.scratch) as folder:
        path = Path(folder, Path(folder).name)
        with path.open("wb") as file:
            async for chunk in chunks:
                digest.update(chunk)
                size += await to_thread.run_sync(file.write, chunk)
        await to_thread.run_sync(_keep, context, path, digest.hexdigest(), encoding)
    return Dataset(name=digest.hexdigest(), bytes=size)


def _keep(context: Context, path: Path, name: str, encoding: str | None) -> None:
    check_format(path, encoding)
    if context.storage.data.size(name) != (size := path.stat().st_size):
        check_room(context, size)
        context.storage.data.adopt(name, path)


def clear_unfinished(scratch: Folder) -> None:
    for name in scratch.names():
        if name.startswith(_UNFINISHED):
            scratch.remove(name)
