import os
import re
import subprocess

from adaptlam.report import replay, wording
from adaptlam.report.page import write_report
from adaptlam.runs import rundir
from adaptlam.runs.assessment import Assessment, Replay
from adaptlam.runs.results import Calibration, ChosenPolicy, Cost, Prediction, Result, Score
from adaptlam.runs.trials import CurvePoint, Round
from adaptlam.scoring import summaries
from adaptlam.settings.candidate import Candidate, Contender, Rule
from adaptlam.settings.spec import make_spec
from tuners.history import History, Point, Row

NAMED = {
    "predicted": 0.3,
    "searched": 0.2,
    "target only": 0,
    "equal weights": 0.5,
    "source only": 1,
}


ESTIMATE = {"lam": 0.3, "varsigma": 3, "xi": 7, "beta": 1}
ESTIMATE |= {"method": "held-out", "form": "mean", "beta_given": False}
USED = {"origin": "none", "entries": 0, "digest": "", "prior": ""}
PREDICTION = Prediction(
    **ESTIMATE,
    interval=(0.2, 0.4),
    overlap=1,
    shortfall_lambda=None,
    alternatives=[ESTIMATE, ESTIMATE | {"lam": 0.75, "form": "max"}],
    calibrated=Calibration(lam=0.3, interval=(0.1, 0.5), familiarity=1, history=USED),
)


def result(scores, warnings=()):
    rows = []
    for lam, by_seed in zip(NAMED.values(), scores, strict=True):
        details = Round(
            step=5,
            curve=CurvePoint(mean_return=1, losses={"td": 1}),
            scores={seed: Score(value=score) for seed, score in enumerate(by_seed)},
        )
        rows.append(Row(0, 1, Point(lam), sum(by_seed), details))
    history, seeds = History(rows), range(len(scores[0]))
    lambdas = NAMED | {"calibrated": 0.3}
    named = [Contender(name, Rule(name), Candidate(lam)) for name, lam in lambdas.items()]
    return Result(
        format=1,
        command="tune",
        algo="cql",
        env="Rig-v0",
        target_transitions=10,
        source_transitions=100,
        episodes=5,
        scoring="rollouts",
        predicted=PREDICTION,
        searched=summaries.searched(history, make_spec({}), seeds)[1],
        comparison=summaries.comparison(history, named, seeds, {}),
        policy=None,
        total_cost=Cost(),
        warnings=warnings,
    )


PEAKED = [[88, 101, 108], [90, 100, 110], [10, 21, 29], [95, 90, 100], [0, 9, 21]]


def test_the_verdict_claims_only_what_the_intervals_show():
    assert wording.verdict(result(PEAKED)) == (
        "λ = 0.2 did best, with a return of 100, clearly ahead of "
        "the target alone and the source alone."
    )
    assert "within noise" in wording.findings(result(PEAKED))[0]


def test_a_search_names_the_stretch_of_trials_that_tie_with_its_winner():
    assert "any λ from 0.2 to 0.5 will do" in " ".join(wording.findings(result(PEAKED)))
    sharp = result([[10, 21, 29], [90, 100, 110], [10, 21, 29], [0, 9, 21], [0, 9, 21]])
    assert "will do" not in " ".join(wording.findings(sharp))


def test_a_missed_prediction_is_called_a_loss():
    missed = result([[40, 51, 59], *PEAKED[1:]])
    assert re.search("loses 50 in return.*beyond noise", wording.findings(missed)[0])


def test_a_flat_curve_is_a_result():
    assert wording.verdict(result([[5, 9], [9, 6], [7, 7], [6, 8], [8, 6.5]])).startswith(
        "No λ can be told"
    )


def test_offline_scores_are_called_estimates_and_a_tie_defers_to_the_prediction():
    offline = {
        "scoring": "offline",
        "policy": ChosenPolicy(candidate="calibrated", lam=0.3, seed=0),
    }
    flat = result([[5, 9], [9, 6], [7, 7], [6, 8], [8, 6.5]]).model_copy(update=offline)
    assert re.search("cannot separate.*calibrated prediction, λ = 0.3", wording.verdict(flat))
    assert "estimates, not measurements" in wording.findings(flat)[0]


def test_the_table_marks_the_row_that_the_headline_advises(tmp_path):
    kept = ChosenPolicy(candidate="calibrated", lam=0.3, seed=0)
    run = rundir.RunDir(tmp_path)
    run.write(
        rundir.RESULT, result(PEAKED).model_copy(update={"scoring": "offline", "policy": kept})
    )
    write_report(run)
    page = (tmp_path / rundir.REPORT).read_text()
    table = page.partition('id="comparison"')[2].partition("</table>")[0]
    assert "use the calibrated prediction, λ = 0.3" in page
    assert re.findall(r'<tr class="best">\s*<td>(.*)</td>', table) == ["calibrated"]
    standings = re.findall(r'<td class="left">(.*)</td>', table)
    assert (standings[1], standings[-1]) == ("highest", "recommended, tied")


def test_one_seed_gives_no_claim():
    assert "clearly" not in wording.verdict(result([[1], [9], [1], [1], [1]]))


def test_numbers():
    assert [wording.number(x) for x in (-1234.5, 0.012345, 0, None)] == [
        "−1,234",
        "0.0123",
        "0.00",
        "–",
    ]
    assert [wording.weight(x) for x in (0, 0.5, 0.9975, 1)] == ["0", "0.5", "0.9975", "1"]


def test_the_page_in_a_browser(tmp_path, chromium):
    run = rundir.RunDir(tmp_path)
    run.write(rundir.RESULT, result(PEAKED, ["<script>document.title='hijacked'</script>.npz"]))
    write_report(run)
    page = (tmp_path / rundir.REPORT).read_text()
    assert set(re.findall(r'(?:src|href)="([^":]*)', page)) == {"data"}

    probe = "document.title += ' drew ' + [...document.images].filter(i => i.naturalWidth).length"
    (tmp_path / "probe.html").write_text(f"{page}<script>onload = () => {{ {probe} }}</script>")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    line = [chromium, *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]
    line += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(line, capture_output=True, text=True, timeout=90, check=True).stdout
    assert "<title>adaptlam: CQL on Rig-v0 drew 3</title>" in dom
    assert re.search(r"<body>\s*<h1[^>]*>λ = 0.2 did best", dom)
    shown, folded = dom.split('<details id="theory">')
    assert (
        "Return against λ" in shown and "Corollary 2" not in shown and shown.count("hijacked") == 1
    )
    assert "Corollary 2 gives λ from 0.3 to 0.75" in folded
    assert re.findall("<h3>(.*)</h3>", folded) == [
        "Estimated bias and variance",
        "Learning curves",
        "Regret and cost",
    ]


def test_a_measurement_and_an_actuator_lie_on_a_time_axis():
    shown = Replay(column="level", logged=(0, 2, 1, 1), predicted=(), policy=(4, 4, 4, 4))
    panel = replay.panel(shown, ("setpoint", "logged", "policy"), period=1800)
    assert (panel.levels[0], panel.levels[-1]) == ((100, "0"), (0, "4"))
    assert (panel.unit, panel.times) == ("hours", [(0, "0"), (50, "1"), (100, "2")])
    assert panel.lines["logged"] == "25.00,100.0 50.00,50.0 75.00,75.0 100.00,75.0"
    held = replay.panel(shown.model_copy(update={"kind": "action"}), ("logged", "policy"), None)
    assert held.lines["logged"].startswith("0.00,100.0 25.00,100.0 25.00,50.0 50.00,50.0")


def test_with_a_cost_limit_only_the_saved_policy_s_lambda_is_named(tmp_path):
    known = {"reasons": (), "advice": "", "estimate": -1245.4, "interval": (-1300, -1200)}
    known |= {"logged": -1301.6, "horizon": 9, "basis": "model", "target": "logs", "max_cost": 1}
    found = Assessment(verdict="better", within_limit=False, **known)
    kept = {"policy": ChosenPolicy(candidate="equal weights", lam=0.5, seed=0), "assessment": found}
    run = rundir.RunDir(tmp_path)
    run.write(
        rundir.RESULT,
        result(PEAKED, [wording.OVER_LIMIT, "Cold.", "Cold."]).model_copy(update=kept),
    )
    write_report(run)
    shown = (tmp_path / rundir.REPORT).read_text().split('<details id="theory">')[0]
    assert set(re.findall(r"λ = (\d[\d.]*\d)", shown)) == {"0.5"}
    assert (shown.count("cost limit"), shown.count("Cold.")) == (1, 1)
    assert "<td>−1,302</td><td>−1,245</td><td>+57</td>" in shown
