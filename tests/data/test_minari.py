"""Datasets written by the real minari package, against what it reads back."""

import json
import shutil

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal

from adaptlam import InputError, load
from adaptlam.data.io import save
from adaptlam.data.matching import matched
from adaptlam.envs.factory import env_factory
from adaptlam.settings.specfile import read_options

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
every_storage = pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
VECTOR, TWO = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def batch(space, count):
    if isinstance(space, spaces.Dict):
        return {key: batch(part, count) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(batch(part, count) for part in space)
    return np.array([space.sample() for _ in range(count)])


def write(storage, seen=VECTOR, done=TWO, lengths=(3, 1, 4), frames=None, **options):
    """Every other episode ends by termination."""
    seen.seed(0), done.seed(1)
    episodes = [
        EpisodeBuffer(
            observations=batch(seen, n + 1) if frames is None else frames(n + 1),
            actions=batch(done, n),
            rewards=list(i + np.arange(n) / 8),
            terminations=[False] * (n - 1) + [i % 2 == 0],
            truncations=[False] * (n - 1) + [i % 2 == 1],
        )
        for i, n in enumerate(lengths)
    ]
    return minari.create_dataset_from_buffers(
        "lab/rig-v0",
        episodes,
        observation_space=seen,
        action_space=done,
        data_format=storage,
        **options,
    )


def assert_equal(data, dataset, convert=np.asarray):
    episodes = list(dataset.iterate_episodes())
    for ours, theirs in {
        "observations": lambda e: convert(e.observations)[:-1],
        "next_observations": lambda e: convert(e.observations)[1:],
        "actions": lambda e: e.actions,
        "rewards": lambda e: e.rewards,
        "terminated": lambda e: e.terminations,
        "truncated": lambda e: e.truncations,
    }.items():
        assert_array_equal(getattr(data, ours), np.concatenate([theirs(e) for e in episodes]))


@every_storage
def test_every_transition_is_equal_by_id_folder_and_object(storage, root):
    # Eleven episodes, so that episode_10 must not come before episode_2.
    dataset = write(storage, done=spaces.Box(-2, 2, (2,)), lengths=[3, 1, 4] + [2] * 8)
    for given_as in ("lab/rig-v0", root / "lab/rig-v0", root / "lab/rig-v0/data", dataset):
        assert_equal(data := load(given_as), dataset)
    assert (data.action_bounds.tolist(), data.warnings) == ([[-2, -2], [2, 2]], ())
    some = dataset.filter_episodes(lambda episode: episode.id in (2, 10))
    assert_equal(load(some), some)


@every_storage
def test_nested_observations_are_flattened_as_the_environment_s_are(storage, root):
    inner = spaces.Tuple([spaces.Discrete(2, start=5), spaces.Box(0, 1, (1,))])
    seen = spaces.Dict([("speed", spaces.Box(0, 1, (2,))), ("gear", inner)])
    dataset = write(storage, seen)

    def by_hand(parts):
        gear, wear = parts["gear"]
        return np.column_stack([gear == 5, gear == 6, wear, parts["speed"]]).astype(np.float32)

    assert_equal(data := load(dataset), dataset, by_hand)
    assert data.observation_names == ("gear.0=5", "gear.0=6", "gear.1", "speed[0]", "speed[1]")

    class Rig(gym.Env):
        observation_space, action_space = seen, TWO

        def reset(self, **options):
            return seen.sample(), {}

        def step(self, action):
            return seen.sample(), 0, True, False, {}

    assert env_factory("rig", {}, 9, Rig).adapter.observation_names == data.observation_names
    save(data, root / "copy.npz")
    assert load(root / "copy.npz").observation_names == data.observation_names


@every_storage
@pytest.mark.parametrize("shape", [(32, 40, 3), (32, 32)])
@pytest.mark.parametrize("one_length", [False, True])
def test_jpeg_frames_are_decoded_and_warn_beside_raw_ones(storage, shape, one_length):
    frames = (lambda n: np.full((n, *shape), 90, np.uint8)) if one_length else None
    dataset = write(storage, spaces.Box(0, 255, shape, np.uint8), frames=frames)
    assert_equal(
        data := load(dataset),
        dataset,
        lambda seen: seen.reshape(-1, *shape[:2], len(shape) * 2 - 3),
    )
    raw = load(
        {
            "obs": data.observations,
            "actions": data.actions,
            "rewards": data.rewards,
            "terminals": np.ones(8),
        }
    )
    assert "has JPEG images but" in matched(data, raw).warnings[-1]
    assert matched(data, data).warnings == []


@every_storage
def test_declared_spaces_settle_what_arrays_leave_open(storage):
    dataset = write(storage, spaces.Discrete(4, start=10), spaces.Discrete(50, start=-1))
    data, first = load(dataset), dataset[0]
    assert (data.action_size, data.observation_kind, len(data.warnings)) == (50, "state", 2)
    assert_array_equal(data.actions[:3], first.actions + 1)
    assert_array_equal(data.observations[:3], first.observations[:3] - 10)


def test_an_episode_may_span_record_batches(root):
    import pyarrow as pa

    whole = load(write("arrow", lengths=[9]))
    (file,) = root.rglob("part-0.arrow")
    table = pa.ipc.open_file(pa.py_buffer(file.read_bytes())).read_all()
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)
    assert load("lab/rig-v0").fingerprint() == whole.fingerprint()


def test_version_0_4_keeps_its_metadata_in_the_file_and_no_environment_is_built(root):
    whole = load(write("hdf5", done=spaces.Discrete(9)))
    folder = root / "lab/rig-v0/data"
    metadata = json.loads((folder / "metadata.json").read_text())
    (folder / "metadata.json").unlink()
    with h5py.File(folder / "main_data.hdf5", "a") as file:
        file.attrs.update({k: metadata[k] for k in ("observation_space", "action_space")})
        file.attrs["env_spec"] = json.dumps({"id": "Trap-v0", "entry_point": "sys:exit"})
    shutil.copy(folder / "main_data.hdf5", root / "renamed")
    for path in (folder, root / "renamed"):
        assert load(path).fingerprint() == whole.fingerprint()


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("observations", lambda a: a[:-1], "It has 4 observations for 4 steps"),
        ("observations", lambda a: a[:, :2], r"shape \(2,\), but the dataset declares"),
        ("rewards", lambda a: a[:-1], "'rewards' has 3 rows but 'actions' has 4"),
        ("rewards", lambda a: a * [1, np.nan, 1, 1], "'rewards' has NaN in row 1 of episode 2"),
        ("actions", None, "It has no 'actions'"),
        ("actions", lambda a: h5py.ExternalLink("other.h5", "/a"), "never followed"),
    ],
)
def test_one_bad_episode_is_named(key, change, message, root):
    write("hdf5")
    with h5py.File(root / "lab/rig-v0/data/main_data.hdf5", "a") as file:
        stored = file["episode_2"][key][()]
        del file["episode_2"][key]
        if change:
            file["episode_2"][key] = change(stored)
    with pytest.raises(InputError, match=f"(?i)(?=.*episode 2).*{message}"):
        load("lab/rig-v0")


def test_an_arrow_episode_with_no_last_observation_is_named(root):
    from pyarrow import parquet

    write("parquet")
    file = root / "lab/rig-v0/data/2/part-0.parquet"
    parquet.write_table(parquet.read_table(file)[:-1], file)
    with pytest.raises(InputError, match="Episode 2: Its last row is a step"):
        load("lab/rig-v0")
    shutil.rmtree(file.parent)
    with pytest.raises(InputError, match="counts 3 episodes, but it has 2"):
        load("lab/rig-v0")


def test_an_id_is_not_taken_for_a_path(root):
    with pytest.raises(InputError, match="minari download lab/other-v1"):
        load("lab/other-v1")
    (root / "job.yaml").write_text("target: lab/other-v1\nsource: data.npz")
    assert read_options(root / "job.yaml") == {
        "target": "lab/other-v1",
        "source": str(root / "data.npz"),
    }


@pytest.mark.parametrize("storage", ["arrow", "parquet"])
def test_a_damaged_dataset_is_refused_or_read(storage, root):
    write(storage, spaces.Dict(a=VECTOR, b=TWO))
    files = [root / "lab/rig-v0/data/metadata.json", *root.rglob("0/part-0.*")]

    @given(st.sampled_from(files), st.floats(0, 1, exclude_max=True), st.binary(max_size=2))
    def damage(file, place, noise):
        whole = file.read_bytes()
        at = int(place * len(whole))
        file.write_bytes(whole[:at] + noise + whole[at + len(noise) :] if noise else whole[:at])
        try:
            assert np.isfinite(load("lab/rig-v0").observations).all()
        except InputError as error:
            assert str(error).startswith("lab/rig-v0: ")
        finally:
            file.write_bytes(whole)

    damage()
