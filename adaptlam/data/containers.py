"""Files of named arrays, npz and HDF5, recognised by content and read on demand."""

import json
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from adaptlam.data.budget import Budget
from adaptlam.errors import InputError
from adaptlam.files import atomic

SMALLEST_MAPPED_BYTES = 2**20
DEEPEST_GROUP, MAX_METADATA_BYTES = 6, 2**26
SUFFIXES = (".npz", ".h5", ".hdf5")
CONVERT_PICKLE = "If you trust it, load it yourself and save its arrays with numpy.savez."
_NPZ, _HDF5 = b"PK", b"\x89HDF"
# What zipfile, NumPy, h5py and json raise on a damaged file.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, RuntimeError),
    *(TypeError, AttributeError, OverflowError, SyntaxError, TokenError),
)


class LazyArrays(Mapping[str, Any]):
    """Reads an array only when asked, so extras such as pickled 'infos' stay untouched.

    A group of arrays is another of these.
    """

    def __init__(
        self, keys: Iterable[str], read: Callable[[str], Any], attributes: Any = None
    ) -> None:
        self._keys, self._read, self.attributes = dict.fromkeys(keys), read, attributes

    def __getitem__(self, key: str) -> Any:
        with damage_reported():
            return self._read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def metadata(path: Path) -> dict[str, Any]:
    """A JSON object that describes a folder."""
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise InputError(f"Its {path.name} is over {MAX_METADATA_BYTES >> 20} MiB, the limit.")
    with damage_reported():
        return dict(json.loads(path.read_bytes()))


@contextmanager
def damage_reported(*also: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE + also as error:
        raise InputError(f"The file is cut off or damaged ({error}). Copy it again.") from None


def matches(path: Path) -> bool:
    return head(path).startswith((_NPZ, _HDF5))


@contextmanager
def open_arrays(path: Path, budget: Budget) -> Iterator[Mapping[str, Any]]:
    if head(path).startswith(_NPZ):
        with damage_reported():
            archive = zipfile.ZipFile(path)
        with archive:
            if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
                raise InputError("It is a spreadsheet's workbook. Save the sheet as CSV.")
            if any(name.endswith("/data.pkl") for name in archive.namelist()):
                raise InputError(f"It is a PyTorch pickle, which is never loaded. {CONVERT_PICKLE}")
            with damage_reported():
                # Opening a member checks its name, and a damaged name would hide its array.
                for entry in archive.infolist():
                    archive.open(entry).close()
            yield npz_arrays(archive, budget)
        return
    import h5py

    with damage_reported():
        file = h5py.File(path, "r")
    with file:
        with damage_reported():
            arrays = _hdf5_group(file, budget, 0)
        yield arrays


def head(path: Path) -> bytes:
    """The first bytes of a file that has some content."""
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except FileNotFoundError:
        raise InputError("There is no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}. Check the path.") from None
    if not start:
        raise InputError("The file is empty. Copy or collect it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the data. Run 'git lfs pull'.")
    return start


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, Fortran order and type, leaving the stream at the start of the values."""
    npy = np.lib.format
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def npz_arrays(archive: zipfile.ZipFile, budget: Budget, group: str = "") -> Mapping[str, Any]:
    """Arrays named `observations/x` and `observations/y` make a group."""
    members = {name.removesuffix(".npy") for name in archive.namelist()}
    inside = sorted(name.removeprefix(group) for name in members if name.startswith(group))

    def read(key: str) -> Any:
        if group + key in members:
            return _npz_array(archive, group + key, budget)
        _check_depth(key, group.count("/"))
        return npz_arrays(archive, budget, f"{group}{key}/")

    return LazyArrays((name.partition("/")[0] for name in inside), read)


def _check_depth(key: str, depth: int) -> None:
    if depth >= DEEPEST_GROUP:
        raise InputError(f"'{key}' lies within {DEEPEST_GROUP} groups, the limit. Nest it less.")


def _npz_array(archive: zipfile.ZipFile, key: str, budget: Budget) -> np.ndarray:
    with archive.open(f"{key}.npy") as member:
        shape, fortran_order, dtype = npy_header(member)
        if dtype.hasobject:
            raise InputError(
                f"'{key}' holds pickled Python objects, which are never loaded. "
                "Store it as an array of numbers, and a dict as one array for each key."
            )
        entry, size = archive.getinfo(f"{key}.npy"), math.prod(shape)
        plain = entry.compress_type == zipfile.ZIP_STORED and not fortran_order
        mapped = plain and dtype == np.uint8 and size >= SMALLEST_MAPPED_BYTES
        budget.spend(f"'{key}'", shape, dtype.itemsize, mapped)
        if entry.file_size != member.tell() + size * dtype.itemsize:
            raise ValueError(f"'{key}' is not the size that it claims")
        if archive.filename and mapped:
            return _mapped(Path(archive.filename), entry, member.tell(), shape)
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _mapped(path: Path, entry: zipfile.ZipInfo, skip: int, shape: tuple[int, ...]) -> np.ndarray:
    """An uncompressed member in place, so that processes share one copy in the page cache."""
    with path.open("rb") as file:
        # A zip entry's own header is 30 bytes, ending in the lengths of two fields that follow it.
        file.seek(entry.header_offset + 26)
        start = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
    pixels = np.asarray(np.memmap(path, np.uint8, "r", start, (entry.file_size,)))
    if zlib.crc32(pixels.data) != entry.CRC:
        raise ValueError(f"bad checksum for '{entry.filename}'")
    return pixels[skip:].reshape(shape)


def _hdf5_group(group: Any, budget: Budget, depth: int) -> LazyArrays:
    return LazyArrays(group, lambda key: _hdf5_array(group, key, budget, depth), group.attrs)


def _hdf5_array(file: Any, key: str, budget: Budget, depth: int) -> Any:
    import h5py

    node = file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
        raise InputError(
            f"'{key}' is a link, or keeps its values in another file, which is never followed. "
            "Store the values themselves under that name."
        )
    if isinstance(node, h5py.Group):
        _check_depth(key, depth)
        return _hdf5_group(node, budget, depth + 1)
    budget.spend(f"'{key}'", node.shape or (), node.dtype.itemsize)
    return np.asarray(node[()])


def check_writable(path: Path) -> None:
    if path.suffix not in SUFFIXES:
        raise InputError(f"{path}: end the name with one of {', '.join(SUFFIXES)}.")
    if path.exists():
        raise InputError(f"{path} exists and will not be overwritten. Choose another --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be made: {error.strerror}. Choose another --out."
        ) from None


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with atomic(path) as temporary:
        if path.suffix == ".npz":
            with temporary.open("wb") as stream:
                # Frames are left uncompressed, so that they can be mapped.
                write = np.savez if "frames" in arrays else np.savez_compressed
                write(stream, allow_pickle=False, **arrays)
        else:
            import h5py

            with h5py.File(temporary, "w") as file:
                for key, array in arrays.items():
                    file.create_dataset(key, data=array, compression="gzip")
