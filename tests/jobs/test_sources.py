"""Several sources."""

from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.data.io import save
from adaptlam.jobs.inputs import prepare
from adaptlam.settings import specfile
from adaptlam.settings.spec import make_spec
from tests.plant import QUICK, logs, unrelated
from tests.samples import arrays, one_step

pytestmark = pytest.mark.slow

TARGET = logs(200, 0)
SOURCES = {"junk": unrelated(600, 1), "good": logs(600, 2), "slow": logs(600, 3, gain=0.3)}


def predict(names, **options):
    sources = [SOURCES[name] for name in names]
    return adaptlam.predict(TARGET, sources, source_names=names, **QUICK | options)


@pytest.fixture(scope="module")
def found():
    return predict(list(SOURCES))


def test_each_source_gets_a_row_and_the_weights_add_up_to_lambda(found):
    junk, good, slow = found.sources
    assert [row.name for row in found.sources] == list(SOURCES)
    assert good.error < slow.error < junk.error
    assert (junk.weight, junk.verdict) == (0, "of no use")
    assert (good.corrected, slow.corrected) == (False, True)
    assert good.weight > slow.weight
    assert good.weight + slow.weight == pytest.approx(found.recommended.lam)


def test_the_order_of_the_sources_makes_no_difference(found):
    other = predict(["slow", "good", "junk"])
    assert other.sources[::-1] == found.sources
    assert (other.lam, other.shares[::-1]) == (found.lam, found.shares)


def test_opposite_biases_cancel_on_a_table():
    def bandit(rows, seed, bias):
        rng = np.random.default_rng(seed)
        seen, taken = rng.integers(4, size=rows), rng.integers(2, size=rows)
        return one_step(seen, taken, (1 + bias) * taken + rng.normal(0, 0.5, rows))

    target, high, low = bandit(300, 0, 0), bandit(5000, 1, 1), bandit(5000, 2, -3)
    both, alone = (
        adaptlam.predict(target, s, algo="tabular", steps=5) for s in ([high, low], high)
    )
    assert both.shares == pytest.approx((0.75, 0.25), abs=0.04)
    assert (both.xi < alone.xi / 20, both.lam > 10 * alone.lam) == (True, True)


def test_a_source_with_no_share_has_no_influence(tmp_path):
    options, seen = QUICK | {"lam": 0.7}, TARGET.observations
    far = replace(SOURCES["junk"], frames=SOURCES["junk"].frames + 100)
    result = adaptlam.train(
        TARGET, [far, SOURCES["good"]], shares="0,2", out=tmp_path / "a", **options
    )
    adaptlam.train(TARGET, [SOURCES["good"]], out=tmp_path / "b", **options)
    assert (result.policy.shares, result.source_names) == ((0, 1), ("source 1", "source 2"))
    both, alone = (adaptlam.load_policy(tmp_path / name).act(seen) for name in "ab")
    assert (both == alone).all()
    with pytest.raises(adaptlam.InputError, match="the source 2 data differs"):
        adaptlam.train(TARGET, [far, SOURCES["slow"]], shares="0,2", out=tmp_path / "a", **options)


def test_a_spec_file_lists_sources_by_their_own_paths_and_names(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        save(SOURCES["good"], tmp_path / folder / "sim.npz")
    save(TARGET, tmp_path / "plant.npz")
    (tmp_path / "job.yaml").write_text("target: plant.npz\nsource: [a/sim.npz, plant.npz]")
    options = specfile.read_options(tmp_path / "job.yaml")
    inputs = prepare(options.pop("target"), options.pop("source"), options)
    assert inputs.source_names == ("sim.npz", "plant.npz")
    (tmp_path / "again.yaml").write_text(specfile.dump(inputs.spec))
    assert make_spec(specfile.read_options(tmp_path / "again.yaml")) == inputs.spec
    twins = [tmp_path / "a/sim.npz", tmp_path / "b/sim.npz"]
    assert [name[-9:] for name in prepare(TARGET, twins, {}).source_names] == [
        "a/sim.npz",
        "b/sim.npz",
    ]


def test_every_source_s_columns_are_put_in_one_order():
    ours = replace(SOURCES["good"], observation_names=("level", "flow"))
    swapped = replace(ours, frames=ours.frames[:, ::-1], observation_names=("flow", "level"))
    for target in (TARGET, replace(TARGET, observation_names=("level", "flow"))):
        first, second = prepare(target, [ours, swapped], {}).sources
        assert first.fingerprint() == second.fingerprint()


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([TARGET, arrays()], {"source_names": "sim,rig"}, "The source rig does not fit"),
        ([TARGET, "nowhere.csv"], {}, "nowhere.csv: There is no such file"),
        ([TARGET] * 17, {}, "17 sources, and the limit is 16"),
        ([TARGET] * 2, {"source_names": "a,b,c"}, "2 sources"),
        ([TARGET] * 2, {"source_names": "a,a"}, "one name twice"),
        ([TARGET] * 2, {"shares": "1"}, "Give one for each"),
        ([TARGET] * 2, {"shares": "0,0"}, "all 0"),
        ([TARGET] * 2, {"lam": 0.5, "target_size": 12}, "give --shares"),
        ([], {}, "no source"),
    ],
)
def test_refusals(sources, options, message, tmp_path):
    with pytest.raises(adaptlam.InputError, match=message):
        adaptlam.train(TARGET, sources, out=tmp_path / "run", **QUICK | options)
    assert not (tmp_path / "run").exists()
