"""Finding a policy in a run directory."""

from pathlib import Path

from adaptlam.errors import InputError
from adaptlam.runs import rundir
from adaptlam.runs.results import Result
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.trials import TrialRow, candidate_of
from adaptlam.settings.candidate import PLAIN
from adaptlam.training.policies.policy import Policy, read_policy
from adaptlam.training.policies.ranges import inferred

# Lets a λ be named as the summary prints it.
LAMBDA_TOLERANCE = 5e-3


def load_policy(path: str | Path, *, lam: float | None = None, seed: int | None = None) -> Policy:
    """The policy that a run chose, or the one trained with `lam` and `seed`.

    `path` is a run directory, or a .safetensors file from one.
    """
    if Path(path).expanduser().is_file():
        if lam is not None or seed is not None:
            raise InputError(f"{path} is a single policy. Give lam and seed with a run directory.")
        return read_policy(Path(path).expanduser())
    run = RunDir(path)
    result = run.result()
    rows = list(result.comparison)
    if lam is None and result.policy:
        if seed in (None, result.policy.seed):
            policy = stored_policy(run, rundir.POLICY)
            policy.assessment = result.assessment
            return _with_ranges(policy, result, result.policy.method)
        lam, rows = result.policy.lam, [r for r in rows if r.name == result.policy.candidate]
    wanted = -1.0 if lam is None else lam
    # At one λ, the policy that was trained with just that comes first, and then the run's own way.
    kept = result.policy.method if result.policy else PLAIN
    rows.sort(
        key=lambda r: (bool(r.schedule or r.settings), r.algo != result.algo, r.method != kept)
    )
    row = min(rows, key=lambda r: abs(r.lam - wanted))
    if abs(row.lam - wanted) > LAMBDA_TOLERANCE:
        trained = ", ".join(f"{value:.3g}" for value in sorted({c.lam for c in result.comparison}))
        raise InputError(
            f"{path} has policies for λ = {trained}. Name one of those with lam=, or give the "
            f"path of a file in {run}/{rundir.POLICIES}."
        )
    seeds = sorted(row.seeds, key=lambda s: -row.seed_scores.get(s, 0))
    if not seeds or (seed is not None and seed not in seeds):
        raise InputError(
            f"{path} has no such policy: at λ = {row.lam:.3g} it has seeds {sorted(seeds)}."
        )
    chosen = seeds[0] if seed is None else seed
    if not run.has(name := rundir.policy_file(row.policy_name, chosen)):
        raise InputError(
            f"{run}/{name} has been deleted. To train it again, remove {run}/{rundir.RESULT} and "
            "repeat the run's command."
        )
    return _with_ranges(stored_policy(run, name), result, row.method)


def _with_ranges(policy: Policy, result: Result, method: str) -> Policy:
    """Where its file has no ranges, those that its run can vouch for."""
    policy.source_as_given = method == PLAIN and len(result.source_names) == 1
    if result.assessment and not policy.ranges:
        policy.ranges = inferred(result.assessment, policy.lam, policy.source_as_given)
    return policy


def policy_file(row: TrialRow, seed: int) -> str:
    return rundir.policy_file(candidate_of(row.point).policy_name, seed)


def stored_policy(run: RunDir, name: str) -> Policy:
    with run.folder.fetched(name) as file:
        return read_policy(file, f"{run}/{name}")
