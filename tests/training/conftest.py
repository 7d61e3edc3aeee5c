"""A test that takes `learner` is part of the contract, and runs for the whole catalogue."""

import pytest

from adaptlam.settings.groups import DIRECT
from adaptlam.training.algorithms.registry import ALGORITHMS
from tests.training.rig import Learner

# The others learn no values, and have test_direct.py.
WITH_VALUES = {algo: kinds for algo, kinds in ALGORITHMS.items() if algo not in DIRECT}


@pytest.fixture(params=[f"{algo} {kind}" for algo, kinds in WITH_VALUES.items() for kind in kinds])
def learner(request):
    algo, kind = request.param.split()
    return Learner(algo, kind == "discrete")
