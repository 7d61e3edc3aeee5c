import pytest

from tests.learners.rig import Learner


@pytest.fixture(params=["cql discrete", "cql continuous", "iql discrete", "iql continuous"])
def learner(request):
    algo, kind = request.param.split()
    return Learner(algo, kind == "discrete")
