import numpy as np
from sklearn.linear_model import BayesianRidge

from adaptlam.dynamics.difference import _variances, _weights


def fitted(x, y, groups, threshold):
    variances = _variances(x.T @ x, y @ x, y, groups, threshold, 1e-9, np.inf, rounds=50)
    return _weights(x.T @ x, y @ x, variances)


def test_one_group_with_a_threshold_of_1_is_scikit_learns_bayesian_ridge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 12))
    y = 0.3 * x @ rng.normal(size=12) + rng.normal(size=30)
    peer = BayesianRidge(fit_intercept=False, tol=1e-9).fit(x, y)
    np.testing.assert_allclose(fitted(x, y, np.ones((1, 12)), 1), peer.coef_, atol=1e-4)


def test_a_group_that_explains_nothing_is_switched_off():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 10))
    y = x[:, :2] @ [1, -2] + 0.1 * rng.normal(size=200)
    weights = fitted(x, y, np.repeat(np.eye(2), [2, 8], axis=1), 3)
    np.testing.assert_allclose(weights[:2], [1, -2], atol=0.03)
    assert not weights[2:].any()
