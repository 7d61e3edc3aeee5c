import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuners.bayesian import Bayesian, Range, export_study
from tuners.history import History, Row
from tuners.ledger import Ledger, in_process
from tuners.objective import Outcome
from tuners.strategy import Grid


def drive(strategy, score, done=None):
    strategy.start(done or History(), 1)
    tried = {}
    while proposal := strategy.ask():
        (value,) = proposal.values
        assert value not in tried
        tried[value] = score(value, **proposal.settings)
        strategy.tell(Row(len(tried), 1, value, tried[value], settings=proposal.settings), True)
    return tried


@given(st.integers(1, 30), st.integers(1, 8), st.integers(1, 5))
def test_a_grid_tries_each_value_once_and_fills_the_slots(count, most, slots):
    values = [i / 30 for i in range(count)]
    grid = Grid(values, most)
    grid.start(History(), slots)
    trials = [proposal.values for proposal in iter(grid.ask, None)]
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
    done = History([Row(0, 1, 0.0, 1.0), Row(1, 1, 0.5, None)])
    tried = drive(Bayesian(7, 0), lambda v: None, done)
    assert len(tried) == 5
    assert not {0.0, 0.5} & tried.keys()


def test_tpe_tries_mostly_near_the_peak():
    tried = list(drive(Bayesian(20, 0, "tpe"), lambda v: -abs(v - 0.8)))
    assert np.median(np.abs(np.array(tried[7:]) - 0.8)) < 0.2


def test_a_given_opening_comes_first():
    assert list(drive(Bayesian(3, 0, opening=[0.81, 0.6, 1]), abs)) == [0.81, 0.6, 1]


def test_other_settings_are_searched_from_their_usual_values():
    rates = []

    def score(value, rate):
        rates.append(rate)
        return -((np.log10(rate) + 1) ** 2) - (value - 0.4) ** 2

    tried = drive(Bayesian(12, 0, others={"rate": Range(1e-4, 1, True, 1e-3)}), score)
    assert rates[0] == 1e-3
    assert max(tried.values()) > -0.1


def test_no_trial_but_the_first_starts_after_the_time_budget():
    assert list(drive(Bayesian(50, 0, seconds=1e-9), abs)) == [0.5]


def test_pruning_stops_what_trails_the_median_also_after_a_restart():
    class Hill:
        def __init__(self, values, settings):
            pass

        def advance(self, values):
            return [Outcome(-abs(values[0] - 0.45))]

    first = Ledger(Bayesian(2, 0, opening=[0.5, 0.3], prune=True), 3)
    in_process(Hill, first)
    again = Ledger(Bayesian(4, 0, opening=[0.5, 0.3, 0.9, 0.4], prune=True), 3, first.history)
    in_process(Hill, again)
    assert {row.value: row.round for row in again.history.final_rows()} == {
        0.5: 3,
        0.3: 3,
        0.9: 1,
        0.4: 3,
    }


def test_the_best_is_a_final_score_and_the_middle_of_equals():
    rows = [Row(0, 1, 0.9, 99.0), Row(0, 2, 0.9, None)]
    assert History(rows).best() is None
    rows += [Row(i + 1, 2, value, 5.0) for i, value in enumerate([0.0, 0.8, 0.4])]
    assert History(rows).best().value == 0.4


def test_the_export_is_an_optuna_study(tmp_path):
    history = History([Row(0, 1, 0.3, 2.0), Row(1, 1, 0.9, None)])
    (tmp_path / "s.db").write_bytes(export_study(history, "lambda"))
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path / 's.db'}")
    assert (study.best_params, study.best_value) == ({"lambda": 0.3}, 2.0)
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "FAIL"]


def test_a_resumed_grid_keeps_its_values_in_the_same_trials():
    def trials(done):
        grid = Grid([i / 10 for i in range(11)], 3)
        grid.start(History([Row(0, 1, value, 1.0) for value in done]), 2)
        return [proposal.values for proposal in iter(grid.ask, None)]

    first, *rest = trials([])
    assert trials(first) == rest
