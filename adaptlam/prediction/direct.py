"""Corollary 2 for the learners that have no Bellman backup, and so need no pilot.

Its ς and ξ are errors in whatever a learner takes from the data. A clone takes the controller's
actions, and the model learner takes the plant's response to an action.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from adaptlam.data import splits
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.dynamics.fitting import MAX_TARGET_ROWS
from adaptlam.dynamics.responses import PROBES, settling_steps, step_responses
from adaptlam.dynamics.ridge import Ridge
from adaptlam.dynamics.sizes import inverse
from adaptlam.dynamics.validation import Validation
from adaptlam.networks.past import stacked
from adaptlam.prediction import decomposition
from adaptlam.prediction.basis import Basis
from adaptlam.prediction.predictor import MARGIN, Predictor, warnings_of
from adaptlam.prediction.review import Review
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.runs.results import Cost, Estimate, Prediction
from adaptlam.settings.groups import PredictorSettings


def predict_directly(
    pair: Pair,
    settings: PredictorSettings,
    sources: Sequence[Transitions],
    reviews: Sequence[Review],
) -> Prediction:
    """Each source's share falls with its ξ, and a useless one has none."""
    started, blind = time.process_time(), settings.algo == "bc"
    useful = np.array([blind or not review.useless for review in reviews])
    pairs = [pair.replacing(source=source) for source in sources]
    predictors = [Predictor(_blind(own) if blind else own, settings) for own in pairs]
    if blind:
        each, groups = list(map(_cloning_terms, predictors)), predictors[0].groups
    else:
        each, groups = [_response_terms(r) for r in reviews], np.arange(PROBES)
    xis = np.array([max(np.nanmean(terms[1]), 1e-30) for terms in each])
    shares = (useful if useful.any() else 1) * xis.min() / xis
    shares /= shares.sum()
    terms, main = np.tensordot(shares, each, 1), predictors[shares.argmax()]
    # Both responses are measured at the same rows, so no ratio of densities comes between them.
    cells, beta = (
        np.zeros(terms.shape[1], int),
        settings.beta or (main.density.beta if blind else 1.0),
    )
    varsigma, xi = decomposition.errors(terms, cells)
    chosen = Estimate(
        lam=float(optimal_lambda(varsigma, xi, beta)),
        varsigma=varsigma,
        xi=xi,
        beta=beta,
        method="held-out",
        form="mean",
        beta_given=settings.beta is not None,
    )
    low, high = decomposition.bootstrap(
        terms, cells, groups, beta, np.random.default_rng(settings.seed)
    )
    return Prediction(
        **dict(chosen),
        interval=(
            max(min(low, chosen.lam) - MARGIN["neural"], 0),
            min(max(high, chosen.lam) + MARGIN["neural"], 1),
        ),
        overlap=main.density.overlap,
        shortfall_lambda=None,
        alternatives=(chosen,),
        shares=tuple(shares.tolist()) if len(sources) > 1 else (),
        warnings=tuple(warnings_of(main, chosen, (low, high))) if blind else (),
        cost=Cost(cpu_seconds=time.process_time() - started),
    )


def explained_share(pair: Pair, seed: int) -> float:
    """Of the variance of held-out logged actions, by a regression on what the controller saw."""
    both = (splits.at_most(data, MAX_TARGET_ROWS, seed) for data in (pair.target, pair.source))
    sample = pair.replacing(*both)
    y, blind = _actions(sample)[0], _blind(sample)
    seen = Pair(stacked(pair.layout, blind.target), stacked(pair.layout, blind.source))
    x, fold, missed = Basis(seen, seed)(seen.target), splits.split(sample.target, 2, seed)[1], 0.0
    for held in (fold == 0, fold != 0):
        missed += np.square(y[held] - x[held] @ Ridge(x[~held]).weights(y[~held])).sum()
    spread = np.square(y - y.mean(axis=0)).sum()
    return float(max(1 - missed / spread, 0)) if spread else 1.0


def _blind(pair: Pair) -> Pair:
    """With each row's action set to 0. Its history keeps the action, which is to be predicted."""
    both = pair.target, pair.source
    return pair.replacing(
        *(replace(d, actions=0 * d.actions, kept_history=d.history) for d in both)
    )


def _actions(pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """Of each dataset `[N, A]`, in units of their spread, or with a column for each choice."""
    both = pair.target, pair.source
    ours, theirs = (1.0 * data.history.actions[data.history.places] for data in both)
    if pair.layout.discrete:
        choices = np.unique(np.append(ours, theirs))
        return 1.0 * (ours[:, None] == choices), 1.0 * (theirs[:, None] == choices)
    per_unit = inverse(np.vstack([ours, theirs]).std(axis=0))
    return ours * per_unit, theirs * per_unit


def _cloning_terms(predictor: Predictor) -> np.ndarray:
    """`[2, N]`, summed over the actions."""
    columns = zip(*(actions.T for actions in _actions(predictor.pair)), strict=True)
    return np.sum([predictor.fits.terms(*pair) for pair in columns], axis=0)


def _response_terms(review: Review) -> np.ndarray:
    """`[2, PROBES]`: squared errors of step responses, as shares of the responses' own squares.

    ς is how far the corrected model's varies with the fold that is held out, and ξ how far the
    source's lies from it. What the logs cannot show counts in neither, as the corrected model takes
    that from the source. Nor does a steady offset, as the policy has integral action.
    """
    found = review.validation
    assert isinstance(found, Validation)
    model = found.model
    folds, whole = model.weights[1:], model.weights[:1]
    # The jackknife's scale, as the folds' fits share most of their rows.
    weights = torch.cat([whole, 0 * whole, whole + np.sqrt(len(folds) - 1) * (folds - whole)])
    responses = step_responses(model, weights, settling_steps(model) // 4)
    size = np.square(responses[:, :2]).mean(axis=(0, 1, 3), keepdims=True).max(2, keepdims=True)
    apart = (np.square(responses - responses[:, :1]) * inverse(size)).mean(axis=(0, 2, 4))
    # Where the logs contradict the source, either may be the one that misleads.
    return np.stack([apart[1] if review.contradicted else np.median(apart[2:], axis=0), apart[1]])
