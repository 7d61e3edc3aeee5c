"""Remove each safeguard of the verdict in a copy of the code, and check that a test then fails."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
QUICK, VESSEL = "tests/scoring/test_safeguards.py", "tests/scoring/test_misleading.py"
PLANT, SOURCES = "tests/scoring/test_assessment.py", "tests/dynamics/test_excitation.py"
STEP_LOGS = "tests/dynamics/test_placeholders.py"
# For each file under adaptlam: the text to change, what to put there, and the tests to run.
REMOVALS = {
    "assessment/verdict.py": [("<= MARGIN * gain.half_width", "<= gain.half_width", QUICK)],
    "assessment/estimates.py": [
        ("np.sqrt(jackknife + ", "np.sqrt(", QUICK),
        (" + np.square(totals.shifts).mean()", "", QUICK),
        ("(WIDENING * change)", "(0)", QUICK),
    ],
    "assessment/baseline.py": [("(PER_STEP_IMITATED * ", "(0 * ", QUICK)],
    "dynamics/perturbations.py": [
        ("(MIN_PRIOR + ", "(", QUICK),
        (" + PER_BIAS * ", " + 0 * ", QUICK),
    ],
    "assessment/wear.py": [("rest), first)", "rest), 0)", QUICK)],
    "dynamics/episodes.py": [
        ("if target.tripped.any():", "if False:", VESSEL),
        ("if limit := target.time_limit:", "if limit := 0:", PLANT),
    ],
    "assessment/assessor.py": [
        ('trusted = not failures_if("unclear")', "trusted = True", PLANT),
        ("self._model_failures if played.missing.any() else []", "[]", VESSEL),
    ],
    "assessment/checks.py": [
        ("error > MAX_REPLAY_ERROR", "False", QUICK),
        ("> MAX_ENDING_LOSS * constant", "> np.inf", VESSEL),
        ("if limit and ", "if False and ", VESSEL),
        ("(actions.excitation.contradicted)", "([])", VESSEL),
        ("shares > limit", "shares > 1", VESSEL),
        ("MAX_UNTRIED_CHOICE if", "MAX_UNTRIED if", QUICK),
        ("if lost or ", "if ", VESSEL),
        ("delayed or ", "", QUICK),
        ("moved and actions.silent[j]", "False", VESSEL),
        ('if apparent == "better" and gain.interval[0] <= 0', "if False", VESSEL),
        ("outside > MAX_OUTSIDE", "False", QUICK),
        ("g.share > MAX_UNCOVERED", "False", VESSEL),
    ],
    "assessment/actions.py": [
        ("[weak - 1, none, -weak]", "[weak - 1, none, none]", QUICK),
        ("[strong - 1, none, strong]", "[strong - 1, none, none]", QUICK),
        ("[none, late, none]", "[none, none, none]", QUICK),
        ("self._coded(actions) & self.silent", "self._coded(actions) & False", VESSEL),
    ],
    "dynamics/excitation.py": [
        ("RESPONSE_PRIOR * spread", "0 * spread", SOURCES),
        ("np.square(response) + misfit", "np.square(response)", SOURCES),
        ("[1 / in_logs.clip(MIN_KEPT)]", "[in_logs**0]", SOURCES),
        ("_span(error, direct)[1]", "_span(error, direct)[0]", SOURCES),
        ("RESPONSE_STEPS = 3", "RESPONSE_STEPS = 1", SOURCES),
        ("(least < MIN_KEPT) | ", "", SOURCES),
        (" | (_span(in_logs, reached)[0] < MIN_KEPT / 2)", "", SOURCES),
    ],
    "dynamics/endings.py": [("MAX_LIMITS = 8", "MAX_LIMITS = 0", VESSEL)],
    "dynamics/columns.py": [("sides[~known] = UNKNOWN", "pass", STEP_LOGS)],
    "data/transitions.py": [(" & (lengths[self.episode_ids] != self.time_limit)", "", VESSEL)],
}


def run(copy, *tests):
    """pytest's exit status, which is 1 if a test fails."""
    line = [sys.executable, "-m", "pytest", "--exitfirst", *tests]
    variables = os.environ | {"PYTHONPATH": str(copy), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(line, cwd=copy, env=variables, capture_output=True).returncode


def is_noticed(copy, name, old, new, tests):
    path = copy / "adaptlam" / name
    text = path.read_text()
    if text.count(old) != 1:
        raise SystemExit(f"{name} has '{old}' {text.count(old)} times. Bring this list up to date.")
    path.write_text(text.replace(old, new))
    status = run(copy, tests)
    path.write_text(text)
    return status == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=list(REMOVALS))
    names, missed = parser.parse_args().files, 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "code")
        shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.npz"))
        if run(copy, *{tests for name in names for *_, tests in REMOVALS[name]}):
            raise SystemExit("The tests fail with every safeguard in place. Mend them first.")
        for name in names:
            for old, new, tests in REMOVALS[name]:
                missed += not (noticed := is_noticed(copy, name, old, new, tests))
                print("noticed" if noticed else "MISSED ", name, old, flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
