"""Summarise the stored runs on the plants: what correcting gives, and what several sources give."""

from itertools import combinations

import numpy as np

from adaptlam.settings.candidate import CORRECTED, PLAIN
from experiments.benchmark.store import publish
from experiments.plants import FAMILIES, UNSEEN
from experiments.plants.runs import (
    BIASED,
    DRAWS,
    GAPS,
    GRID,
    HALVES,
    HALVES_DRAWS,
    MIXED,
    OPPOSITES,
    SINGLES,
    key,
    read,
)

RESAMPLES = 2000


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


def plain(stored, names, lam):
    """`[settings, draws]`: the return of plain training at `lam`."""
    cases = single(stored, names if lam else ["equal"] * len(names), PLAIN)
    return np.array([[case[str(lam)] for case in setting] for setting in cases])


def curves(stored, names):
    """`[settings, draws, λ]`, at 0 and on `GRID`."""
    return np.stack([plain(stored, names, lam) for lam in (0, *GRID)], axis=-1)


def returns(stored, names):
    default, alone, half = (
        single(stored, names, "default"),
        *(plain(stored, names, x) for x in (0, 0.5)),
    )
    safe = np.maximum(half, alone)
    found = {
        "cases": default.size,
        "corrected in": int((single(stored, names, "method") == CORRECTED).sum()),
        "target alone": round(alone.mean(), 3),
        "λ = 0.5": round(half.mean(), 3),
        "default": with_interval(np.mean, default),
        "distance closed": with_interval(
            lambda a, b: (a - b).mean() / (1 - b).mean(), default, half
        ),
        "default less the better of 0 and 0.5": with_interval(np.mean, default - safe),
        "cases more than 0.1 below that": int((default < safe - 0.1).sum()),
    }
    if set(names) <= set(BIASED):
        best = curves(stored, names).mean(axis=1).max(axis=1)
        found["best plain λ of each setting"] = round(best.mean(), 3)
        found["default less that"] = with_interval(np.mean, default.mean(axis=1) - best)
    if names == ["equal"]:
        found["λ = 1"] = round(plain(stored, names, 1).mean(), 3)
    return found


def regrets(stored):
    """Of Corollary 2's λ and the calibrated one, for the biased sources as given."""
    table, predicted, found = curves(stored, BIASED), single(stored, BIASED, "predicted"), {}
    means = table.mean(axis=1)
    fixed = means.max(axis=1, keepdims=True) - means
    for k, rule in enumerate(("Corollary 2", "calibrated")):
        earned = [
            [
                np.interp(case[PLAIN][k], (0, *GRID), curve)
                for case, curve in zip(*setting, strict=True)
            ]
            for setting in zip(predicted, table, strict=True)
        ]
        lost = means.max(axis=1) - np.mean(earned, axis=1)
        found[rule] = {
            "regret": round(lost.mean(), 3),
            "of the best fixed λ": round(fixed.mean(axis=0).min(), 3),
            "ratio": with_interval(lambda a, b: a.mean() / b.mean(axis=0).min(), lost, fixed),
        }
    return found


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
    unseen = {name: stored[name] for name in UNSEEN}
    several = {name: own for name, own in stored.items() if name not in UNSEEN}
    groups = {"all": SINGLES, "biased": BIASED} | {name: [name] for name in SINGLES}
    publish(
        "correcting",
        {
            "by source": {title: returns(stored, names) for title, names in groups.items()},
            "by family, biased": {
                name: returns({name: own}, BIASED) for name, own in stored.items()
            },
            "unseen families": {title: returns(unseen, names) for title, names in groups.items()},
            "regret": regrets(stored),
            "several sources": {
                "mixed quality": together(several, list(enumerate(MIXED))),
                "opposite": together(several, [(draw, OPPOSITES) for draw in range(DRAWS)]),
                "halves": together(several, [(draw, HALVES) for draw in range(HALVES_DRAWS)]),
                "order": ordering(several),
            },
        },
    )


if __name__ == "__main__":
    main()
