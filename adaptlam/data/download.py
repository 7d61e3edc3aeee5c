"""Fetching a large file over HTTP, going on from where an earlier attempt stopped."""

from pathlib import Path

import httpx
from filelock import FileLock, Timeout

from adaptlam import files
from adaptlam.errors import InputError, RunError
from adaptlam.progress import Progress

GEN_DGRL = "https://dl.fbaipublicfiles.com/DGRL/1M"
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
    except (OSError, httpx.HTTPError, httpx.InvalidURL) as error:
        raise RunError(f"The download of {url} stopped: {error}. Repeat it to resume.") from None
    lock.unlink(missing_ok=True)


def _fetch(url: str, part: Path, note: Path, progress: Progress) -> None:
    headers, have = {"Accept-Encoding": "identity"}, 0
    if part.exists() and note.exists():
        origin, _, version = note.read_text().partition("\n")
        # Without a version, there is no knowing that the rest belongs to the same file.
        if origin == url and version:
            # Asking again for the last byte keeps the range valid when all had arrived.
            have = max(part.stat().st_size - 1, 0)
            headers |= {"Range": f"bytes={have}-", "If-Range": version}
    with httpx.stream(
        "GET", url, headers=headers, timeout=TIMEOUT_SECONDS, follow_redirects=True
    ) as answer:
        if answer.is_client_error:
            raise InputError(f"{url} answered {answer.status_code}. Check the name and --mirror.")
        if answer.raise_for_status().status_code != 206:
            have = 0
        elif not answer.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            note.unlink()
            raise OSError("the server sent another part of the file")
        total = have + int(answer.headers.get("Content-Length", 0))
        with part.open("ab") as file, progress.stage("Downloading", total or 1, have) as advance:
            file.truncate(have)
            if not have:
                tag = answer.headers.get("ETag", "")
                # A weak tag does not promise the same bytes.
                version = tag if tag.startswith('"') else answer.headers.get("Last-Modified", "")
                files.write(note, f"{url}\n{version}")
            for chunk in answer.iter_raw():
                advance(file.write(chunk))
