"""Files of named arrays, npz and HDF5, recognised by content and read on demand."""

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

from adaptlam.errors import InputError
from adaptlam.files import atomic

MAX_ARRAY_BYTES = 32 * 2**30
SMALLEST_MAPPED_BYTES = 2**20
SUFFIXES = (".npz", ".h5", ".hdf5")
_NPZ, _HDF5 = b"PK", b"\x89HDF"
# What zipfile, NumPy and h5py raise on a damaged file.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    KeyError,
    RuntimeError,
    TokenError,
)


class _LazyArrays(Mapping[str, np.ndarray]):
    """Reads an array only when asked, so extras such as pickled 'infos' stay untouched."""

    def __init__(self, keys: Iterable[str], read: Callable[[str], np.ndarray]) -> None:
        self._keys, self._read = list(keys), read

    def __getitem__(self, key: str) -> np.ndarray:
        with damage_reported():
            return self._read(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"The file is cut off or damaged ({error}). Copy it again.") from None


def matches(path: Path) -> bool:
    return head(path).startswith((_NPZ, _HDF5))


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    start = head(path)
    if start.startswith(_NPZ):
        with damage_reported():
            archive = zipfile.ZipFile(path)
        with archive:
            yield npz_arrays(archive, MAX_ARRAY_BYTES)
    elif start.startswith(_HDF5):
        import h5py

        with damage_reported():
            file = h5py.File(path, "r")
            keys = list(file)
        with file:
            yield _LazyArrays(keys, lambda key: _hdf5_array(file, key))
    else:
        raise InputError("It is neither an npz nor an HDF5 file. Save the arrays with numpy.savez.")


def head(path: Path) -> bytes:
    """The first bytes of a file that has some content."""
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except FileNotFoundError:
        raise InputError("There is no such file. Check the path.") from None
    except OSError as error:
        raise InputError(
            f"It cannot be read: {error.strerror}. Name an npz or HDF5 file."
        ) from None
    if not start:
        raise InputError("The file is empty. Copy or collect it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the data. Run 'git lfs pull'.")
    return start


def _check_size(key: str, shape: tuple[int, ...], dtype: np.dtype, limit: int) -> None:
    size = math.prod(shape) * dtype.itemsize
    if size > limit:
        raise InputError(
            f"'{key}' would take {size / 2**30:,.1f} GiB, and the limit is "
            f"{limit / 2**30:g} GiB an array. Save a part of the dataset."
        )


def npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, Fortran order and type, leaving the stream at the start of the values."""
    npy = np.lib.format
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def npz_arrays(archive: zipfile.ZipFile, limit: int) -> Mapping[str, np.ndarray]:
    keys = [name.removesuffix(".npy") for name in archive.namelist()]
    return _LazyArrays(keys, lambda key: _npz_array(archive, key, limit))


def _npz_array(archive: zipfile.ZipFile, key: str, limit: int) -> np.ndarray:
    with archive.open(f"{key}.npy") as member:
        shape, fortran_order, dtype = npy_header(member)
        if dtype.hasobject:
            raise InputError(
                f"'{key}' holds pickled Python objects, which are never loaded. "
                "Store it as an array of numbers."
            )
        _check_size(key, shape, dtype, limit)
        entry, size = archive.getinfo(f"{key}.npy"), math.prod(shape)
        plain = entry.compress_type == zipfile.ZIP_STORED and not fortran_order
        if archive.filename and plain and dtype == np.uint8 and size >= SMALLEST_MAPPED_BYTES:
            if entry.file_size != member.tell() + size:
                raise ValueError(f"'{key}' is not the size that it claims")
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


def _hdf5_array(file: Any, key: str) -> np.ndarray:
    import h5py

    node = file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
        raise InputError(
            f"'{key}' is a link, or keeps its values in another file, which is never followed. "
            "Store the values themselves under that name."
        )
    if not isinstance(node, h5py.Dataset):
        raise InputError(f"'{key}' is a group. Store it as one array with a row per transition.")
    _check_size(key, node.shape or (), node.dtype, MAX_ARRAY_BYTES)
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
