"""Where results are kept: a directory, or a prefix in an S3-compatible bucket."""

import re
from pathlib import Path

from adaptlam.errors import InputError
from adaptlam.runs.storage.directory import Directory
from adaptlam.runs.storage.folder import Folder


def open_folder(location: str | Path) -> Folder:
    # A Path collapses the two slashes.
    scheme = re.match(r"([a-z][a-z0-9]+):/+(.*)", str(location), re.IGNORECASE | re.DOTALL)
    if scheme is None:
        return Directory(Path(location).expanduser())
    if scheme[1].lower() != "s3":
        raise InputError(f"{location} is not supported. Give a directory, or s3://BUCKET/PREFIX.")
    from adaptlam.runs.storage.bucket import Bucket

    return Bucket(scheme[2])


def local_path(location: str | Path, what: str) -> Path:
    if not isinstance(folder := open_folder(location), Directory):
        raise InputError(f"{what} cannot be kept in a bucket. Give a directory as --out.")
    return folder.path
