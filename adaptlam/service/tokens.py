"""The service's token: the one that is set, or else one that it makes and keeps."""

import os
import secrets
from pathlib import Path

from adaptlam import files
from adaptlam.errors import InputError


def state_folder() -> Path:
    return files.home() / "service"


def given() -> str | None:
    return checked(os.environ.get("ADAPTLAM_TOKEN", "").strip()) or None


def checked(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise InputError("The token has characters that HTTP cannot carry. Use printable ASCII.")
    return token


def kept() -> str | None:
    file = state_folder() / "token"
    return (file.read_text().strip() or None) if file.is_file() else None


def make() -> str:
    token = secrets.token_urlsafe(32)
    with files.atomic(state_folder() / "token") as temporary:
        temporary.touch(0o600)
        temporary.write_text(token + "\n")
    return token
