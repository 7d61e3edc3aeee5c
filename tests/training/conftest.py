"""A test that takes `learner` is part of the contract, and runs for the whole catalogue."""

import pytest

from adaptlam.training.algorithms.registry import ALGORITHMS
from tests.training.rig import Learner


@pytest.fixture(params=[f"{algo} {kind}" for algo, kinds in ALGORITHMS.items() for kind in kinds])
def learner(request):
    algo, kind = request.param.split()
    return Learner(algo, kind == "discrete")
