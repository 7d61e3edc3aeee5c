"""Store finished Procgen studies as past jobs, write the prior for images, and score it.

    python -m experiments.pixels.prior [--tuning FOLDER] [--cpu FOLDER]

Each folder is the `--out` of `procgen_tuning.yaml` or `procgen_cpu.yaml`.
"""

import argparse
from itertools import groupby
from pathlib import Path

import numpy as np

from adaptlam import files
from adaptlam.prediction.history import calibration, entries
from adaptlam.prediction.history.entries import Entry, JobFeatures
from adaptlam.prediction.history.past_jobs import estimates_of
from adaptlam.prediction.theory.bounds import optimal_lambda
from adaptlam.runs.rundir import RunDir
from adaptlam.study.plan import read_plan
from adaptlam.study.work import Run, runs_of
from experiments.benchmark.store import publish
from experiments.plants.scores import with_interval

HERE = Path(__file__).parents[1]
STORED = HERE / "results/pixels"


def jobs_of(study, folder):
    """Each replicate's estimates, noise and all, beside its own curve."""
    plan, records = read_plan(HERE / f"procgen_{study}.yaml", {}), RunDir(folder)
    for cell in plan.cells():
        keys = (runs_of(plan, cell, replicate) for replicate in range(plan.replicates))
        table = [[records.read(f"runs/{key}.json", Run) for key in own] for own in keys]
        scores = np.array([[run.score for run in runs[:-1]] for runs in table])
        spread = (scores - scores.mean(axis=1, keepdims=True)).var(axis=0, ddof=1)
        for replicate, runs in enumerate(table):
            found = estimates_of(runs[-1].prediction)
            features = JobFeatures(
                algo=cell.algo,
                observation_kind="image",
                observation_size=64 * 64 * 3,
                action_kind="discrete",
                action_size=15,
                target_transitions=cell.target_size,
                source_transitions=plan.source_size,
                estimates={name: float(f"{value:.4g}") for name, value in found},
            )
            yield Entry(
                id=f"{cell.env} {cell.algo} {cell.source} {cell.target_size}/{replicate}",
                name=cell.env,
                features=features,
                curve=list(zip(plan.lambdas, scores[replicate].round(3).tolist(), strict=True)),
                noise=round(float(np.sqrt(spread.mean())), 3),
            )


def choices(job, known):
    """By rule, the λ for a job. The calibration has seen other games only."""
    found, others = job.features.estimates, [entry for entry in known if entry.name != job.name]
    calibrator = calibration.Calibrator(others, (), calibration.FOR_IMAGES)
    return {
        "Corollary 2": float(optimal_lambda(found.varsigma, found.xi, found.beta)),
        "calibrated": calibrator.calibrate(job.features, (0, 1)).lam,
    } | {f"λ = {lam:g}": lam for lam, _ in job.curve}


def scored(jobs, known):
    """Regret against each setting's best mean, reading returns off each replicate's curve."""
    lost, advised = {}, {}
    for setting, group in groupby(jobs, key=lambda job: job.id.partition("/")[0]):
        own = list(group)
        curves, picks = np.array([job.curve for job in own]), [choices(job, known) for job in own]
        advised[setting] = round(np.mean([pick["calibrated"] for pick in picks]), 2)
        for rule in picks[0]:
            earned = [np.interp(p[rule], *curve.T) for p, curve in zip(picks, curves, strict=True)]
            lost.setdefault(rule, []).append(curves[..., 1].mean(axis=0).max() - np.mean(earned))
    half = np.array(lost["λ = 0.5"])
    return {
        rule: {
            "regret": with_interval(np.mean, np.array(each)),
            "over that of 0.5": with_interval(
                lambda a, b: a.mean() / b.mean(), np.array(each), half
            ),
        }
        for rule, each in lost.items()
    } | {"calibrated λ": advised}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for study in ("tuning", "cpu"):
        parser.add_argument(f"--{study}", type=Path)
    STORED.mkdir(exist_ok=True)
    for study, folder in vars(parser.parse_args()).items():
        if folder:
            # The tuning jobs are the prior itself.
            path = calibration.IMAGE_PRIOR if study == "tuning" else STORED / "jobs.json"
            files.write(path, entries.to_text(list(jobs_of(study, folder))))
    known = entries.read(calibration.IMAGE_PRIOR)
    found = {"tuning levels": scored(known, known)}
    if (STORED / "jobs.json").exists():
        found["reporting levels"] = scored(entries.read(STORED / "jobs.json"), known)
    publish("pixels/regret", found)


if __name__ == "__main__":
    main()
