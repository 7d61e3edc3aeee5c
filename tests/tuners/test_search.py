"""On real Ray."""

import os
import socket

import numpy as np
import pytest

from tuners import checkpoints, cluster
from tuners.bayesian import Bayesian
from tuners.checkpoints import Pacer
from tuners.errors import ClusterError
from tuners.history import Point
from tuners.nodes import Resources, slots
from tuners.objective import Outcome
from tuners.search import Search, Trial
from tuners.strategy import Grid

pytestmark = pytest.mark.usefixtures("ray_cluster")


def points(values):
    return [[Point(value) for value in values]]


def parabola(fail=None):
    """A local class, so that it travels to the workers by value."""
    data = np.arange(1_000_000.0)

    class Parabola:
        def __init__(self, points):
            self.rounds, self.values = 0, [point.value for point in points]

        def advance(self, deadline=None):
            import ray

            self.rounds += 1
            if fail and self.values == [0.5]:
                return fail()
            details = {
                "rounds": self.rounds,
                "pid": os.getpid(),
                "shared": not data.flags.writeable,
                "gpus": len(ray.get_gpu_ids()),
            }
            return [Outcome(-((v - 0.3) ** 2), details) for v in self.values]

        def save(self, directory):
            (directory / "rounds").write_text(str(self.rounds))

        def load(self, directory):
            self.rounds = int((directory / "rounds").read_text())

    return Parabola


def search(factory, strategy, resources=None, **options):
    from tuners.runner import on_ray

    run = Search(strategy, 2, **options)
    on_ray(factory, run, resources or Resources())
    return run.history


def test_a_grid_runs_in_workers_on_shared_data_and_half_a_gpu():
    history = search(parabola(), Grid(points([0, 0.2, 0.35, 0.6, 1]), 3), Resources(0.5, 0.5))
    assert history.best().point.value == 0.35
    assert (len(history.rows), len({row.trial for row in history.rows})) == (10, 2)
    for row in history.rows:
        assert row.details["rounds"] == row.round
        assert (row.details["shared"], row.details["gpus"]) == (True, 1)
        assert row.details["pid"] != os.getpid()


def test_optuna_homes_in_and_reused_workers_start_afresh():
    history = search(parabola(), Bayesian(9, 0), Resources(0.5))
    assert history.best().point.value == pytest.approx(0.3, abs=0.045)
    assert [row.details["rounds"] for row in history.final_rows()] == [2] * 9


@pytest.mark.parametrize(
    ("fail", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: os._exit(1), "worker died"),
        (lambda: [Outcome(float("nan"))], None),
    ],
)
def test_a_failed_trial_is_recorded_and_the_rest_go_on(fail, error):
    history = search(parabola(fail), Grid(points([0.5, 0.2, 1])))
    failed = history.final_rows()[0]
    assert (failed.point.value, failed.score, history.best().point.value) == (0.5, None, 0.2)
    assert error in failed.error if error else failed.error is None


def test_a_rerun_repeats_only_what_raised():
    first, seen = search(parabola(lambda: 1 / 0), Grid(points([0.5, 0.2]))), []
    again = search(
        parabola(),
        Grid(points([0.5, 0.2])),
        done=first,
        on_outcome=lambda row, _: seen.append(row.point.value),
    )
    assert seen == [0.5, 0.5]
    assert [row.point.value for row in again.final_rows()] == [0.2, 0.5]


def test_a_trial_goes_on_from_its_checkpoint(tmp_path):
    import ray
    from ray import tune

    from tuners.trainable import Trainable

    remote = ray.remote(tune.with_parameters(Trainable, factory=parabola(), pacer=Pacer()))
    first, second = (remote.remote({"trial": Trial(0, [Point(0.1)])}) for _ in range(2))
    ray.get(first.train.remote())
    ray.get(second.restore.remote(first.save.remote(str(tmp_path))))
    assert ray.get(second.train.remote())["round"].outcomes[0].details["rounds"] == 2


def test_a_trial_that_the_strategy_gives_up_stops_there():
    class Impatient(Grid):
        def tell(self, row, last):
            return row.point.value != 0.3

    history = search(parabola(), Impatient(points([0.3, 0.5])))
    assert [(r.point.value, r.round, r.stopped) for r in history.final_rows()] == [
        (0.3, 1, True),
        (0.5, 2, False),
    ]
    assert history.best().point.value == 0.5


def test_requests_are_checked_against_the_nodes():
    assert [slots(r) for r in (Resources(0.5), Resources(0.25, 0.3), Resources(0.5, 1))] == [
        2,
        3,
        1,
    ]
    with pytest.raises(ClusterError, match="asks for 3 CPUs"):
        slots(Resources(3))


def test_an_address_with_no_cluster_fails_at_once():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ClusterError, match="No Ray cluster answers"), cluster._join(address):
            pass
        with pytest.raises(ClusterError, match="already connected"), cluster.connect(address):
            pass


def test_a_trial_whose_worker_dies_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    class Mortal(parabola()):
        def advance(self, deadline=None):
            with (tmp_path / "begun").open("a") as log:
                log.write(str(self.rounds + 1))
            if (tmp_path / "begun").read_text() == "12":
                os._exit(1)
            return super().advance()

    monkeypatch.setattr(checkpoints, "LONGEST_SECONDS", 0)
    history = search(Mortal, Grid(points([0.5])))
    assert [(row.round, row.details["rounds"]) for row in history.rows] == [(1, 1), (2, 2)]
    assert (tmp_path / "begun").read_text() == "122"


def test_an_error_in_recording_ends_the_search_as_itself():
    def full(history):
        raise MemoryError("no room")

    with pytest.raises(MemoryError, match="no room"):
        search(parabola(), Grid(points([0.1])), on_trial=full)


def test_searches_share_one_stored_copy_of_an_array():
    from tuners.shared_arrays import SharedArrays

    shared, factory = SharedArrays(), parabola()
    first, second = shared.share(factory), shared.share(factory)
    assert (len(first.references), first.references) == (1, second.references)
    assert len(first.content) < 10_000
    assert first([Point(0.3)]).advance()[0].details["shared"]


def test_a_folder_that_another_node_lacks_is_found_out(tmp_path):
    from adaptlam.jobs.cluster import _probe

    (tmp_path / "mark").touch()
    assert _probe(str(tmp_path), "mark") is None
    assert "does not see" in _probe(str(tmp_path / "elsewhere"), "mark")
