import io
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from adaptlam import InputError, load
from adaptlam.data.io import save
from tests.samples import arrays, recorded


def write_hdf5(path, content):
    with h5py.File(path, "w") as file:
        for name, values in content.items():
            file[name] = values
        file["infos/qpos"] = np.zeros(3)


def write_npz(path, content):
    with path.open("wb") as file:
        np.savez(file, **content)


@pytest.mark.parametrize("write", [write_hdf5, write_npz])
def test_files_are_recognised_by_content(tmp_path, write):
    write(tmp_path / "data.bin", arrays())
    assert load(tmp_path / "data.bin").fingerprint() == load(arrays()).fingerprint()


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: recorded("Pendulum-v1", 250),
        lambda: recorded("Taxi-v4", 3),
        lambda: load(arrays(shape=(8, 8, 3))),
    ],
)
def test_saved_data_loads_whole(tmp_path, suffix, make):
    data = make()
    save(data, tmp_path / f"data{suffix}")
    again = load(tmp_path / f"data{suffix}")
    assert again.fingerprint() == data.fingerprint()
    assert again.warnings == ()


def test_saving_never_overwrites(tmp_path):
    (tmp_path / "data.npz").write_text("precious")
    with pytest.raises(InputError, match="will not be overwritten"):
        save(load(arrays()), tmp_path / "data.npz")
    assert (tmp_path / "data.npz").read_text() == "precious"


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="format 2"):
        load(arrays() | {"adaptlam_format": [2]})


def test_stable_baselines_layout(tmp_path):
    np.savez(
        tmp_path / "expert.npz",
        obs=np.arange(7.0)[:, None],
        actions=np.full((7, 1), 0.5),
        rewards=np.ones(7),
        episode_starts=[1, 0, 0, 1, 0, 1, 0],
        episode_returns=[3, 2, 2],
    )
    data = load(tmp_path / "expert.npz")
    # Three steps is the time limit, so the second episode ended by itself; the third was cut.
    assert data.observations[:, 0].tolist() == [0, 1, 3, 4, 5]
    assert_array_equal(data.terminated, [0, 0, 0, 1, 0])
    assert_array_equal(data.truncated, [0, 1, 0, 0, 1])
    assert "does not say why episodes ended" in data.warnings[0]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickles_are_never_loaded(tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")] * 120)
    np.savez(tmp_path / "extra.npz", **arrays(), infos=trap)
    np.savez(tmp_path / "needed.npz", **arrays() | {"rewards": trap})
    assert len(load(tmp_path / "extra.npz")) == 120
    with pytest.raises(InputError, match="pickled"):
        load(tmp_path / "needed.npz")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"),
        (b"\x00\x01", "no known format"),
    ],
)
def test_files_that_hold_no_data(tmp_path, content, message):
    if content is not None:
        (tmp_path / "data.npz").write_bytes(content)
    with pytest.raises(InputError, match=f"data.npz: .*{message}"):
        load(tmp_path / "data.npz")


@pytest.mark.parametrize("write", [write_hdf5, write_npz])
def test_a_cut_off_file_says_so(tmp_path, write):
    write(tmp_path / "data", arrays())
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut off"):
        load(tmp_path / "data")


def test_a_huge_array_is_refused_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("observations", "actions", "rewards", "terminals"):
            archive.writestr(f"{name}.npy", header.getvalue())
    with pytest.raises(InputError, match="limit is 32 GiB"):
        load(tmp_path / "huge.npz")


@given(place=st.floats(0, 1, exclude_max=True), byte=st.integers(0, 255))
def test_a_damaged_npz_is_refused_or_read_correctly(tmp_path_factory, place, byte):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    save_me = arrays(20)
    np.savez_compressed(path, **save_me)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] = byte
    path.write_bytes(content)
    try:
        data = load(path)
    except InputError as error:
        assert "damaged.npz" in str(error)
    else:
        assert data.fingerprint() == load(save_me).fingerprint()


def test_large_frames_are_mapped_not_copied_and_still_checked(tmp_path):
    data, path = load(arrays(shape=(64, 64, 3))), tmp_path / "frames.npz"
    save(data, path)
    tracemalloc.start()
    again = load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.frames.nbytes / 4
    assert again.fingerprint() == data.fingerprint()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "flipped.npz")
