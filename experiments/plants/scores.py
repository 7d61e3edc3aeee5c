"""Summarise the stored runs on the plants: what correcting gives, and what several sources give."""

from itertools import combinations

import numpy as np

from adaptlam.settings.candidate import CORRECTED, PLAIN
from experiments.benchmark.store import publish
from experiments.plants import FAMILIES
from experiments.plants.runs import (
    DRAWS,
    GAPS,
    HALVES,
    HALVES_DRAWS,
    LAMBDAS,
    MIXED,
    OPPOSITES,
    SINGLES,
    key,
    read,
)

RESAMPLES = 2000
BIASED = [name for name, gap in GAPS.items() if gap]
ALONE, HALF = (LAMBDAS[PLAIN].index(lam) for lam in (0, 0.5))


def single(stored, names, field):
    """`[settings, draws, ...]`, a setting being a family and a source."""
    return np.array(
        [[own[key(d, [n])][field] for d in range(DRAWS)] for own in stored.values() for n in names]
    )


def with_interval(statistic, *tables):
    """The statistic, and its 95% interval from resampling the tables' first axis."""
    draws = np.random.default_rng(0).integers(len(tables[0]), size=(RESAMPLES, len(tables[0])))
    resampled = [statistic(*(table[rows] for table in tables)) for rows in draws]
    return np.round([statistic(*tables), *np.quantile(resampled, [0.025, 0.975])], 3).tolist()


def returns(stored, names):
    default, plain = (single(stored, names, field) for field in ("default", PLAIN))
    half, best = plain[..., HALF], plain.mean(axis=1).max(axis=1)
    safe = np.maximum(half, plain[..., ALONE])
    return {
        "cases": default.size,
        "corrected in": int((single(stored, names, "method") == CORRECTED).sum()),
        "target alone": round(plain[..., ALONE].mean(), 3),
        "λ = 0.5": round(half.mean(), 3),
        "best plain λ of each setting": round(best.mean(), 3),
        "best plain λ of each case": round(plain.max(axis=2).mean(), 3),
        "default": with_interval(np.mean, default),
        "distance closed": with_interval(
            lambda a, b: (a - b).mean() / (1 - b).mean(), default, half
        ),
        "default less the best plain λ": with_interval(np.mean, default.mean(axis=1) - best),
        "default less the better of 0 and 0.5": with_interval(np.mean, default - safe),
        "cases more than 0.1 below that": int((default < safe - 0.1).sum()),
    }


def regrets(stored):
    """Of Corollary 2's λ and the calibrated one, on each method's own curves and on both."""
    plain, corrected = (single(stored, SINGLES, method) for method in LAMBDAS)
    curves = {PLAIN: plain, CORRECTED: np.concatenate([plain[..., :1], corrected], axis=2)}
    predicted, found = single(stored, SINGLES, "predicted"), {}
    for method, table in curves.items():
        grid = LAMBDAS[PLAIN] if method == PLAIN else (0, *LAMBDAS[method])
        for k, rule in enumerate(("Corollary 2", "calibrated")):
            earned = [
                [
                    np.interp(case[method][k], grid, curve)
                    for case, curve in zip(*setting, strict=True)
                ]
                for setting in zip(predicted, table, strict=True)
            ]
            found[f"{method}, {rule}"] = _regret(np.array(earned), table)
    both = np.concatenate([plain, corrected], axis=2)
    return found | {"either method, default": _regret(single(stored, SINGLES, "default"), both)}


def _regret(earned, curves):
    means = curves.mean(axis=1)
    lost, fixed = means.max(axis=1) - earned.mean(axis=1), means.max(axis=1, keepdims=True) - means
    return {
        "regret": round(lost.mean(), 3),
        "of the best fixed choice": round(fixed.mean(axis=0).min(), 3),
        "ratio": with_interval(
            lambda a, b: a.mean() / max(b.mean(axis=0).min(), 1e-9), lost, fixed
        ),
    }


def together(stored, sets):
    """The default with each set of sources, against the default with each of them alone."""
    cases = [(own, draw, names) for own in stored.values() for draw, names in sets]
    joint = np.array([own[key(draw, names)]["default"] for own, draw, names in cases])
    alone = [[own[key(draw, [n])]["default"] for n in names] for own, draw, names in cases]
    best = np.array([max(row) for row in alone])
    found = {
        "cases": len(cases),
        "together": round(joint.mean(), 3),
        "best alone in each case": round(best.mean(), 3),
        "ratio": with_interval(lambda a, b: a.mean() / b.mean(), joint, best),
    }
    if len({names for _, names in sets}) == 1:
        return found | {"each alone": np.mean(alone, axis=0).round(3).tolist()}
    pooled = np.array([own[key(draw, ["+".join(names)])]["default"] for own, draw, names in cases])
    return found | {
        "pooled": round(pooled.mean(), 3),
        "less pooled": with_interval(np.mean, joint - pooled),
    }


def ordering(stored):
    """The true order is that of the gaps' sizes, with the useless source last."""
    right, useless = [], []
    for own in stored.values():
        for draw, names in enumerate(MIXED):
            case, sizes = own[key(draw, names)], [abs(GAPS.get(name, np.inf)) for name in names]
            useless.append(case["weights"][names.index("useless")])
            rows = zip(sizes, (error for error, _ in case["errors"]), strict=True)
            right += [(a < b) == (x < y) for (a, x), (b, y) in combinations(rows, 2) if a != b]
    return {"pairs": len(right), "in order": sum(right), "weights of the useless": sorted(useless)}


def main():
    stored = {name: read(name) for name in FAMILIES}
    groups = {"all": SINGLES, "biased": BIASED} | {name: [name] for name in SINGLES}
    publish(
        "correcting",
        {
            "by source": {title: returns(stored, names) for title, names in groups.items()},
            "by family, biased": {
                name: returns({name: own}, BIASED) for name, own in stored.items()
            },
            "regret": regrets(stored),
            "several sources": {
                "mixed quality": together(stored, list(enumerate(MIXED))),
                "opposite": together(stored, [(draw, OPPOSITES) for draw in range(DRAWS)]),
                "halves": together(stored, [(draw, HALVES) for draw in range(HALVES_DRAWS)]),
                "order": ordering(stored),
            },
        },
    )


if __name__ == "__main__":
    main()
