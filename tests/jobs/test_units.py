"""The units of rewards and observations change neither λ nor the policy."""

import numpy as np
import pytest

import adaptlam
from tests import samples

JOB = samples.TINY | {"history": "none", "pilot_steps": 10, "gamma": 0.8, "folds": 2}
DATA = samples.recorded("Pendulum-v1", 120), samples.recorded("Pendulum-v1", 240, 1, g=4.0)
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief")]


def in_units(data, seen, reward):
    return {
        "observations": data.observations * seen,
        "next_observations": data.next_observations * seen,
        "rewards": data.rewards * reward,
        **{"actions": data.actions, "terminals": data.terminated, "timeouts": data.truncated},
    }


def outcome(out, seen, reward, **options):
    """Every λ that the job finds, and the policy's actions."""
    target, source = (in_units(data, seen, reward) for data in DATA)
    result = adaptlam.train(target, source, out=out, **JOB | options)
    lambdas = [result.policy.lam, result.predicted.shortfall_lambda]
    for found in filter(None, (result.predicted, result.predicted.corrected)):
        lambdas += [found.lam, found.calibrated.lam, *found.interval]
    return lambdas, adaptlam.load_policy(out).act(target["observations"])


@pytest.mark.parametrize(
    ("seed", "algo", "method"),
    [(0, "iql", "plain"), (1, "td3bc", "plain"), (2, "cql", "corrected")],
)
def test_any_units_give_the_same_lambda_and_policy(tmp_path, seed, algo, method):
    rng = np.random.default_rng(seed)
    # One column is tiny and one is huge, and rewards are either.
    seen = 10 ** rng.permutation([rng.uniform(-10, -7), rng.uniform(-3, 3), rng.uniform(6, 9)])
    reward = 10 ** (rng.uniform(7, 9) * (1 if seed == 1 else -1))
    lambdas, actions = outcome(tmp_path / "usual", 1, 1, algo=algo, method=method)
    other_lambdas, other_actions = outcome(tmp_path / "odd", seen, reward, algo=algo, method=method)
    assert np.ptp(actions) > 0.1
    assert other_lambdas == pytest.approx(lambdas, abs=2e-3)
    assert other_actions == pytest.approx(actions, abs=5e-3)


@pytest.mark.parametrize("reward", [1e-8, 1e8])
def test_a_tables_lambda_does_not_depend_on_the_rewards_units(reward):
    def table(rows, seed, unit):
        rng = np.random.default_rng(seed)
        states, actions = rng.integers(6, size=(2, rows)), rng.integers(2, size=rows)
        rewards = (states[0] == 2) * actions + seed * (states[0] == 3) + rng.normal(0, 0.5, rows)
        fields = {"observations": states[0], "next_observations": states[1], "actions": actions}
        return fields | {"rewards": unit * rewards, "terminals": states[1] == 5}

    def lambdas(unit):
        found = adaptlam.predict(
            table(80, 0, unit), table(800, 1, unit), **JOB | {"algo": "tabular"}
        )
        return [found.lam, found.shortfall_lambda, found.calibrated.lam]

    assert lambdas(reward) == pytest.approx(lambdas(1), abs=1e-4)
