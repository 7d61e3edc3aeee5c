"""The guarded export: the ranges that a policy holds, and the graph that checks them."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

import adaptlam
from adaptlam.data.io import save
from adaptlam.data.pair import Pair
from adaptlam.jobs.objective import Training
from adaptlam.methods.sources import TrainingData
from adaptlam.runs.trials import point_of
from adaptlam.settings.candidate import Candidate
from adaptlam.settings.spec import make_spec
from adaptlam.training.policies.guard import Guarded
from adaptlam.training.policies.policy import read_policy, to_bytes
from tests import plant
from tests.commands import invoke
from tests.release import a696830

OPTIONS = plant.QUICK | {"history": "none", "method": "plain", "steps": 10}


def tank(rows, seed, levels, valves):
    """Whose first column spans exactly `levels`, and whose actions span exactly `valves`."""
    data = plant.logs(rows, seed)
    frames, actions = data.frames.copy(), data.actions.copy()
    for column, wanted in ((frames[:, 0], levels), (actions[:, 0], valves)):
        column[:] = np.interp(column, (column.min(), column.max()), wanted)
    return replace(data, frames=frames, actions=actions, observation_names=("level", "lag"))


LOGS = tank(100, 0, levels=(2, 4), valves=(0.1, 0.7))
TWIN = tank(200, 1, levels=(3, 6), valves=(0.2, 0.6))
IN_CENTIMETRES = tank(200, 2, levels=(300, 600), valves=(0, 3))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One of its two sources has no weight."""
    folder = tmp_path_factory.mktemp("guarded")
    paths = [folder / f"{name}.npz" for name in ("logs", "twin", "centimetres")]
    for data, path in zip((LOGS, TWIN, IN_CENTIMETRES), paths, strict=True):
        save(data, path)
    adaptlam.train(paths[0], paths[1:], lam=0.5, shares="1,0", out=folder / "run", **OPTIONS)
    return folder / "run"


@pytest.fixture(scope="module")
def session(run):
    invoke("export", run, "--out", run.parent / "a.onnx", "--guard", "--max-change", "0.05")
    return onnxruntime.InferenceSession(run.parent / "a.onnx")


def step(session, levels, previous):
    """The actions, `flagged` and `outside_logs`."""
    levels, previous = np.broadcast_arrays(np.float32(levels), np.float32(previous))
    seen = np.column_stack([levels, np.zeros_like(levels)])
    given = {"observations": seen, "previous_actions": previous[:, None].copy()}
    actions, *flags = session.run(["actions", "flagged", "outside_logs"], given)
    return actions[:, 0], *(flag.tolist() for flag in flags)


@pytest.mark.slow
def test_one_flag_is_for_what_had_weight_and_one_for_the_real_logs(run, session):
    _, flagged, outside_logs = step(session, [2, 4, 4.01, 6, 6.01, 1.99, 400, np.nan, np.inf], 0.4)
    assert flagged == [False] * 4 + [True] * 5
    assert outside_logs == [False] * 2 + [True] * 7
    about = json.loads(session.get_modelmeta().custom_metadata_map["adaptlam"])
    assert about["ranges"][0] == {"column": "level", "low": 2, "high": 6, "logged": [2, 4]}
    assert about["action_bounds"] == [pytest.approx([0.1, 0.7])]
    assert about["verdict"] == adaptlam.load_result(run).assessment.verdict


@pytest.mark.slow
def test_actions_keep_to_the_rate_and_never_follow_a_wild_previous_one(run, session):
    (wanted,) = adaptlam.load_policy(run).act([3, 0])
    actions, flagged, _ = step(session, 3, [wanted + 0.01, 0.1, 0.7])
    assert actions == pytest.approx([wanted, 0.15, 0.65], abs=1e-5) and not any(flagged)
    # 50 is an ordinary action in the source with no weight.
    actions, flagged, outside_logs = step(session, 3, [-999, 50, 0.76, np.nan, np.inf])
    assert actions == pytest.approx([wanted] * 5, abs=1e-5)
    assert all(flagged) and not any(outside_logs)
    actions, flagged, _ = step(session, 3, [0.08, 0.72])
    assert actions == pytest.approx([0.13, 0.67], abs=1e-5) and all(flagged)


@pytest.mark.slow
def test_with_no_observation_the_action_is_held_within_its_bounds(session):
    actions, *_ = step(session, np.nan, [0.3, 0.08, 0.72, -999, np.nan])
    assert actions[:3] == pytest.approx([0.3, 0.1, 0.7])
    assert 0.1 < actions[3] == actions[4] < 0.7


def test_a_lone_file_needs_no_data_and_without_a_rate_limit_no_previous_action(run, tmp_path):
    policy = adaptlam.load_policy(run / "policy.safetensors")
    invoke("export", run / "policy.safetensors", "--out", tmp_path / "a.pt2", "--guard")
    program = torch.export.load(tmp_path / "a.pt2").module()
    actions, *flags = program(torch.tensor([[3, 0], [5, 0], [torch.nan, 0], [3, 50]]))
    assert torch.stack(flags).tolist() == [[False, False, True, True], [False, True, True, True]]
    assert actions.isfinite().all()
    narrow = adaptlam.load_result(run).assessment
    for options, message in (
        ({"max_change": 0.1}, "Add --guard"),
        ({"guard": True, "max_change": -1}, "positive number"),
        ({"guard": True, "max_change": [1, 2]}, "each of the 1 action"),
        ({"guard": narrow.model_copy(update={"ranges": narrow.ranges[:1]})}, "other columns"),
    ):
        with pytest.raises(adaptlam.InputError, match=message):
            adaptlam.export_policy(policy, tmp_path / "b.pt2", **options)


@pytest.mark.parametrize(
    ("candidate", "levels"),
    [
        (Candidate(0), (2, 4)),
        (Candidate(1), (3, 6)),
        (Candidate(0, actor_lam=1), (2, 6)),
        (Candidate(1, actor_lam=0), (2, 6)),
        (Candidate(0, schedule=((0, 0), (3, 0.5), (6, 0))), (2, 6)),
        (Candidate(1, schedule=((0, 1), (3, 0.5), (6, 1))), (2, 6)),
        (Candidate(0.5, "corrected"), (2, 5)),
    ],
)
def test_the_range_is_of_what_had_weight_in_any_loss_at_any_step(candidate, levels, tmp_path):
    data = TrainingData(Pair(LOGS, TWIN), {"corrected": [tank(200, 1, (3, 5), (0, 1))]})
    training = Training(data, make_spec(OPTIONS), (0,), None, keep=True, logged=[(1, 9), (0, 0)])
    first, resumed = (training([point_of(candidate)]) for _ in range(2))
    for _ in range(training.rounds - 1):
        first.advance()
    first.save(tmp_path)
    resumed.load(tmp_path)
    (tmp_path / "policy").write_bytes(resumed.advance()[0].payload[0])
    level, _ = read_policy(tmp_path / "policy").ranges
    assert (level.trained, level.logged) == (levels, (1, 9))


def without_ranges(run, folder, lam, **changes):
    """The run as a release would have stored it whose policies held no ranges."""
    policy = read_policy(run / "policy.safetensors")
    policy.ranges, policy.lam = (), lam
    (folder / "policy.safetensors").write_bytes(to_bytes(policy))
    result = json.loads((run / "result.json").read_text())
    result["policy"]["method"] = changes.pop("method", "plain")
    (folder / "result.json").write_text(json.dumps(result | changes))
    return adaptlam.load_policy(folder)


def test_a_file_with_no_ranges_trusts_only_what_it_surely_trained_on(run, tmp_path):
    def levels(lam, **changes):
        policy = without_ranges(run, tmp_path, lam, **changes)
        return Guarded(policy, policy.assessment, None).ranges[0].trained

    one = {"source_names": ["pooled"]}
    assert levels(0.5) == levels(0.5, method="corrected", **one) == levels(0, **one) == (2, 4)
    assert (levels(0.5, **one), levels(1, **one)) == ((2, 600), (3, 600))
    with pytest.raises(adaptlam.InputError, match="train it again"):
        levels(1)
    bare = adaptlam.load_policy(tmp_path / "policy.safetensors")
    with pytest.raises(adaptlam.InputError, match="Give --target and --source"):
        adaptlam.export_policy(bare, tmp_path / "a.pt2", guard=True)


def test_ranges_from_an_assessment_are_matched_by_name(run, tmp_path):
    found = without_ranges(run, tmp_path, 0.5).assessment
    swapped = found.model_copy(update={"ranges": found.ranges[::-1]})
    level, _ = Guarded(adaptlam.load_policy(tmp_path / "policy.safetensors"), swapped, None).ranges
    assert (level.column, level.trained) == ("level", (2, 4))


def test_each_policy_of_the_first_release_gets_the_range_of_its_own_datasets(tmp_path):
    with tarfile.open(a696830.ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    target, source = (adaptlam.load(tmp_path / name) for name in a696830.DATA.values())
    policies = [adaptlam.load_policy(tmp_path / "runs/train", lam=lam) for lam in (0, 0.3, 1)]
    found = adaptlam.assess(policies[0], target, source)
    for policy, used in zip(policies, ([target], [target, source], [source]), strict=True):
        frames = np.vstack([data.frames for data in used])
        expected = np.stack([frames.min(axis=0), frames.max(axis=0)])
        assert Guarded(policy, found, None).trained.tolist() == expected.tolist()
