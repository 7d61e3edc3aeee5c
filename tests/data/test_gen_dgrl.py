import io
import os
import tarfile
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from adaptlam import InputError, load
from adaptlam.data.containers import npy_header
from adaptlam.data.formats import safe_pickle


def episode(level, steps=5, side=8):
    """Every pixel of frame t is the level, but the first, which is t. The last frame is 255."""
    frames = np.full((steps + 1, 3, side, side), level, dtype=np.uint8)
    frames[:, 0, 0, 0], frames[-1] = np.arange(steps + 1), 255
    return {
        "observations": frames,
        "actions": np.arange(steps)[:, None] % 15,
        "rewards": np.full((steps, 1), level, np.float32),
        "dones": np.arange(steps) == steps - 1,
    }


def write(folder, level, content, suffix=".npy"):
    folder.mkdir(exist_ok=True)
    path = folder / f"20230401T120000_{level}_5_{level}_10.00{suffix}"
    np.save(path, content) if suffix == ".npy" else np.savez_compressed(path, **content)


def pack(folder, mode="w:xz"):
    with tarfile.open(folder.with_suffix(".tar"), mode) as archive:
        archive.add(folder, "../outside")
    return folder.with_suffix(".tar")


@pytest.fixture
def folder(tmp_path):
    for level in range(20):
        content = episode(level)
        if level % 3 == 0:
            content["observations"] = content["observations"].astype(np.float32)
            content["dones"] = content["dones"][:, None]
        write(tmp_path / "maze", level, content, ".npz" if level % 2 else ".npy")
    (tmp_path / "maze" / "README").write_text("not an episode")
    return tmp_path / "maze"


def test_two_games_are_not_one_dataset(tmp_path):
    (tmp_path / "all").mkdir()
    for level, name in enumerate(("maze-1", "maze-2", "miner")):
        write(tmp_path / "all" / name, level, episode(level))
    for path in (tmp_path / "all", pack(tmp_path / "all")):
        with pytest.raises(InputError, match="several games, among them maze and miner"):
            load(path)
    assert (len(load(tmp_path / "all/miner")), len(load(tmp_path / "all", levels="0-1"))) == (5, 10)


def test_episodes_of_the_chosen_levels(folder):
    data = load(folder, levels="4-9")
    assert (len(data), data.observation_shape, data.action_size) == (30, (8, 8, 3), 15)
    assert sorted(data.returns()) == [5 * level for level in range(4, 10)]
    assert_array_equal(data.observations[:, 1, 1, 0], data.rewards)
    assert_array_equal(data.observations[:, 0, 0, 0], data.actions)
    assert data.next_observations[:5, 0, 0, 0].tolist() == [1, 2, 3, 4, 4]
    assert_array_equal(data.terminated, data.actions == 4)
    assert data.frames.max() < 255


@pytest.mark.parametrize("mode", ["w:xz", "w:gz", "w"])
def test_an_archive_reads_like_its_folder_and_is_not_extracted(folder, mode):
    archive = pack(folder, mode)
    before = set(folder.parent.parent.rglob("*"))
    assert load(archive, size=42).fingerprint() == load(folder, size=42).fingerprint()
    assert set(folder.parent.parent.rglob("*")) == before


def test_a_sample_is_random_and_not_the_best_episodes(folder):
    samples = [load(folder, size=23, seed=seed) for seed in range(30)]
    assert {len(sample) for sample in samples} == {23}
    assert np.mean([sample.rewards.mean() for sample in samples]) == pytest.approx(9.5, abs=1.5)


def test_only_the_sample_is_held_in_memory(tmp_path):
    for level in range(100):
        write(tmp_path / "big", level, episode(level, 40, 64))
    archive = pack(tmp_path / "big", "w")
    tracemalloc.start()
    load(archive, size=80)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < archive.stat().st_size / 5


@pytest.mark.parametrize(("mode", "keep"), [("w:xz", 0.6), ("w", 0.5), ("w", None)])
def test_a_cut_off_archive_is_refused(folder, mode, keep):
    archive = pack(folder, mode)
    with tarfile.open(archive) as opened:
        boundary = opened.getmembers()[9].offset
    os.truncate(archive, int(archive.stat().st_size * keep) if keep else boundary)
    with pytest.raises(InputError, match="cut off"):
        load(archive)


def test_a_pickle_cannot_run_anything(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "sprung"),)

    write(folder, 99, episode(1) | {"extra": Trap()})
    with pytest.raises(InputError, match=r"Episode .*_99_.*mkdir"):
        load(folder)
    assert not (folder / "sprung").exists()


def test_refusals(folder):
    with pytest.raises(InputError, match="Choose from 0-19"):
        load(folder, levels="100-199")
    with pytest.raises(InputError, match="cannot be cut to 101"):
        load(folder, size=101)
    with pytest.raises(InputError, match="Only gen_dgrl"):
        load({}, levels=3)
    write(folder, 50, episode(1) | {"observations": episode(1, 4)["observations"]})
    with pytest.raises(InputError, match=r"Episode .*_50_.*one image more"):
        load(folder)


def pickled(content):
    stream = io.BytesIO()
    np.save(stream, content)
    stream.seek(0)
    npy_header(stream)
    return stream.read()


def test_the_unpickler_agrees_with_numpy():
    arrays = {
        "f": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "big": np.arange(3, dtype=">i4"),
    }
    found = safe_pickle.read_dict(io.BytesIO(pickled(arrays | {"x": np.float32(1), "s": "text"})))
    assert found.keys() == arrays.keys()
    for key, array in arrays.items():
        assert_array_equal(found[key], array)


def test_a_pickle_cannot_claim_memory_that_it_does_not_fill():
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        # None, stored in the memo at index 2²⁴.
        safe_pickle.read_dict(io.BytesIO(b"Nr\x00\x00\x00\x01."))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_pickle_gives_plain_arrays_or_a_refusal(place, byte):
    content = bytearray(pickled(episode(1, 1, 1)))
    content[int(place * len(content))] = byte
    try:
        found = safe_pickle.read_dict(io.BytesIO(content))
    except InputError:
        return
    assert all(array.dtype.kind in "biuf" for array in found.values())
