"""Changing a MuJoCo robot through attributes, against the same robot compiled from its XML."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from adaptlam import InputError
from adaptlam.envs.factory import env_factory


def hopper(**settings):
    return env_factory("Hopper-v5", settings, 1000)().unwrapped


def test_gravity_takes_its_three_axes():
    assert hopper(**{"model.opt.gravity": [0, 0, -4.905]}).model.opt.gravity.tolist() == [
        *(0, 0, -4.905)
    ]


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.opt.gravity", -4.905, r"shape \(3,\).*it is now \[0.0, 0.0, -9.81\]"),
        ("model.opt.gravity", [-4.905], r"shape \(3,\)"),
        ("model.opt.gravity", [0, [0], "down"], r"shape \(3,\)"),
        ("model.opt.gravity", [0, 0, None], "holds numbers"),
        ("model.geom_friction", [1, 0.005, 0.0001], r"shape \(5, 3\)"),
        ("model.geom_condim", [3, 3, 3, 3, 1.5], "holds whole numbers"),
    ],
)
def test_an_array_takes_nothing_that_would_be_repeated_or_cut(path, value, message):
    with pytest.raises(InputError, match=message):
        hopper(**{path: value})


def test_a_heavier_robot_moves_as_one_that_was_built_heavier(tmp_path):
    stock = hopper()
    design = mujoco.MjSpec.from_file(stock.fullpath)
    for geom in design.geoms:
        geom.density *= 4
    (tmp_path / "heavy.xml").write_text(design.to_xml())
    built = hopper(xml_file=str(tmp_path / "heavy.xml"))
    assert_allclose(built.model.body_mass, 4 * stock.model.body_mass, rtol=1e-4)
    changed = hopper(
        **{f"model.{n}": getattr(built.model, n).tolist() for n in ("body_mass", "body_inertia")}
    )
    assert_allclose(changed.model.body_subtreemass, built.model.body_subtreemass)
    ends = []
    for env in (changed, built):
        env.reset(seed=0)
        # Long enough to land, since the stale constants set how soft contacts are.
        ends.append([env.step(np.full(3, 0.2))[0] for _ in range(40)][-1])
    assert_allclose(*ends, atol=1e-3)


def test_a_derived_value_that_is_set_stays():
    assert hopper(**{"model.dof_invweight0": [2] * 6}).model.dof_invweight0.tolist() == [2] * 6
    assert env_factory("CartPole-v1", {"total_mass": 7}, 10)().unwrapped.total_mass == 7
