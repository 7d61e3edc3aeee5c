import json

import pytest

from adaptlam.runs.trials import candidate_of, point_of
from adaptlam.settings.candidate import Candidate
from tuners.history import Point

CANDIDATES = [
    Candidate(0.5),
    Candidate(0.5, "corrected"),
    Candidate(0.5, adaptive=True),
    Candidate(0.5, schedule=((0, 0.5), (7, 0.9))),
    Candidate(0.5, schedule=((0, 0.5), (8, 0.9))),
    Candidate(0.5, overrides={"expectile": 0.7}),
    Candidate(0.5, shares=(0.1, 0.2, 0.7)),
    Candidate(0.5, shares=(0.2, 0.1, 0.7)),
    Candidate(0.5000001),
    Candidate(0.5, actor_lam=0),
    Candidate(0.5, actor_lam=0.5),
    Candidate(0.5, adaptive=True, actor_lam=0),
]


def test_each_way_to_train_has_its_own_id():
    assert len({candidate.id for candidate in CANDIDATES}) == len(CANDIDATES)


def test_an_id_does_not_depend_on_rounding():
    assert Candidate(0.1 + 0.2).id == Candidate(0.3).id == "lambda-0.3"


@pytest.mark.parametrize("candidate", CANDIDATES)
def test_a_candidate_comes_back_from_a_stored_point(candidate):
    point = point_of(candidate)
    assert candidate_of(Point(*json.loads(json.dumps([point.value, point.settings])))) == candidate


def test_shares_that_a_tuner_drew_are_scaled_to_add_up_to_one():
    assert candidate_of(Point(1, {"share_1": 0.1, "share_2": 0.3})).shares == pytest.approx(
        (0.25, 0.75)
    )
    assert candidate_of(Point(1, {"share_1": 0, "share_2": 0})).shares == (0.5, 0.5)
