"""Exported files, run by onnxruntime and by plain torch, against `load_policy`."""

import json

import numpy as np
import onnxruntime
import pytest
import torch

import adaptlam
from adaptlam.training.policies import export
from tests import samples


def trained(folder, algo, discrete, shape, **options):
    target, source = (samples.arrays(40, seed, discrete, shape or (1,), shift=5) for seed in (0, 1))
    for data in (target, source) if not shape else ():
        del data["next_observations"]
        data["observations"] = np.arange(40) % 7
    options |= samples.TINY | {"algo": algo, "steps": 3, "lam": 0.5, "history": "none"}
    adaptlam.train(target, source, out=folder / "run", **options)
    return adaptlam.load_policy(folder / "run"), source["observations"]


@pytest.mark.parametrize(
    ("algo", "discrete", "shape", "encoder"),
    [
        ("cql", False, (3,), "nature"),
        ("bcq", True, (), "nature"),
        ("iql", False, (36, 36, 3), "nature"),
        ("td3bc", False, (20, 24, 1), "whitened"),
        ("tabular", True, (), "nature"),
    ],
)
@pytest.mark.slow
def test_onnx_acts_as_the_policy_does(algo, discrete, shape, encoder, tmp_path):
    policy, seen = trained(tmp_path, algo, discrete, shape, encoder=encoder)
    adaptlam.export_policy(policy, tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (actions,) = session.run(["actions"], {"observations": seen})
    assert actions == pytest.approx(policy.act(seen), abs=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["adaptlam"])["lambda"] == 0.5
    assert b"site-packages" not in (tmp_path / "a.onnx").read_bytes()


@pytest.mark.slow
def test_a_program_acts_as_the_policy_does_and_overwrites_nothing(tmp_path):
    policy, seen = trained(tmp_path, "iql", False, (3,))
    adaptlam.export_policy(policy, tmp_path / "a.pt2")
    program = torch.export.load(tmp_path / "a.pt2").module()
    assert program(torch.from_numpy(seen)).numpy() == pytest.approx(policy.act(seen), abs=1e-5)
    for name, message in (("a.pt2", "not be overwritten"), ("a.pt", "end the name with")):
        with pytest.raises(adaptlam.InputError, match=message):
            adaptlam.export_policy(policy, tmp_path / name)


def test_an_export_that_acts_otherwise_is_not_written(tmp_path, monkeypatch):
    policy, _ = trained(tmp_path, "iql", False, (3,))
    monkeypatch.setattr(export._Single, "forward", lambda self, x: self.actors(x[None])[0] + 0.01)
    with pytest.raises(adaptlam.RunError, match=r"off by up to 0\.01"):
        adaptlam.export_policy(policy, tmp_path / "a.pt2")
    assert not (tmp_path / "a.pt2").exists()
