"""On real Ray, with more members than it can run at once."""

import json
import os
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuners import checkpoints
from tuners.errors import SearchError
from tuners.history import Point
from tuners.nodes import Resources
from tuners.objective import Outcome

pytestmark = pytest.mark.usefixtures("ray_cluster")


def diary(sign=1, fail=None):
    """Its whole state is the values that it has been trained with."""

    class Diary:
        def __init__(self, points):
            self.seen, (self.point,) = [], points

        def advance(self, deadline=None):
            self.seen.append(self.point.value)
            if fail and self.seen == [0.5]:
                return fail()
            return [
                Outcome(
                    sign * sum(self.seen), details={"seen": list(self.seen)} | self.point.settings
                )
            ]

        def save(self, directory):
            (directory / "seen").write_text(json.dumps(self.seen))

        def load(self, directory):
            self.seen = json.loads((directory / "seen").read_text())

    return Diary


def evolve(kind, values, factory, folder, rounds=4, **options):
    from tuners.population import Population
    from tuners.runner import Storage

    points = [Point(value, {"origin": k}) for k, value in enumerate(values)]
    storage = Storage(str(folder / "checkpoints"))
    return Population(kind, points, rounds, 0).evolve(factory, Resources(0.5), storage, **options)


@pytest.mark.parametrize(("kind", "start"), [("pbt", 0), ("pb2", 1)])
def test_copies_go_on_from_their_donors_with_a_new_value_in_range(kind, start, tmp_path):
    history = evolve(kind, [start] * 3, diary(1 - 2 * start), tmp_path)
    assert len(history.rows) == 12
    for row in history.rows:
        assert 0 <= row.point.value <= 1
        assert row.details["seen"] == [ancestor.point.value for ancestor in history.lineage(row)]
        assert (
            row.details["origin"] == row.point.settings["origin"] == history.lineage(row)[0].trial
        )
    copies = [row for row in history.rows if row.parent is not None]
    assert sorted(row.round for row in copies) == [2, 3, 4]
    for row in copies:
        donor = history.lineage(row)[-2]
        assert row.point.value != donor.point.value
        assert donor.score == max(r.score for r in history.rows if r.round == donor.round)
    # Every member began at the worst end, so the winner has left it.
    assert history.best().point.value != start
    assert not list(tmp_path.iterdir())


def test_what_else_draws_from_the_global_generator_changes_no_choice(tmp_path):
    def values(**options):
        history = evolve("pbt", [0.3, 0.5, 0.7], diary(), tmp_path, rounds=2, **options)
        return [row.point.value for row in history.final_rows()]

    assert values() == values(on_outcome=lambda *_: random.random()) != [0.3, 0.5, 0.7]


class Shelf(dict):
    """A store that fails when the last member is part-way through the last round."""

    fails = True

    def read(self):
        return list(self.values())

    def keep(self, checkpoint):
        self[checkpoint.trial] = checkpoint
        if self.fails and len(self) == 3 and len(checkpoint.points) == 4:
            raise MemoryError("power cut")

    def drop(self, trial):
        del self[trial]


def test_an_interrupted_round_is_finished_as_it_would_have_been(tmp_path, monkeypatch):
    class Halves(diary()):
        """A round has two halves, and each half that is worked is logged."""

        def advance(self, deadline=None):
            with (tmp_path / "halves").open("a") as log:
                log.write("h")
            found = super().advance()
            return [] if len(self.seen) % 2 else found

    def run(**options):
        return evolve("pb2", [0.1, 0.4, 0.8], Halves, tmp_path, store=shelf, **options)

    monkeypatch.setattr(checkpoints, "LONGEST_SECONDS", 0)
    shelf, snapshots = Shelf(), []
    with pytest.raises(MemoryError):
        run(on_round=snapshots.append)
    kept, shelf.fails, start = dict(shelf), False, snapshots[-1]
    (tmp_path / "halves").unlink()
    stored = replace(start, scheduler=json.loads(json.dumps(start.scheduler)))
    resumed = run(start=stored)
    # The copy's value was drawn before the interruption, and is drawn the same again.
    for row in resumed.final_rows():
        assert [past.point for past in resumed.lineage(row)] == kept[row.trial].points
        assert row.details["seen"] == [p.value for p in kept[row.trial].points for _ in "12"]
    unfinished = sum(not checkpoint.rows for checkpoint in kept.values())
    assert ((tmp_path / "halves").read_text(), shelf) == ("h" * unfinished, {})


@pytest.mark.parametrize(
    ("kind", "outcome"), [("pb2", Outcome(float("-inf"))), ("pbt", Outcome(99, failures=1))]
)
def test_a_member_with_no_score_or_a_failed_repeat_is_replaced(kind, outcome, tmp_path):
    history = evolve(kind, [0.1, 0.5, 0.9], diary(fail=lambda: [outcome]), tmp_path, rounds=3)
    (failed,) = [row for row in history.rows if row.whole_score is None]
    (heir,) = [row for row in history.rows if (row.trial, row.round) == (failed.trial, 2)]
    assert heir.details["seen"][0] == 0.9


@pytest.mark.parametrize(
    ("fail", "error"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "worker died")]
)
def test_a_member_that_fails_ends_the_search_instead_of_hanging_it(fail, error, tmp_path):
    with pytest.raises(SearchError, match=error):
        evolve("pbt", [0.1, 0.9, 0.5], diary(fail=fail), tmp_path)


@given(st.floats(0, 1), st.sampled_from([None, float("nan")]))
def test_exploring_moves_the_value_and_keeps_it_in_range(inherited, proposed):
    from tuners.population import explore

    value = explore({"value": proposed or inherited, "inherited": inherited})["value"]
    assert 0 <= value <= 1
    assert 0.049 <= abs(value - inherited) <= 0.251
