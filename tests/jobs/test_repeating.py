"""A run directory is never taken for a run on other data."""

from dataclasses import fields, replace

import numpy as np
import pytest

import adaptlam
from tests.plant import QUICK, logs

NAMED = {"observation_names": ("level", "flow"), "action_names": ("valve",)}
TARGET = replace(logs(60, 0), costs=np.zeros(60, np.float32), **NAMED)
SOURCE = replace(logs(120, 1), **NAMED)
SWAPPED, RENAMED = {"observation_names": ("flow", "level")}, {"action_names": ("pump",)}
# Changes to the target and to the source, and what the refusal says.
CHANGES = [
    ({"costs": np.full(60, 5, np.float32)}, {}, "costs differ"),
    ({"costs": None}, {}, "costs differ"),
    ({}, {"costs": np.ones(120, np.float32)}, "costs differ"),
    (SWAPPED, SWAPPED, "observation names differ"),
    (RENAMED, RENAMED, "action names differ"),
    ({"observation_titles": ("Level (m)", "Flow")}, {}, "titles differ"),
    ({"action_titles": ("Valve",)}, {}, "titles differ"),
    ({"period": 60.0}, {}, "periods differ"),
    ({"controllers": np.repeat(["PI", "new"], 30)}, {}, "controllers differ"),
]


def train(out, target=TARGET, source=SOURCE):
    return adaptlam.train(target, source, out=out, lam=0.5, **QUICK | {"steps": 2})


@pytest.mark.parametrize(("in_target", "in_source", "message"), CHANGES)
def test_changed_costs_or_names_are_refused(in_target, in_source, message, tmp_path, brief):
    first = train(tmp_path)
    with pytest.raises(adaptlam.InputError, match=message):
        train(tmp_path, replace(TARGET, **in_target), replace(SOURCE, **in_source))
    assert train(tmp_path, replace(TARGET, name="moved.csv")) == first


def test_every_part_of_a_dataset_is_known_to_identify_a_run_or_not_to():
    """A new field that changes a result belongs in `Inputs._details`, and in `CHANGES`."""
    fingerprinted = {"frames", "frame_index", "next_frame_index", "actions", "rewards"}
    fingerprinted |= {"terminated", "truncated", "action_size", "action_bounds", "weights"}
    detailed = {name for in_target, _, _ in CHANGES for name in in_target}
    only_in_messages = {"name", "warnings", "interpretation", "lossy"}
    derived = {"features", "placeholders", "has_rewards", "kept_history"}
    known = fingerprinted | detailed | only_in_messages | derived
    assert {field.name for field in fields(adaptlam.Transitions)} == known
