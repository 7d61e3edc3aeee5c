"""A result in words and printed numbers, shared by the page and the terminal."""

import math
from datetime import timedelta
from itertools import groupby

from adaptlam.runs.results import (
    USELESS,
    Calibration,
    ComparisonRow,
    Estimate,
    Interval,
    MixPrediction,
    Prediction,
    Recommendation,
    Result,
    ScoreSummary,
    Searched,
    SourceReview,
    best,
)
from adaptlam.settings.candidate import CORRECTED, PLAIN, Rule
from adaptlam.settings.groups import DIRECT

BASELINES = {0.0: "the target alone", 0.5: "equal weights", 1.0: "the source alone"}
TIES = {True: "tied", False: "worse", None: "unclear"}
MEASURES = {"rollouts": "return", "offline": "estimated return", "custom": "score", None: "return"}
OFFLINE = (
    "These scores are estimates, not measurements: with no environment, each is {}, grounded in a "
    "held-out third of the target's data."
)
BY_MODEL = "an episode's return in a model of the target"
BY_FITTED_Q = "a discounted return by fitted Q evaluation"
ERRORS = (
    "An error is that of predicting one step of held-out target episodes: 0 is exact, and 1 is no "
    "better than guessing the average."
)
UNFAMILIAR = 0.1
OVER_LIMIT = "No candidate is shown to be within the cost limit, the saved policy included."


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
    """Small enough to show the differences between rows, however large the scores are."""
    scores = [row.score for row in result.comparison if row.score is not None] or [1]
    size = max(map(abs, scores))
    return (
        min(size, max(10 * (max(scores) - min(scores)), size / 1000))
        if len(set(scores)) > 1
        else size
    )


def mix(row: ScoreSummary) -> str:
    """A row's λ, for a table."""
    return f"mean {weight(row.lam)}" if row.schedule and len(row.schedule) > 1 else weight(row.lam)


def titled(row: ComparisonRow) -> str:
    """A row's name, with its method where the name leaves that out."""
    named = row.method == PLAIN or row.name.endswith(row.method)
    return row.name if named else f"{row.name}, {row.method}"


def label(row: ComparisonRow) -> str:
    """What a row was trained with, for a sentence."""
    if row.rule == Rule.ADAPTIVE:
        return f"adaptive λ (mean {weight(row.lam)})"
    if row.schedule and len(row.schedule) > 1:
        return f"a schedule of λ (mean {weight(row.lam)}){on_sources(row.method, row.shares)}"
    others = f" with {settings(row)}" if row.settings else ""
    return f"λ = {weight(row.lam)}{on_sources(row.method, row.shares) if row.lam else ''}{others}"


def on_sources(method: str, shares: tuple[float, ...]) -> str:
    """What a λ is the weight of, where that is not one source as given."""
    if method == PLAIN and not shares:
        return ""
    state = {PLAIN: "", CORRECTED: "corrected "}.get(method, f"{method}-prepared ")
    return f" on the {state}" + (f"sources, split {split(shares)}" if shares else "source")


def split(shares: tuple[float, ...]) -> str:
    return " : ".join(f"{100 * share:.0f}" for share in shares)


def settings(row: ScoreSummary) -> str:
    return _listed([f"{name} {value:.3g}" for name, value in row.settings.items()])


def leads(row: ComparisonRow, result: Result) -> bool:
    top = best(result.comparison)
    return top is not None and row.policy_name == top.policy_name


def is_kept(row: ComparisonRow, result: Result) -> bool:
    return result.policy is not None and row.name == result.policy.candidate


def is_marked(row: ComparisonRow, result: Result) -> bool:
    """A table marks what to use. Estimates and a cost limit can put that below the top score."""
    return is_kept(row, result) if _passes_over_best(result) else leads(row, result)


def _passes_over_best(result: Result) -> bool:
    return any(is_kept(row, result) and not leads(row, result) for row in result.comparison)


def standing(row: ComparisonRow, result: Result) -> str:
    if not row.seeds:
        return "diverged"
    if row.score is None:
        return "not scored"
    words = "best" if leads(row, result) else TIES[row.tied_with_best]
    if _passes_over_best(result):
        words = "highest" if leads(row, result) else words
        words = f"recommended, {words}" if is_kept(row, result) else words
    return f"{words}, {len(row.diverged)} diverged" if row.diverged else words


def verdict(result: Result) -> str:
    """The outcome in one sentence."""
    if (policy := result.policy) and (result.tried_several or _limited(result)):
        return f"Kept '{policy.candidate}', with λ = {weight(policy.lam)}."
    if (top := best(result.comparison)) is None:
        first, *rest = sorted(result.comparison, key=lambda row: row.lam)
        trained = _listed([label(first), *(weight(row.lam) for row in rest)])
        if result.assessment and result.assessment.basis == "model":
            return f"Trained {trained}."
        return f"Trained {trained}; nothing was scored."
    measure = MEASURES[result.scoring]
    article = "an" if result.scoring == "offline" else "a"
    returned = f"{article} {measure} of {number(top.score, score_scale(result))}"
    others, name = [row for row in result.comparison if not leads(row, result)], label(top)
    opening = name if name[0] == "λ" else name[0].upper() + name[1:]
    if not others:
        return f"{opening} gives {returned}."
    kept = next((row for row in result.comparison if is_kept(row, result)), None)
    advised = kept and kept.rule.is_advice
    if result.scoring == "offline" and kept and advised:
        advice = f"use the calibrated prediction, {label(kept)}"
        if all(row.tied_with_best is not False for row in others):
            return f"The offline estimates cannot separate the candidates, so {advice}."
        return f"No offline estimate is clearly above the prediction's, so {advice}."
    if all(row.tied_with_best for row in others):
        return f"No λ can be told from the others here; {name} led with {returned}."
    beaten = {_baseline(row) for row in others if row.tied_with_best is False}
    named = [words for words in BASELINES.values() if words in beaten]
    alone = f" ({_baseline(top)})" if _baseline(top) else ""
    ahead = f", clearly ahead of {_listed(named)}" if named else ""
    return f"{opening}{alone} did best, with {returned}{ahead}."


def saved(result: Result) -> str:
    """The one λ that the report names as the policy's."""
    if row := next((row for row in result.comparison if is_kept(row, result)), None):
        return f"The saved policy has {label(row)}."
    return verdict(result)


def warnings(result: Result) -> list[str]:
    """Each once, and without the one that the verdict's headline gives."""
    return [line for line in dict.fromkeys(result.warnings) if line != OVER_LIMIT]


def candidates(result: Result) -> list[list[str]]:
    """The table of a job that tried several learners, with its headings first."""
    rows, scale = result.comparison, score_scale(result)
    table = [["Candidate", "λ"], *([row.name, mix(row)] for row in rows)]
    if best(rows):
        cells = [[number(row.score, scale)] for row in rows]
        cells.insert(0, [MEASURES[result.scoring].capitalize()])
    elif gains := [abs(row.gain) for row in rows if row.gain]:
        scale = max(gains)
        cells = [[number(row.gain, scale), span(row.gain_interval, scale)] for row in rows[1:]]
        cells[:0] = [["Gain over the first", "90% interval"], ["", ""]]
    else:
        cells = [[] for _ in table]
    marks = ["", *("kept" if is_kept(r, result) else "" if r.seeds else "diverged" for r in rows)]
    return [[*a, *b, mark] for a, b, mark in zip(table, cells, marks, strict=True)]


def sources(result: Result) -> list[SourceReview]:
    """With their weights in the saved policy, and the best first."""
    rows, kept = [*result.predicted.sources] if result.predicted else [], result.policy
    if kept and rows:
        both = zip(rows, kept.shares or (1 / len(rows),) * len(rows), strict=True)
        rows = [row.model_copy(update={"weight": kept.lam * share}) for row, share in both]
    return sorted(
        rows, key=lambda row: (row.verdict == USELESS, row.corrected_error or 0, -row.weight)
    )


def learner(algo: str) -> str:
    return {"bc": "the clone", "model": "the model learner"}.get(algo, algo.upper())


def _limited(result: Result) -> bool:
    return result.assessment is not None and result.assessment.max_cost is not None


def _baseline(row: ComparisonRow) -> str | None:
    usual = row.method == PLAIN and not (row.schedule or row.settings)
    return BASELINES.get(row.lam) if usual else None


def findings(result: Result) -> list[str]:
    return choosing(result) + outcome(result)


def outcome(result: Result) -> list[str]:
    """What to know of the saved policy."""
    lines = [_kept(result, row) for row in result.comparison if is_kept(row, result)]
    if result.tried_several and result.algo not in DIRECT:
        lines.append(f"Its discount γ is {result.gamma:g}.")
    return lines + memory(result)


def choosing(result: Result) -> list[str]:
    """How the prediction and the search fared."""
    estimate = BY_MODEL if result.scorer == "model" else BY_FITTED_Q
    lines = [OFFLINE.format(estimate)] if result.scoring == "offline" else []
    if result.predicted and (search := result.searched):
        predicted, calibrated, searched = (
            result.row(rule) for rule in (Rule.PREDICTED, Rule.CALIBRATED, Rule.SEARCHED)
        )
        assert predicted and calibrated and searched
        lines.append(
            f"The prediction by Corollary 2, {label(predicted)}, {_fate(predicted, result)}. "
            f"It took {result.predicted.cost.gradient_steps:,} gradient steps and no episodes."
        )
        lines.append(
            f"The calibrated prediction, {label(calibrated)}, {_fate(calibrated, result)}."
        )
        for rule, title in (
            (Rule.PREDICTED, "Corollary 2"),
            (Rule.CALIBRATED, "the calibrated prediction"),
        ):
            if after := result.row(rule, CORRECTED):
                lines.append(f"After correcting, {title}, {label(after)}, {_fate(after, result)}.")
        spent = f" and {search.cost.target_episodes:,} episodes" if result.env else ""
        lines.append(
            f"The search's choice, {label(searched)}, {_fate(searched, result)}. "
            f"It took {search.cost.gradient_steps:,} gradient steps{spent}."
        )
        formula = result.row(Rule.PREDICTED, searched.method) or predicted
        if formula.lambda_error is not None:
            lines[-1] += f" It is {formula.lambda_error:.2f} from Corollary 2's λ."
        if flat := _flat(search):
            lines[-1] += f" As far as its trials show, {_any_will_do(flat)}"
        if search.warm_start:
            lines[-1] += " The search started from the prediction, so it is no independent check."
        if search.settings:
            lines[-1] += " The other rows kept the usual settings, so more than λ differs."
        if (advice := result.predicted.recommended) and advice.reason:
            lines.append(advice.reason)
    elif result.predicted and not result.tried_several:
        lines += predictions(result.predicted)
    return lines


def _flat(search: Searched) -> Interval | None:
    """The unbroken run of trials around the winner that the search could not tell from it."""
    way = search.method, search.shares, search.settings
    curve = [t for t in search.trials if (t.method, t.shares, t.settings) == way and not t.schedule]
    for tied, trials in groupby(curve, key=lambda trial: trial.tied_with_best):
        lambdas = [trial.lam for trial in trials]
        if tied and lambdas[0] < lambdas[-1] and search.lam in lambdas:
            return lambdas[0], lambdas[-1]
    return None


def memory(found: Result | Prediction) -> list[str]:
    """What the policy remembers, and the dead times that the datasets show."""
    lines = []
    for late in found.dead_times:
        time = f" ({timedelta(seconds=late.seconds)})" if late.seconds else ""
        lines.append(
            f"In {late.data}, {late.action} reaches {late.column} after a dead time of "
            f"{_steps(late.steps)}{time}."
        )
    if found.memory:
        lines.append(
            f"The policy remembers {_steps(found.memory)}. Reset it at the start of each episode."
        )
    return lines


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"


def predictions(prediction: Prediction) -> list[str]:
    """The recommendation where a choice was made, then λ for each state of the source."""
    advice = prediction.recommended
    lines = [recommendation(advice)] if advice and advice.reason else []
    if prediction.corrected is None:
        return lines + lambdas(prediction)
    for state, found in (("As given", prediction), ("Corrected", prediction.corrected)):
        lines.append(f"{state}: {' '.join(lambdas(found))}")
    return lines


def recommendation(advice: Recommendation) -> str:
    if not advice.lam:
        return f"Recommended: train on the target alone. {advice.reason}"
    on = on_sources(advice.method, advice.shares) or " on the source as given"
    return f"Recommended: λ = {weight(advice.lam)}{on}. {advice.reason}"


def lambdas(prediction: MixPrediction) -> list[str]:
    lines = [f"Corollary 2 gives λ = {weight(prediction.lam)} ({_interval(prediction.interval)})."]
    if calibrated := prediction.calibrated:
        line = f"Calibrated, λ = {weight(calibrated.lam)} ({_interval(calibrated.interval)}). "
        if calibrated.start is not None:
            line += f"That is no prediction: past jobs only adjust a fixed {calibrated.start:g}. "
        if calibrated.flat:
            line += f"As far as past jobs show, {_any_will_do(calibrated.flat)} "
        lines.append(line + basis(calibrated))
    return lines


def _any_will_do(ends: Interval) -> str:
    return f"any λ from {weight(ends[0])} to {weight(ends[1])} will do."


def basis(calibrated: Calibration) -> str:
    """What the calibration rests on."""
    used = calibrated.history
    if calibrated.familiarity < UNFAMILIAR:
        return "No known job has similar data and choices, so past jobs had little or no effect."
    if not used.entries:
        return "It rests on the example jobs that come with adaptlam, and on none of yours."
    jobs = "1 past job" if used.entries == 1 else f"{used.entries:,} past jobs"
    return f"It rests on the example jobs that come with adaptlam, and on {jobs} of yours."


def choices(estimate: Estimate) -> str:
    beta = f"β = {estimate.beta:g}" if estimate.beta_given else "β estimated"
    return f"{estimate.method}, {estimate.form}, {beta}"


def disagreement(prediction: Prediction) -> str:
    lambdas = [estimate.lam for estimate in prediction.alternatives]
    return (
        f"Over {len(lambdas)} choices of estimator, form and β, Corollary 2 gives λ from "
        f"{weight(min(lambdas))} to {weight(max(lambdas))}."
    )


def _interval(interval: Interval) -> str:
    return f"90% interval {weight(interval[0])} to {weight(interval[1])}"


def _kept(result: Result, row: ComparisonRow) -> str:
    policy, scale, found = result.policy, score_scale(result), result.assessment
    assert policy
    by = f" by {learner(row.algo)}" if row.algo else ""
    kept = f"The saved policy was trained{by} with {label(row)} and seed {policy.seed}"
    if _limited(result):
        kept += ", the best within the cost limit" * bool(found and found.within_limit)
    elif result.scoring == "offline":
        kept += ", on all the target's data"
        kept += (
            ""
            if found and found.basis != "logs"
            else ". Nothing has scored it, so try it with care"
        )
    kept += ". It draws its actions" * (policy.act == "drawn")
    if result.same_episodes:
        kept += f". Its mean return over all the levels is {number(policy.score, scale)}"
    elif policy.score is not None:
        kept += f". On {policy.episodes} new episodes it returns {number(policy.score, scale)}"
        kept += f" (95% interval {span(policy.interval, scale)})" if policy.interval else ""
    return f"{kept}."


def _fate(row: ComparisonRow, result: Result) -> str:
    scale = score_scale(result)
    if row.score is None:
        return "got no score on any fresh seed"
    if leads(row, result):
        return "did best"
    if row.regret is None:
        return "lost more seeds than the best, which ranks it lower"
    lost = f"loses {number(row.regret, scale)} in {MEASURES[result.scoring]} against the best"
    if row.tied_with_best is None:
        return f"{lost}, with too few seeds for an interval"
    reading = "within noise" if row.tied_with_best else "beyond noise"
    return f"{lost} (95% interval {span(row.regret_interval, scale)}), which is {reading}"


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
