"""Print the verdicts' tables in docs/results.md from what `experiments.assessing.runs` stored."""

import json
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from experiments.assessing.runs import RESULTS
from experiments.plants import FAMILIES, UNSEEN

GROUPS = {"usable": ("equal", "mild"), "badly wrong": ("far", "opposite"), "useless": ("useless",)}
LARGE_GAIN = 0.2
# Each task is given limits at these quantiles of its policies' true costs.
LIMITS = (0.25, 0.5, 0.75)


class Task(NamedTuple):
    family: str
    source: str
    rows: list[dict]


def read():
    """With each policy's true gain over the logged controller, normalised."""
    for path in sorted(RESULTS.glob("*.jsonl")):
        name, source = path.stem.split("-")
        family, rows = FAMILIES[name], list(map(json.loads, path.read_text().splitlines()))
        logged = family.normalised(family.references["logged"]["return"])
        yield Task(
            name, source, [r | {"gain": family.normalised(r["true"]) - logged} for r in rows]
        )


def share(marks):
    return f"{np.mean(marks):.1%} ({sum(marks)} of {len(marks)})" if marks else "none"


def ranking(tasks, key):
    values = [np.array([(row[key], row["gain"]) for row in task.rows]).T for task in tasks]
    correlation = np.mean([spearmanr(*pair).statistic for pair in values])
    regret = np.mean([gain.max() - gain[guess.argmax()] for guess, gain in values])
    return f"{correlation:.2f}, {regret:.3f}"


def picks(tasks):
    """For each task and limit: whether the job's rule keeps to it, or None with no claim."""
    for task in tasks:
        for limit in np.quantile([row["true_cost"] for row in task.rows], LIMITS).tolist():
            allowed = [r for r in task.rows if r["within_limit"] and r["cost_interval"][1] <= limit]
            pick = max(allowed, key=lambda row: row["estimate"], default=None)
            yield pick and pick["true_cost"] <= limit


def verdicts(rows):
    return {
        "Pairs": len(rows),
        "Worse policies called better": share(
            [r["verdict"] == "better" for r in rows if r["gain"] < 0]
        ),
        "Gains of 0.2 or more called better": share(
            [r["verdict"] == "better" for r in rows if r["gain"] >= LARGE_GAIN]
        ),
        "Better policies called worse": share(
            [r["verdict"] == "worse" for r in rows if r["gain"] > 0]
        ),
        "Unknown": share([r["verdict"] == "unknown" for r in rows]),
        "Intervals that hold the truth, of the rest": share(
            [
                r["interval"][0] <= r["true"] <= r["interval"][1]
                for r in rows
                if r["verdict"] != "unknown"
            ]
        ),
    }


def summary(tasks):
    kept = list(picks(tasks))
    return verdicts([row for task in tasks for row in task.rows]) | {
        "Rank correlation, and the pick's regret": ranking(tasks, "estimate"),
        "The same, by the scorer": ranking(tasks, "score"),
        "Cost limits claimed": share([one is not None for one in kept]),
        "Of those, truly kept": share([one for one in kept if one is not None]),
    }


def forecasts(rows):
    rows = [row for row in rows if "doubled" in row]
    now, then = (
        np.ptp([r["interval"] for r in of], axis=1) for of in (rows, [r["doubled"] for r in rows])
    )
    said = np.array([row["forecast"]["interval_width"] for row in rows])
    unclear = [row for row in rows if row["verdict"] == "unclear"]
    return {
        "Pairs assessed again with twice the logs": len(rows),
        "Forecast width over the first, median": f"{np.median(said / now):.2f}",
        "Real width over the first, median": f"{np.median(then / now):.2f}",
        "Real width within a factor of 1.5 of the forecast": share(
            (np.abs(np.log(then / said)) <= np.log(1.5)).tolist()
        ),
        "Unclear at first": len(unclear),
        "Of those, forecast to turn better": round(
            sum(r["forecast"]["chance_better"] for r in unclear), 1
        ),
        "And turned better": sum(row["doubled"]["verdict"] == "better" for row in unclear),
    }


def show(columns):
    print("\n| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for name in next(iter(columns.values())):
        print("|", " | ".join([name, *(str(column[name]) for column in columns.values())]), "|")


def main():
    tasks = list(read())
    rows = [row for task in tasks for row in task.rows]
    groups = {name: [t for t in tasks if t.source in GROUPS[name]] for name in GROUPS}
    groups["unseen plants"] = [task for task in tasks if task.family in UNSEEN]
    show({name: summary(own) for name, own in ({"all": tasks} | groups).items() if own})
    show({name: summary([t for t in tasks if t.family == name]) for name in FAMILIES})
    show({"trained": verdicts([row for row in rows if row["policy"].startswith("trained")])})
    show({"forecast": forecasts(rows)})


if __name__ == "__main__":
    main()
