"""Terminal rows whose next observation was not logged."""

from dataclasses import replace

import numpy as np
import pytest

import adaptlam
from adaptlam.data.io import save
from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Pair
from adaptlam.dynamics.plant import Plant
from adaptlam.dynamics.store import Models
from adaptlam.methods import method_named
from experiments.misleading import kinds
from experiments.misleading.kinds import Case, pid
from experiments.misleading.process import as_policy
from tests import plant

pytestmark = pytest.mark.slow

# Episodes trip after about eight steps, so an eighth of the rows are terminal.
TRIPPING = replace(kinds.vessel(0), trips=(-1.6, 1.6), noise=0.03, trip_penalty=4)
CASE = Case(TRIPPING, TRIPPING, pid(0, dither=0.35), episodes=50)
LOGS, SOURCE = CASE.logs(0), replace(CASE, episodes=400).logs(1)


def filled(arrays, filler):
    """As loggers leave the next observation of a terminal row."""
    seen = arrays["observations"]
    wrong = {"own": seen, "zeros": 0 * seen, "reset": np.vstack([seen[1:], seen[-1:]])}[filler]
    after = np.where(arrays["terminals"][:, None], wrong, arrays["next_observations"])
    return adaptlam.load(arrays | {"next_observations": after})


def step_log(arrays):
    return adaptlam.load({k: v for k, v in arrays.items() if k != "next_observations"})


def test_the_mask_is_found_and_kept(tmp_path):
    assert adaptlam.load(LOGS).next_known.all()
    for data in (step_log(LOGS), *(filled(LOGS, f) for f in ("own", "zeros", "reset"))):
        save(data, path := tmp_path / f"{id(data)}.npz")
        rows = np.arange(0, len(data), 3)
        for kept in (data, adaptlam.load(path), data.take(rows), concatenate([data, data])):
            assert kept.terminated.sum() > 10
            assert np.array_equal(kept.next_known, ~kept.terminated)
        assert data.visited.min() > 50
        path.unlink()


@pytest.mark.parametrize("source", [adaptlam.load(SOURCE), step_log(SOURCE)])
def test_a_step_log_leaves_an_exact_source_as_it_is(source):
    (row,) = adaptlam.predict(step_log(LOGS), source, **plant.QUICK).sources
    assert max(column.error for column in row.columns[1:]) < 0.15
    logs = step_log(LOGS)
    moved = Models(Plant(Pair(logs, source).layout)).of_target(logs, source).correct(source)
    shift = (moved.next_observations - source.next_observations)[source.next_known]
    assert np.abs(shift).mean() < 0.02 * np.std(
        SOURCE["next_observations"] - SOURCE["observations"]
    )
    assert np.mean(moved.terminated != source.terminated) < 0.02
    assert moved.rewards[source.terminated].mean() < -4


def test_a_policy_that_trips_is_seen_to_with_step_logs_on_both_sides():
    hot, policy = replace(TRIPPING, pays_for_heat=True), pid(0.4, level=2)
    logs, source = (replace(CASE, plant=hot, episodes=n).logs(n) for n in (50, 400))
    found = adaptlam.assess(as_policy(policy), step_log(logs), step_log(source))
    assert found.estimate == pytest.approx(hot.returns(policy).mean(), abs=3)
    assert found.verdict == "worse"


def test_what_stands_in_the_place_changes_no_fit():
    def fits(filler):
        logs, source = filled(LOGS, filler), filled(SOURCE, filler).take(np.arange(600))
        models = Models(Plant(Pair(logs, source).layout), effort=0.2)
        scores = method_named("dara")(models).scores(logs.take(np.arange(60)), source)
        return models.of_target(logs, source).correct(source).frames, scores

    for ours, theirs in zip(fits("own"), fits("zeros"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
