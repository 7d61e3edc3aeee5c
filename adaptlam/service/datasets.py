"""The data folder: uploads by their hash, and whatever the operator puts there."""

import hashlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from anyio import to_thread

from adaptlam.data import containers, gen_dgrl
from adaptlam.errors import InputError
from adaptlam.service.wire import Dataset
from adaptlam.storage.folder import Folder

_UNFINISHED = "upload-"


async def receive(data: Folder, scratch: Path, chunks: AsyncIterator[bytes]) -> Dataset:
    """Stream an upload to disk, and keep it only if it arrives whole."""
    digest, size = hashlib.sha256(), 0
    with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=scratch) as folder:
        path = Path(folder, Path(folder).name)
        with path.open("wb") as file:
            async for chunk in chunks:
                digest.update(chunk)
                size += await to_thread.run_sync(file.write, chunk)
        await to_thread.run_sync(_keep, data, path, digest.hexdigest())
    return Dataset(name=digest.hexdigest(), bytes=size)


def _keep(data: Folder, path: Path, name: str) -> None:
    if not (gen_dgrl.matches(path) or containers.matches(path)):
        raise InputError("The upload is not an npz, HDF5 or gen_dgrl file. Send the file's bytes.")
    if data.size(name) != path.stat().st_size:
        data.adopt(name, path)


def clear_unfinished(scratch: Folder) -> None:
    for name in scratch.names():
        if name.startswith(_UNFINISHED):
            scratch.remove(name)
