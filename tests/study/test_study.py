import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import adaptlam
from adaptlam import InputError
from adaptlam.progress import Progress
from adaptlam.runs.results import Cost
from adaptlam.study import claims
from adaptlam.study.document import Document
from adaptlam.study.findings import Findings, ReturnCurve
from adaptlam.study.plan import Cell, Reference, read_plan, read_references
from adaptlam.study.runner import Study
from tests.commands import invoke
from tests.samples import TINY, recorded

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
PLAN = {
    "name": "Pendulum",
    "target": {"max_episode_steps": 10},
    "sources": {"far": {"g": 2}, "near": {"g": 9}},
    "source_size": 200,
    "lambdas": [0, 0.3, 1],
    "replicates": 2,
    "settings": {name: x for name, x in TINY.items() if name != "algo"} | {"episodes": 2},
    "matrix": [
        {
            "envs": ["Pendulum-v1"],
            "algos": ["iql"],
            "sources": ["far", "near"],
            "target_sizes": [50, 80],
        }
    ],
}


def study(folder, **changes):
    (folder / "study.yaml").write_text(yaml.safe_dump(PLAN | changes, sort_keys=False))
    return Study(read_plan(folder / "study.yaml", {}), folder / "out", Progress())


def test_identical_work_is_listed_once_and_nothing_is_written(tmp_path):
    prepared = study(tmp_path)
    lambdas = [lam for task in prepared.tasks for lam in task.lambdas.values()]
    # λ = 0 is shared by the two sources, and λ = 1 by the two target sizes.
    assert [lambdas.count(lam) for lam in (0, 0.3, 1, None)] == [4, 8, 4, 8]
    assert "24 policies, 8 predictions, 6 datasets and 48 episodes" in prepared.cost()
    assert not (tmp_path / "out").exists()


def test_a_study_equals_separate_jobs_and_resumes(tmp_path, ray_cluster):
    findings = study(tmp_path).run()
    target = recorded("Pendulum-v1", 80, seed=2, max_episode_steps=10)
    options = PLAN["settings"] | {
        "env": "Pendulum-v1",
        "env_args": PLAN["target"],
        "algo": "iql",
        "seed": 1,
        "method": "plain",
        "average_last": 0,
    }
    source = recorded("Pendulum-v1", 200, g=9)
    alone = adaptlam.train(target, source, lam="0,0.3,1", out=tmp_path / "alone", **options)
    curve = findings.curves[-1]
    assert curve.cell == Cell("Pendulum-v1", "iql", "near", 80)
    assert curve.scores[1] == pytest.approx([row.score for row in alone.comparison], rel=1e-3)
    assert curve.predicted[1] == pytest.approx(
        adaptlam.predict(target, source, **options).lam, abs=1e-3
    )

    assert study(tmp_path).tasks == []
    next((tmp_path / "out/runs").iterdir()).unlink()
    resumed = study(tmp_path)
    assert len(resumed.tasks) == 1
    assert resumed.run().curves == findings.curves
    assert {lam for t in study(tmp_path, lambdas=[0, 0.6]).tasks for lam in t.lambdas.values()} == {
        0.6
    }
    with pytest.raises(InputError, match="holds the study 'Pendulum'"):
        study(tmp_path, name="Another")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"replicate": 2}, "Did you mean 'replicates'"),
        ({"lambdas": [2]}, "lambdas"),
        ({"sources": {"far": {}}}, "names the source 'near'"),
        ({"sources": {"far": {"gravity": 1}, "near": {}}}, "no argument or attribute 'gravity'"),
        ({"settings": {"stepz": 1}}, "Did you mean 'steps'"),
        ({"settings": {"seeds": 1}}, "cannot be among"),
        ({"settings": {"folds": 6}}, "too few to hold any out"),
    ],
)
def test_refusals(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        study(tmp_path, **changes)


def by_hand():
    """Each replicate lies on the parabola `top − 16 (λ − peak)²`."""
    lambdas = np.array([0, 0.25, 0.5, 0.75, 1])

    def curve(source, peaks, tops, predicted):
        scores = [top - 16 * (lambdas - peak) ** 2 for peak, top in zip(peaks, tops, strict=True)]
        return ReturnCurve(
            cell=Cell("rig|1", "cql", source, 100),
            scores=scores,
            predicted=predicted,
            predicted_scores=[top - 0.5 for top in tops],
            estimates=[],
        )

    curves = [
        curve("near", (0.75, 0.74), (10, 12), [0.8, 0.9]),
        curve("far", (0.25, 0.26), (13, 15.2), [0.3, 0.2]),
    ]
    known = {"sources": ["far", "near"], "cost": Cost(), "failures": []}
    return Findings(name="x", lambdas=lambdas, curves=curves, **known)


def test_the_claims_by_hand():
    findings = by_hand()
    found = {c.words: (c.found.mean, c.verdict) for c in claims.of_the_paper(findings)}
    # A quarter from the peak loses 1, and 0.24 from it loses 0.92 more than 0.01 does.
    assert found["λ* is not 0, 0.5 or 1"] == (pytest.approx(0.96), "holds")
    assert found["λ* rises as the source nears"] == (pytest.approx(0.49), "holds")
    assert found["Return rises as the source nears"] == (pytest.approx(-3.1), "fails")
    assert found["λ* falls as N grows"] == (None, "not shown")
    found = {c.words: (c.found.mean, c.verdict) for c in claims.further(findings)}
    assert found["The prediction rises as the source nears"] == (pytest.approx(0.6), "not shown")
    # The slope at the middle is 32 (peak − 0.5).
    assert found["Among mixes, a nearer source favours a higher λ"][0] == pytest.approx(32 * 0.49)
    regrets = {name: mean.mean for name, mean in claims.regrets(findings).items()}
    assert [regrets["predicted λ*"], regrets["λ = 0.5"]] == pytest.approx([0.5, 0.96], abs=1e-3)


def test_noise_is_not_counted_as_regret():
    rng, findings = np.random.default_rng(0), by_hand()
    flat = [
        findings.curves[0].model_copy(
            update={"cell": Cell(f"rig {k}", "cql", "far", 100), "scores": rng.normal(size=(2, 5))}
        )
        for k in range(200)
    ]
    low, high = claims.regrets(findings.model_copy(update={"curves": flat}))["λ = 0.5"].interval
    assert low < 0 < high < 0.3


def test_the_tables_by_hand(tmp_path):
    theirs = {Cell("rig|1", "cql", "far", 100): Reference(mean=3.52, std=0.41, best_lambda=0.4)}
    text = Document(by_hand(), "the paper", theirs).write(tmp_path).read_text()
    far = by_hand().curves[1].table.mean(axis=0)
    assert f"| rig\\|1 | CQL | {far.mean():.1f} ± {far.std():.1f} (3.52 ± 0.41) |" in text
    assert re.search(r"\| 0.2[56] / 0.25 \(0.4\) \| 0.7[45] / 0.85 \|", text)
    assert re.search(r"Return rises as the source nears .* fails", text) and "N grows" not in text
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        f"figure{i}.png" for i in (2, 3, 4)
    ]


def test_the_paper_file_is_the_papers_protocol():
    path = EXPERIMENTS / "procgen_paper.yaml"
    plan = read_plan(path, {})
    spec = plan.spec(plan.cells()[0], 0)
    assert (len(plan.cells()), len(plan.lambdas), plan.source_size) == (5 * 2 * 3 * 3, 7, 40_000)
    assert (spec.encoder, spec.episodes, spec.cql_alpha) == ("impala", 500, 4)
    references = read_references(path, plan)[1]
    assert len(references) == 50
    assert references.keys() <= set(plan.cells())


def test_a_smoke_run_of_the_command_on_procgen(tmp_path, procgen, ray_cluster):
    content = yaml.safe_load((EXPERIMENTS / "procgen_paper.yaml").read_text())
    content["reference"] = str(EXPERIMENTS / content["reference"])
    content["matrix"][0] |= {"envs": ["procgen:maze"], "sources": ["0-99"], "target_sizes": [1000]}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(content))
    done = invoke("study", tmp_path / "study.yaml", "--smoke", "--out", tmp_path / "out")
    assert done.stdout.startswith("To do: 16 policies, 2 predictions")
    curves = json.loads((tmp_path / "out/results.json").read_text())["curves"]
    assert [len(curve["scores"][0]) for curve in curves] == [7, 7]
    # The command's prediction for the last cell is that of a separate job on the same two files.
    plan = read_plan(tmp_path / "study.yaml", {}).miniature()
    cell = plan.cells()[-1]
    files = (tmp_path / f"out/data/{recipe.key}.npz" for recipe in plan.recipes(cell, 0))
    alone = adaptlam.predict(*files, **plan.settings | {"algo": cell.algo})
    assert curves[-1]["predicted"] == pytest.approx([alone.lam], abs=1e-3)
    assert curves[-1]["estimates"][0] == pytest.approx(
        [alone.varsigma, alone.xi, alone.beta], rel=1e-2
    )
    assert alone.varsigma + alone.xi > 0
    assert "## Table 4" in (tmp_path / "out/study.md").read_text()
