import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptlam.runs.results import Cost, Score
from adaptlam.runs.trials import Round
from adaptlam.scoring.racing import race
from tuners.history import History, Point, Row


def first_round(scores):
    rows = []
    for i, score in enumerate(scores):
        scores = dict.fromkeys((0, 1), Score(value=score, episodes=1))
        details = Round(step=1, cost=Cost(target_episodes=2), scores=scores)
        rows.append(Row(i, 1, Point(i / 100), score, details))
    return History(rows)


@given(st.integers(2, 20), st.integers(0, 500), st.integers(1, 30))
def test_it_keeps_to_its_budget_and_repeats_no_episode(count, budget, most):
    played = []

    def play(row, seeds, episodes):
        played.extend((row.trial, s, e) for s in seeds for e in range(most)[episodes])
        return np.full(len(seeds), row.trial)

    raced = race(first_round(range(count)), play, budget, most)
    assert len(played) == len(set(played)) <= budget
    assert sum(row.details.cost.target_episodes for row in raced.rows) == 2 * count + len(played)
    episodes = [row.details.scores[0].episodes for row in raced.rows]
    assert episodes == sorted(episodes)
    assert episodes[-1] <= most
    assert race(raced, None, budget, most) is raced


def test_a_lucky_start_is_overturned_and_harder_episodes_favour_no_dropout():
    # Later episodes are harder by 100 for all. The first trial is truly worse than the second.
    truth = [-105, -100, -102, -103]
    raced = race(first_round([1, 0, -2, -3]), lambda row, *_: np.full(2, truth[row.trial]), 36, 50)
    assert raced.best().trial == 1
    assert [row.details.scores[0].episodes for row in raced.rows] == [10, 10, 1, 1]
    assert [row.score for row in raced.rows] == pytest.approx([-94.4, -90, -92, -93])
