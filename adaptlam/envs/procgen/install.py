"""Finding the engine's files, and fetching them on first use.

The procgen package cannot be installed on Python 3.11, but its engine is a plain C library.
"""

import hashlib
import importlib.util
import platform
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

from adaptlam.envs.procgen import library
from adaptlam.errors import InputError
from adaptlam.files import home

VERSION = "0.10.7"
WHEEL = f"procgen-{VERSION}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl"
WHEEL_SHA256 = "4b594d14e42f0f2166e59a9e294477b906eb99c90c3343b570b7124cbc865f53"
DOWNLOAD = (
    "pip download --no-deps --only-binary :all: --python-version 3.10 "
    f"--platform manylinux2014_x86_64 procgen=={VERSION}"
)
_BY_HAND = (
    f"run `{DOWNLOAD}` on another machine, then `adaptlam prepare-procgen --wheel FILE` on this one"
)


def prepare(wheel: Path | None = None) -> Path:
    """The folder of a working engine, unpacked from `wheel` or fetched if there is none yet."""
    if (found := (platform.system(), platform.machine())) != ("Linux", "x86_64"):
        raise InputError(
            f"Procgen runs on x86-64 Linux only, and this is {' '.join(found)}. "
            "Use such a machine, or a linux/amd64 container."
        )
    if wheel is not None:
        _verify(wheel.expanduser())
        folder = _cached(wheel.expanduser())
    else:
        folder = _installed() or _cached(None)
    library.load(folder)
    return folder


def is_engine(folder: Path) -> bool:
    return (folder / library.FILE).is_file() and (folder / library.ASSETS).is_dir()


def download(into: Path) -> Path:
    """The official wheel. Going through pip makes the user's index and proxy settings apply."""
    if importlib.util.find_spec("pip") is None:
        raise InputError(
            "Procgen's engine is fetched with pip, which this Python lacks. "
            f"Run `python -m ensurepip`, or {_BY_HAND}."
        )
    command = [sys.executable, "-m", *DOWNLOAD.split(), "--no-input", "--dest", str(into)]
    result = subprocess.run(command, capture_output=True, text=True)
    wheels = list(into.glob("procgen-*.whl"))
    if result.returncode or not wheels:
        lines = result.stderr.strip().splitlines() or ["no wheel was saved"]
        reason = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise InputError(
            f"pip could not download Procgen's engine ({reason}). "
            f"Check the network and pip's index settings, or {_BY_HAND}."
        )
    _verify(wheels[0])
    return wheels[0]


def _installed() -> Path | None:
    # Found without importing it, which would need gym3 and NumPy 1.
    spec = importlib.util.find_spec("procgen")
    for package in map(Path, (spec and spec.submodule_search_locations) or ()):
        stamp = package / "version.txt"
        if is_engine(package / "data") and stamp.is_file() and stamp.read_text().strip() == VERSION:
            return package / "data"
    return None


def _cached(wheel: Path | None) -> Path:
    folder = home() / "cache" / "procgen" / f"engine-{VERSION}"
    if is_engine(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "engine.lock"):
            if not is_engine(folder):
                _unpack(wheel, folder)
    except OSError as error:
        raise InputError(
            f"Procgen's engine cannot be written to {folder.parent}: {error.strerror or error}. "
            "Set ADAPTLAM_HOME to a writable folder with 150 MB free."
        ) from None
    return folder


def _unpack(wheel: Path | None, folder: Path) -> None:
    """The folder appears whole or not at all, so readers need no lock."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as name:
        scratch = Path(name)
        with zipfile.ZipFile(wheel or download(scratch)) as archive:
            archive.extractall(scratch)
        data = scratch / "procgen" / "data"
        (scratch / f"procgen-{VERSION}.dist-info" / "LICENSE").rename(data / "LICENSE")
        if folder.exists():
            folder.rename(scratch / "incomplete")
        data.rename(folder)


def _verify(wheel: Path) -> None:
    try:
        with wheel.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{wheel} cannot be read: {error.strerror}. Name {WHEEL}.") from None
    if digest != WHEEL_SHA256:
        raise InputError(
            f"{wheel.name} has SHA-256 {digest}, not the official wheel's {WHEEL_SHA256}, so it "
            f"was not used. Fetch {WHEEL} again from an index you trust: `{DOWNLOAD}`."
        )
