"""A result in words and printed numbers, shared by the page and the terminal."""

import math

from adaptlam.results import Candidate, Interval, Result

BASELINES = {0.0: "the target alone", 0.5: "equal weights", 1.0: "the source alone"}
TIES = {True: "tied", False: "worse", None: "unclear"}


def number(value: float | None, scale: float | None = None) -> str:
    """`value`, with the decimals that give `scale` three significant figures."""
    if value is None:
        return "–"
    size = abs(scale or value) or 1
    if size < 1e-4 or size >= 1e9:
        return f"{value:.3g}".replace("-", "−")
    decimals = max(0, 2 - math.floor(math.log10(size)))
    return f"{round(value, decimals) + 0:,.{decimals}f}".replace("-", "−")


def span(interval: Interval | None, scale: float | None = None) -> str:
    if interval is None:
        return "–"
    return f"{number(interval[0], scale)} to {number(interval[1], scale)}"


def weight(lam: float) -> str:
    """Two decimals, or more where rounding would pass a mix off as 0 or 1."""
    text = f"{lam:.2f}"
    if float(text) in (0, 1) and lam not in (0, 1):
        text = f"{lam:.4f}"
    return text.rstrip("0").rstrip(".")


def score_scale(result: Result) -> float:
    return max((abs(row.score or 0) for row in result.comparison), default=1)


def best(result: Result) -> Candidate | None:
    scored = [row for row in result.comparison if row.score is not None]
    return max(scored, key=lambda row: row.score or 0, default=None)


def standing(row: Candidate, result: Result) -> str:
    top = best(result)
    if not row.seeds:
        return "diverged"
    if top is None or row.score is None:
        return "not scored"
    words = "best" if row.lam == top.lam else TIES[row.tied_with_best]
    return f"{words}, {len(row.diverged)} diverged" if row.diverged else words


def verdict(result: Result) -> str:
    """The outcome in one sentence."""
    top, lambdas = best(result), sorted({row.lam for row in result.comparison})
    if top is None:
        trained = _listed([weight(lam) for lam in lambdas])
        return f"Trained λ = {trained}; with no environment, nothing was scored."
    returned = f"a return of {number(top.score, score_scale(result))}"
    others = [row for row in result.comparison if row.lam != top.lam]
    if not others:
        return f"λ = {weight(top.lam)} gives {returned}."
    if all(row.tied_with_best for row in others):
        return f"No λ can be told from the others here; λ = {weight(top.lam)} led with {returned}."
    beaten = {row.lam for row in others if row.tied_with_best is False}
    named = [words for lam, words in BASELINES.items() if lam in beaten]
    alone = f" ({BASELINES[top.lam]})" if top.lam in BASELINES else ""
    ahead = f", clearly ahead of {_listed(named)}" if named else ""
    return f"λ = {weight(top.lam)}{alone} did best, with {returned}{ahead}."


def findings(result: Result) -> list[str]:
    """How prediction and search fared, and which policy was kept."""
    rows, scale = {row.name: row for row in result.comparison}, score_scale(result)
    lines = []
    if result.predicted and result.searched:
        predicted, searched = rows["predicted"], rows["searched"]
        lines.append(
            f"The prediction, λ = {weight(predicted.lam)}, {_fate(predicted, result)}. "
            f"It took {result.predicted.cost.gradient_steps:,} gradient steps and no episodes."
        )
        lines.append(
            f"The search's choice, λ = {weight(searched.lam)}, {_fate(searched, result)}. "
            f"It took {result.searched.cost.gradient_steps:,} gradient steps and "
            f"{result.searched.cost.target_episodes:,} episodes. "
            f"The two λ are {abs(predicted.lam - searched.lam):.2f} apart."
        )
    if policy := result.policy:
        kept = f"The saved policy was trained with λ = {weight(policy.lam)} and seed {policy.seed}"
        if result.same_episodes:
            kept += f". Its mean return over all the levels is {number(policy.score, scale)}"
        elif policy.score is not None:
            kept += f". On {result.episodes} new episodes it returns {number(policy.score, scale)}"
            kept += f" (95% interval {span(policy.interval, scale)})" if policy.interval else ""
        lines.append(f"{kept}.")
    return lines


def _fate(row: Candidate, result: Result) -> str:
    top, scale = best(result), score_scale(result)
    if top is None or row.score is None:
        return "diverged on every fresh seed"
    if row.lam == top.lam:
        return "did best"
    lost = f"loses {number(row.regret, scale)} in return against the best"
    if row.tied_with_best is None:
        return f"{lost}, with too few seeds for an interval"
    reading = "within noise" if row.tied_with_best else "a real loss"
    return f"{lost} (95% interval {span(row.regret_interval, scale)}), which is {reading}"


def _listed(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
