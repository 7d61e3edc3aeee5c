import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuners.bayesian import Bayesian, Choice, Range, export_study
from tuners.history import History, Point, Row
from tuners.objective import Outcome
from tuners.search import Search, in_process
from tuners.strategy import Grid


def points(values):
    return [Point(value) for value in values]


class Stateless:
    def save(self, directory):
        (directory / "nothing").touch()

    def load(self, directory):
        pass


def drive(strategy, score, done=None):
    strategy.start(done or History(), 1)
    tried = {}
    while trial := strategy.ask():
        (point,) = trial
        assert point.value not in tried
        tried[point.value] = score(point.value, **point.settings)
        strategy.tell(Row(len(tried), 1, point, tried[point.value]), True)
    return tried


@given(st.integers(1, 30), st.integers(1, 8), st.integers(1, 5))
def test_a_grid_tries_each_value_once_and_fills_the_slots(count, most, slots):
    values = [i / 30 for i in range(count)]
    grid = Grid([points(values)], most)
    grid.start(History(), slots)
    trials = [[point.value for point in trial] for trial in iter(grid.ask, None)]
    assert sorted(v for trial in trials for v in trial) == values
    assert max(map(len, trials)) <= most
    assert len(trials) >= min(slots, count)


@pytest.mark.parametrize("peak", [0.0, 0.13, 0.62, 0.9])
def test_ten_noisy_trials_find_a_peak(peak):
    rng = np.random.default_rng(0)
    tried = drive(
        Bayesian(10, 0), lambda v: np.exp(-(((v - peak) / 0.2) ** 2)) + rng.normal(0, 0.02)
    )
    assert len(tried) == 10
    assert max(tried, key=tried.get) == pytest.approx(peak, abs=0.06)


def test_optuna_goes_on_from_earlier_trials_and_past_failures():
    done = History([Row(0, 1, Point(0.0), 1.0), Row(1, 1, Point(0.5), None)])
    tried = drive(Bayesian(7, 0), lambda v: None, done)
    assert len(tried) == 5
    assert not {0.0, 0.5} & tried.keys()


def test_tpe_tries_mostly_near_the_peak():
    tried = list(drive(Bayesian(20, 0, "tpe"), lambda v: -abs(v - 0.8)))
    assert np.median(np.abs(np.array(tried[7:]) - 0.8)) < 0.2


def test_a_given_opening_comes_first():
    assert list(drive(Bayesian(3, 0, opening=points([0.81, 0.6, 1])), abs)) == [0.81, 0.6, 1]


def test_other_settings_are_searched_from_their_usual_values():
    rates = []

    def score(value, rate):
        rates.append(rate)
        return -((np.log10(rate) + 1) ** 2) - (value - 0.4) ** 2

    tried = drive(Bayesian(12, 0, others={"rate": Range(1e-4, 1, True, 1e-3)}), score)
    assert rates[0] == 1e-3
    assert max(tried.values()) > -0.1


def test_a_choice_is_searched_together_with_the_value():
    peaks = {"low": (0.2, 1), "high": (0.8, 2)}

    class Hills(Stateless):
        def __init__(self, trial):
            (self.point,) = trial

        def advance(self, deadline=None):
            place, height = peaks[self.point.settings["hill"]]
            return [Outcome(height - 3 * (self.point.value - place) ** 2)]

    opening = [Point(0.5, {"hill": hill}) for hill in peaks]
    run = Search(Bayesian(7, 0, opening=opening, others={"hill": Choice(tuple(peaks))}), 1)
    in_process(Hills, run)
    assert [row.point for row in run.history.rows[:2]] == opening
    assert len({row.point.id for row in run.history.rows}) == 7
    assert run.history.best().score > 1.95


def test_no_trial_but_the_first_starts_after_the_time_budget():
    assert list(drive(Bayesian(50, 0, seconds=1e-9), abs)) == [0.5]


def test_pruning_stops_what_trails_the_median_also_after_a_restart():
    class Hill(Stateless):
        def __init__(self, trial):
            self.value = trial[0].value

        def advance(self, deadline=None):
            return [Outcome(-abs(self.value - 0.45))]

    first = Search(Bayesian(2, 0, opening=points([0.5, 0.3]), prune=True), 3)
    in_process(Hill, first)
    again = Search(
        Bayesian(4, 0, opening=points([0.5, 0.3, 0.9, 0.4]), prune=True), 3, first.history
    )
    in_process(Hill, again)
    assert {row.point.value: row.round for row in again.history.final_rows()} == {
        0.5: 3,
        0.3: 3,
        0.9: 1,
        0.4: 3,
    }


def test_the_best_is_a_final_score_and_the_middle_of_equals():
    rows = [Row(0, 1, Point(0.9), 99.0), Row(0, 2, Point(0.9), None)]
    assert History(rows).best() is None
    rows += [Row(i + 1, 2, Point(value), 5.0) for i, value in enumerate([0.0, 0.8, 0.4])]
    assert History(rows).best().point.value == 0.4


def test_the_export_is_an_optuna_study(tmp_path):
    history = History([Row(0, 1, Point(0.3), 2.0), Row(1, 1, Point(0.9), None)])
    (tmp_path / "s.db").write_bytes(export_study(history, "lambda"))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path / 's.db'}")
    assert (study.best_params, study.best_value) == ({"lambda": 0.3}, 2.0)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "FAIL"]


def test_a_resumed_grid_keeps_its_values_in_the_same_trials():
    def trials(done):
        grid = Grid([points(i / 10 for i in range(11))], 3)
        grid.start(History([Row(0, 1, Point(value), 1.0) for value in done]), 2)
        return [[point.value for point in trial] for trial in iter(grid.ask, None)]

    first, *rest = trials([])
    assert trials(first) == rest


@pytest.mark.parametrize("sampler", ["gp", "tpe", "random"])
def test_a_resumed_optuna_tries_what_an_uninterrupted_one_does(sampler):
    class Bumps(Stateless):
        def __init__(self, trial):
            (self.point,) = trial

        def advance(self, deadline=None):
            return [Outcome(np.sin(9 * self.point.value) * self.point.settings["rate"])]

    def history(done=None):
        others = {"rate": Range(0.1, 1, False, 0.5)}
        search = Search(Bayesian(5, 0, sampler, opening=points([0.5]), others=others), 2, done)
        in_process(Bumps, search)
        return search.history

    whole = history()
    assert history(History(whole.rows[:6])) == whole


def test_a_point_with_a_failed_repeat_neither_wins_nor_draws_the_search(tmp_path):
    class Unstable(Stateless):
        def __init__(self, points):
            self.value = points[0].value

        def advance(self, deadline=None):
            lucky = self.value > 0.8
            return [Outcome(9.0, failures=1) if lucky else Outcome(-((self.value - 0.3) ** 2))]

    search = Search(Bayesian(8, 0), 1)
    in_process(Unstable, search)
    assert sum(row.failures for row in search.history.rows) == 1
    assert search.history.best().point.value == pytest.approx(0.3, abs=0.06)
    (tmp_path / "study.db").write_bytes(export_study(search.history, "x"))
    study = optuna.load_study(study_name="x", storage=f"sqlite:///{tmp_path}/study.db")
    assert study.best_value == search.history.best().score
