"""What is particular to other tools' layouts. test_round_trip.py reads each one whole."""

import base64
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from adaptlam import InputError, load
from tests.data.logs import containers, known, layouts, structures

EPISODES = known.play(0, terminal=1)
STEPS = known.chain(EPISODES)


def test_a_flag_that_stays_set_until_the_demonstration_stops_is_one_end(tmp_path):
    early = [[replace(s, terminated=s.t >= 1) for s in episode] for episode in EPISODES]
    for stored in (layouts.robomimic(early), None):
        path = tmp_path / ("robomimic" if stored else "lerobot")
        data = load(
            containers.write_hdf5(path, stored) if stored else layouts.lerobot(path, early, "v3.0")
        )
        assert known.contents(data) == known.expected(EPISODES, True)
        assert any("before the last of their episode" in warning for warning in data.warnings)


def test_lerobot_says_what_it_leaves_out_or_lacks(tmp_path):
    root = layouts.lerobot(tmp_path, EPISODES, "v2.1")
    assert {"observation.image", "observation.top"} <= set(load(root).interpretation.left_out)
    last = max(root.rglob("*.parquet"))
    last.write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=f"{last.name}: It is a Git LFS pointer"):
        load(root)
    last.unlink()
    assert f"counts {len(STEPS)} frames" in " ".join(load(root).warnings)
    (root / "meta/info.json").write_text('{"codebase_version": "v1.6"}')
    with pytest.raises(InputError, match=r"version v1.6"):
        load(root)


def test_robomimic_reads_vectors_unless_an_image_is_chosen(tmp_path):
    stored = layouts.robomimic(EPISODES)
    data = load(path := containers.write_hdf5(tmp_path / "demos", stored))
    assert data.observation_names == ("eef[0]", "eef[1]", "object")
    assert data.interpretation.left_out == ("obs/view", "states")
    images = load(path, columns="observations=view")
    assert images.observations[:, 0, 0, 0].tolist() == [step.episode for step in STEPS]
    stored["data/demo_10/rewards"][1] = np.nan
    with pytest.raises(InputError, match="'rewards' has NaN in row 1 of demo_10"):
        load(containers.write_hdf5(path, stored))
    with pytest.raises(InputError, match="dataset_states_to_obs"):
        load(containers.write_hdf5(path, layouts.robomimic(EPISODES, ())))


def test_rllib_stores_observations_as_rays_tensors(tmp_path):
    table = pa.table(containers.columns(list(map(layouts.rllib_row, STEPS))))
    marks = {"ARROW:extension:name": "ray.data.arrow_tensor_v2", "ARROW:extension:metadata": "[3]"}
    field = pa.field("obs", pa.large_list(pa.float32()), metadata=marks)
    parquet.write_table(table.cast(table.schema.set(0, field)), tmp_path / "rows")
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([step.obs for step in STEPS]))
    for given in (tmp_path / "rows", table.set_column(0, "obs", tensors)):
        assert known.contents(load(given)) == known.expected(EPISODES, True)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickles_are_refused_with_the_way_to_convert_them(tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    packed = base64.b64encode(pa.compress(trap, "lz4", asbytes=True)).decode()
    rows = [layouts.rllib_row(step) | {"obs": packed} for step in STEPS]
    (tmp_path / "buffer.pkl").write_bytes(trap)
    with zipfile.ZipFile(tmp_path / "data.pt", "w") as archive:
        archive.writestr("data/data.pkl", trap)
    for path, remedy in (
        (tmp_path / "buffer.pkl", "numpy.savez"),
        (tmp_path / "data.pt", "numpy.savez"),
        (containers.write_parquet(tmp_path / "rows", rows), r"output_compress_columns=\[\]"),
        (
            containers.write_json(tmp_path / "batch", [containers.columns(rows) | {"obs": packed}]),
            "unpack",
        ),
        (
            containers.write_parquet(tmp_path / "whole", [{"item": trap}]),
            "output_write_episodes=False",
        ),
    ):
        with pytest.raises(InputError, match=remedy):
            load(path)
    assert not (tmp_path / "sprung").exists()


def test_folders_and_batches_that_mix_things_are_refused(tmp_path):
    for name in "ab":
        layouts.exorl(tmp_path / "exorl" / name, EPISODES[:1])
    (tmp_path / "two").write_text(json.dumps({"policy_batches": {"a": {}, "b": {}}}))
    for name, cause in (
        ("exorl", "several folders"),
        ("two", "several"),
    ):
        with pytest.raises(InputError, match=cause):
            load(tmp_path / name)


def test_one_exorl_episode_is_known_by_its_discount(tmp_path):
    (file,) = layouts.exorl(tmp_path, EPISODES[:1]).rglob("*.npz")
    assert known.contents(load(file)) == known.expected(EPISODES[:1], True)


def test_exorl_episodes_joined_into_one_file_part_at_their_dummy_rows():
    episodes = known.play(0, lengths=(12, 15), terminal=0)
    rows = [
        structures.row(s) | {"discount": 1.0}
        for s in structures.one_row_late(episodes, structures.zeros, 0.0)
    ]
    assert known.contents(load(containers.arrays(rows))) == known.expected(episodes, True)


def test_padding_that_repeats_the_end_flag():
    stored = layouts.padded(EPISODES, 1)
    stored["terminated"] = stored["terminated"].cumsum(axis=1)
    assert known.contents(load(stored)) == known.expected(EPISODES, True)


def test_a_full_ring_buffer_starts_where_it_will_write_next():
    buffer = {key: values[:-3] for key, values in layouts.sb3(EPISODES, 1).items()}
    turned = {key: np.roll(values, 2, axis=0) for key, values in buffer.items()}
    assert load(turned | {"pos": 2, "full": True}).fingerprint() == load(buffer).fingerprint()
    assert len(load(buffer | {"pos": 2, "full": False})) == 2


def test_a_buffer_of_state_ids_or_images():
    ids = np.arange(8).reshape(4, 2, 1)
    buffer = {"actions": ids % 2, "rewards": np.ones((4, 2)), "dones": np.zeros((4, 2))}
    data = load(buffer | {"observations": ids, "next_observations": ids + 2})
    assert data.next_observations.tolist() == [2, 4, 6, 8, 3, 5, 7, 9]
    images = np.broadcast_to(ids[..., None, None], (4, 2, 3, 5, 5)).astype(np.uint8)
    data = load(buffer | {"observations": images, "next_observations": images + 2})
    assert (data.observation_shape, data.episodes) == ((5, 5, 3), 2)


def test_the_time_axis_of_stacked_episodes():
    episodes = known.play(0, lengths=(6, 7), terminal=1)
    for axis in (0, 1):
        stored = layouts.padded(episodes, axis)
        right, following = known.expected(episodes, True), stored.pop("next_obs")
        assert known.contents(load(stored)) == right
        longer = np.concatenate([stored["obs"], following.take([-1], axis)], axis)
        never = np.zeros((6, 6))
        open_ended = layouts.without(stored, "done", "truncated") | {"terminated": never}
        assert len(load(open_ended | {"obs": longer})) == 36
        assert f"along axis {axis}" in load(open_ended).warnings[0]


def test_scope_rl_steps_on_after_the_task_has_ended():
    logged = {"state": np.arange(8.0), "action": np.zeros(8, int), "reward": np.ones(8)}
    logged |= {"done": [0, 1, 1, 1, 0, 0, 0, 1], "terminal": [0, 0, 0, 1] * 2, "state_dim": 1}
    data = load(logged | {"n_trajectories": 2, "step_per_trajectory": 4, "action_meaning": None})
    assert data.observations.ravel().tolist() == [0, 1, 4, 5, 6]
    assert data.terminated.tolist() == [0, 1, 0, 0, 0]


def test_torchrl_keeps_the_outcome_under_next():
    own = containers.arrays([structures.flagged(step, "next_obs", "done") for step in STEPS])
    outcome = {key: own[key] for key in ("reward", "done", "terminated", "truncated")}
    stored = {"observation": own["obs"], "action": own["action"], "done": own["done"] & False}
    data = load(stored | {"next": outcome | {"observation": own["next_obs"]}})
    assert known.contents(data) == known.expected(EPISODES, True)


def test_rllib_writes_every_row_so_far_again(tmp_path):
    rows = [layouts.rllib_row(s) | {"eps_id": f"e{s.episode}"} for s in STEPS]
    for number, end in enumerate((5, 11, len(rows)), 9):
        containers.write_parquet(tmp_path / f"run-1-{number}/0.parquet", rows[:3])
        containers.write_parquet(tmp_path / f"run-1-{number}/1.parquet", rows[3:end])
    assert known.contents(load(tmp_path)) == known.expected(EPISODES, True)


def test_images_in_tensor_columns_keep_their_shape(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 5, 6, 3), dtype=np.uint8)
    steps = {"action": [0, 1, 0], "terminal": [1, 1, 1]}
    marks = {"ARROW:extension:name": "ray.data.arrow_tensor", "ARROW:extension:metadata": "[5,6,3]"}
    flat = pa.table({"obs": list(images.reshape(3, -1))} | steps)
    field = flat.schema.field(0).with_metadata(marks)
    parquet.write_table(flat.cast(flat.schema.set(0, field)), tmp_path / "ray")
    own = pa.table({"obs": pa.FixedShapeTensorArray.from_numpy_ndarray(images)} | steps)
    for given in (tmp_path / "ray", own):
        assert np.array_equal(load(given).observations, images)


def test_a_group_for_each_episode_with_its_final_observation(tmp_path):
    stored = {}
    for number, episode in enumerate(EPISODES):
        own = containers.arrays(list(map(structures.flagged, episode)))
        own["obs"] = np.vstack([own["obs"], episode[-1].next_obs])
        stored |= {f"run{number * 7}/{key}": values for key, values in own.items()}
    data = load(containers.write_hdf5(tmp_path / "runs", stored))
    assert known.contents(data) == known.expected(EPISODES, True)


def test_next_observations_that_run_on_across_resets_are_named_and_cut(tmp_path):
    from experiments.robots.datasets import published

    seen = (np.arange(2501) % 1000).astype(float)[:, None]
    stored = {"observations": seen[:-1], "next_observations": seen[1:], "actions": seen[1:] / 7}
    path = containers.write_npz(tmp_path / "log", stored | {"terminals": np.zeros(2500)})
    assert "jumps after 2 rows that have no end flag, first at row 999" in load(path).warnings[0]
    assert np.bincount(published(path).episode_ids).tolist() == [999, 999, 500]
