"""Bayesian linear regression that learns, from the evidence, which groups of features matter."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# A feature whose prior variance is this small a share of its sampling variance is switched off.
NEGLIGIBLE = 0.01


class Moments(NamedTuple):
    """Of features X `[N, F]` and outputs y `[N]`."""

    gram: np.ndarray
    """XᵀX"""
    cross: np.ndarray
    """Xᵀy"""
    square: float
    """yᵀy"""
    rows: float


class Prior(NamedTuple):
    """The weights are independent, with variances `strengths @ groups` for unknown strengths."""

    groups: np.ndarray
    """`[G, F]`"""
    caution: np.ndarray
    """`[G]`: a group stays on only if it explains this many times what chance would."""


def variances(moments: Moments, prior: Prior, least_noise: float, rounds: int) -> np.ndarray:
    """Each weight's prior variance `[F]`, over the noise's, by MacKay's fixed point."""
    gram, cross, square, rows = moments
    sizes = gram.diagonal()
    noise = max(square / rows, least_noise)
    strengths = 0.1 * square / np.maximum(prior.groups @ sizes, 0.01 * rows)
    for _ in range(rounds):
        relative = strengths @ prior.groups / noise
        on = np.flatnonzero(relative * sizes > NEGLIGIBLE)
        if not len(on):
            break
        root = np.sqrt(relative[on])
        system = gram[on][:, on] * root * root[:, None]
        system.flat[:: len(on) + 1] += 1
        factor = lapack.dtrtri(lapack.dpotrf(system, lower=1)[0], lower=1)[0]
        whitened = factor.T @ (factor @ (root * cross[on]))
        determined = (1 - np.square(factor).sum(axis=0)).clip(1e-12)
        shares = prior.groups[:, on] / relative[on]
        explained, expected = shares @ np.square(whitened) / noise, shares @ determined
        strengths = strengths * explained / np.maximum(prior.caution * expected, 1e-300)
        left = square - whitened @ (root * cross[on]) - whitened @ whitened
        noise = max(left / max(rows - determined.sum(), 1), least_noise)
    relative = strengths @ prior.groups / noise
    return np.where(relative * sizes > NEGLIGIBLE, relative, 0)


def weights(gram: np.ndarray, cross: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """The posterior mean `[F]`, given what `variances` found."""
    found, on = np.zeros(len(cross)), np.flatnonzero(relative)
    found[on] = np.linalg.solve(gram[on][:, on] + np.diag(1 / relative[on]), cross[on])
    return found
