"""What every method must do. The last test adds one, as a contributor would."""

from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.methods import METHODS
from adaptlam.methods.base import Method
from adaptlam.methods.sources import prepare_sources
from tests.samples import TINY, pair


@pytest.mark.parametrize("discrete", [True, False])
@pytest.mark.parametrize("name", METHODS)
def test_the_prepared_source_fits_repeats_and_leaves_the_data_alone(name, discrete, monkeypatch):
    # A few updates show as much as many would.
    monkeypatch.setattr("adaptlam.methods.scored.USUAL_ROWS", 200_000)
    data = pair(discrete=discrete)
    before = data.target.fingerprint(), data.source.fingerprint()
    first, second = (
        prepare_sources(data, [data.source], [name], Models(Plant(data.layout))).prepared[name][0]
        for _ in range(2)
    )
    assert Pair(data.target, first).layout == data.layout
    assert first.fingerprint() == second.fingerprint()
    assert (first.frames.dtype, first.rewards.dtype) == (np.float32, np.float32)
    assert np.isfinite(first.next_observations).all() and np.isfinite(first.rewards).all()
    assert (first.terminated | first.truncated)[-1]
    assert not (first.terminated & first.truncated).any()
    assert (data.target.fingerprint(), data.source.fingerprint()) == before


class Contrary(Method):
    def prepare(self, target, source):
        return replace(source, rewards=-source.rewards)


def test_a_new_method_is_one_class_and_one_line(monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "contrary", f"{__name__}:Contrary")
    data, options = pair(discrete=False), TINY | {"lam": 0.6}
    with pytest.raises(adaptlam.InputError, match="Did you mean 'contrary'"):
        adaptlam.train(data.target, data.source, method="contary", out=tmp_path, **options)
    both = adaptlam.train(
        data.target, data.source, method="plain,contrary", out=tmp_path / "both", **options
    )
    assert [(row.name, row.method) for row in both.comparison] == [
        ("λ = 0.6", "plain"),
        ("λ = 0.6, contrary", "contrary"),
    ]
    # Each member of the shared pack equals a run alone on its own source.
    sources = data.source, replace(data.source, rewards=-data.source.rewards)
    for row, source in zip(both.comparison, sources, strict=True):
        adaptlam.train(data.target, source, method="plain", out=tmp_path / row.method, **options)
        file = tmp_path / f"both/policies/{row.policy_name}-seed-0.safetensors"
        together, alone = map(adaptlam.load_policy, (file, tmp_path / row.method))
        seen = data.target.observations
        assert together.act(seen) == pytest.approx(alone.act(seen), abs=1e-5)
