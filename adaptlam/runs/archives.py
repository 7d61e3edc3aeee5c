"""Several files as one zip file, which is written whole or not at all, and carries checksums."""

import io
import zipfile
import zlib
from collections.abc import Mapping


def pack(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


def unpack(content: bytes) -> dict[str, bytes]:
    """Raises `ValueError` if it is damaged."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(error) from None
