"""Fetching a large file over HTTP, going on from where an earlier attempt stopped."""

import re
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock, Timeout

from adaptlam import files
from adaptlam.errors import InputError, RunError
from adaptlam.progress import Progress

GEN_DGRL = "https://dl.fbaipublicfiles.com/DGRL/1M"
CHUNK = 2**20
TIMEOUT_SECONDS = 60


def download(url: str, path: Path, progress: Progress) -> None:
    """`path` appears only when whole. Until then the bytes wait in a .part file beside it."""
    if not url.startswith(("http://", "https://")):
        raise InputError(f"'{url}' is not a web address. Start it with https://.")
    if path.exists():
        raise InputError(f"{path} exists and will not be overwritten. Choose another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    part, note, lock = (path.with_name(f"{path.name}.{end}") for end in ("part", "from", "lock"))
    try:
        with FileLock(lock, timeout=0):
            _fetch(url, part, note, progress)
            part.replace(path)
            note.unlink()
    except Timeout:
        raise InputError(f"Another command is downloading {path}. Wait for it.") from None
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError) and error.code < 500:
            raise InputError(f"{url} answered {error.code}. Check the name and --mirror.") from None
        raise RunError(f"The download of {url} stopped: {error}. Repeat it to resume.") from None
    lock.unlink(missing_ok=True)


def _fetch(url: str, part: Path, note: Path, progress: Progress) -> None:
    headers, have = {}, 0
    if part.exists() and note.exists():
        origin, _, version = note.read_text().partition("\n")
        # Without a version, there is no knowing that the rest belongs to the same file.
        if origin == url and version:
            # Asking again for the last byte keeps the range valid when all had arrived.
            have = max(part.stat().st_size - 1, 0)
            headers = {"Range": f"bytes={have}-", "If-Range": version}
    with urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS) as answer:
        if answer.status != 206:
            have = 0
        elif not re.match(rf"bytes {have}-", answer.headers.get("Content-Range", "")):
            note.unlink()
            raise HTTPException("the server sent another part of the file")
        total = have + (answer.length or 0)
        with part.open("ab") as file, progress.stage("Downloading", total or 1, have) as advance:
            file.truncate(have)
            if not have:
                tag = answer.headers.get("ETag", "")
                # A weak tag does not promise the same bytes.
                version = tag if tag.startswith('"') else answer.headers.get("Last-Modified", "")
                files.write(note, f"{url}\n{version}")
            while chunk := answer.read(CHUNK):
                file.write(chunk)
                have += len(chunk)
                advance(len(chunk))
            if have < total:
                raise HTTPException(f"{have:,} of {total:,} bytes arrived")
