"""The tables of the stored results on target-gym's plants."""

import numpy as np

from experiments.outside.plants import DESIGN, PLANTS
from experiments.outside.runs import DRAWS, parser, read

# A gain is clear, and a loss large, at these shares of the PID's return.
CLEAR_GAIN, LARGE_LOSS = 0.02, 0.05
RIVALS = {"auto": "Default", "bc": "Clone", "iql": "IQL", "td3bc": "TD3+BC"}


def row(*cells):
    print("|", " | ".join(f"{x:,.0f}" if isinstance(x, float) else str(x) for x in cells), "|")


def main():
    given = parser(__doc__).parse_args()
    suite, first = given.suite, min(DRAWS[given.suite])
    cases, shares = [], {}
    row("Plant", "PID", "MPC", "Model", "No noise", *RIVALS.values(), "d3rlpy", "Travel", "Better")
    for name in DESIGN if suite == "design" else PLANTS:
        found = read(suite, name, given.out)
        pid, lead = found["pid"]["return"], np.diff(found["pid"]["recorded"]).item()
        own = [found[f"model {draw}"] | {"pid": pid} for draw in DRAWS[suite]]
        cases += own
        *noisy, quiet = returns = [case["return"] for case in own]
        shares[name] = (np.mean(returns) - pid) / lead
        model = f"{np.mean(noisy):,.0f} ({min(noisy):,.0f} to {max(noisy):,.0f})"
        others = [found.get(f"{algo} {first}", {}).get("return", "") for algo in RIVALS]
        others.append(max(found.get("d3rlpy", {}).values(), default=""))
        travel = np.mean([case["move"] for case in own]) / found["pid"]["move"]
        better = sum(case["verdict"] == "better" for case in own)
        row(name, pid, pid + lead, model, quiet, *others, f"{travel:.2g}", better)
        for key in found.keys() & {"wrong mpc", "timing"}:
            print(f"  {key}: {found[key]}")

    def count(title, among, holds):
        print(f"{title}: {sum(map(holds, among))} of {len(among)}")

    def gain(case):
        return case["return"] / case["pid"] - 1

    def called(case):
        return case["verdict"] == "better"

    def covered(case):
        return case["interval"][0] <= case["by formula"] <= case["interval"][1]

    count("Plants on which it beats the PID", [*shares.values()], lambda share: share > 0)
    for title, names in (("all", shares), ("unseen", shares.keys() - DESIGN)):
        median = np.median([shares[name] for name in names])
        print(f"Median share of the MPC's lead, {title}: {median:.2f}")
    far_below = [case for case in cases if gain(case) < -LARGE_LOSS]
    count("Cases far below the PID called worse", far_below, lambda c: c["verdict"] == "worse")
    count("Cases below the PID that are called better", [c for c in cases if gain(c) < 0], called)
    count("Clear gains called better", [c for c in cases if gain(c) > CLEAR_GAIN], called)
    count("Intervals that hold the truth", cases, covered)
    count("The same, unless unknown", [c for c in cases if c["verdict"] != "unknown"], covered)
    print("Most megabytes:", max(case["megabytes"] for case in cases))


if __name__ == "__main__":
    main()
