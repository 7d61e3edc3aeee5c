"""The manual: its examples run as written but at tiny sizes, and its flags and links exist."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import adaptlam
from adaptlam.cli import plant_demo
from adaptlam.cli.commands import app
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.settings.specfile import read_options
from adaptlam.study.plan import read_plan
from adaptlam.training.pack import Member, Pack
from tests import samples
from tests.pages import PAGES, ROOT, anchors, blocks, commands, example, links, prose
from tests.tuners.without_workers import without_workers

LEARNING = {"--steps": 4, "--hidden": 8, "--batch-size": 8, "--gamma": 0.5, "--history": "none"}
SCORING = {"--episodes": 1, "--seeds": 1}
TINY = {
    "collect": {"--transitions": 400},
    "predict": LEARNING,
    "train": LEARNING | SCORING,
    "tune": LEARNING | SCORING | {"--tuner": "grid", "--trials": 2},
}
TINY_OPTIONS = "steps=4, hidden=8, batch_size=8, gamma=0.5, episodes=1"


def shrunk(line):
    """The command with tiny sizes in place of its own."""
    words = list(line)
    for flag, value in TINY.get(line[0], {}).items():
        at = words.index(flag) if flag in words else len(words)
        words[at : at + 2] = flag, str(value)
    return words


def follow(page, more_settings=""):
    """Runs a page's examples in order, and returns the names that its Python leaves."""
    names = {}
    for kind, text in blocks(page):
        if kind == "python":
            exec(re.sub(r"steps=\d+", TINY_OPTIONS, text), names)
        elif kind == "yaml":
            Path("job.yaml").write_text(text + more_settings)
        for line in commands(text):
            assert not app(shrunk(line), standalone_mode=False)
    return names


def subcommands(group):
    for name in getattr(group, "commands", ()):
        # A command gets its flags only when it is resolved.
        command = group.resolve_command(group.context_class(group), [name])[1]
        yield command
        yield from subcommands(command)


def parse(line):
    """Raises as the command line would for an unknown command or flag, or a missing value."""
    command = typer.main.get_command(app)
    while line and hasattr(command, "resolve_command") and not line[0].startswith("-"):
        _, command, line = command.resolve_command(command.context_class(command), line)
    command.make_context("adaptlam", list(line))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def test_the_settings_page_has_every_setting_with_its_default():
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M)
    )
    assert rows.keys() == Spec.model_fields.keys()
    assert make_spec({name: text for name, text in rows.items() if text}) == make_spec({})


@without_workers
def test_the_readme(ray_cluster):
    policy = follow("README.md")["policy"]
    predicted, tuned = map(adaptlam.load_result, ("runs/predicted", "runs/tuned"))
    assert predicted.tried_several and predicted.assessment.basis == "model"
    assert policy.lam == max(tuned.comparison, key=lambda row: row.score).lam


@pytest.mark.slow
def test_the_tutorial(monkeypatch):
    import onnxruntime

    monkeypatch.setitem(TINY, "train", {"--steps": 1000})
    names = follow("docs/tutorial.md", "source_size: 5000")
    result, policy = adaptlam.load_result("runs/zone"), adaptlam.load_policy("runs/zone")
    assert result.assessment.verdict == "better" and result.dead_times and not result.warnings
    session, state = names["session"], 0 * names["state"]
    assert isinstance(session, onnxruntime.InferenceSession)
    state[0, :2] = 1, 35
    policy.reset(previous_action=35)
    gaps, flags = [], []

    def exported(seen):
        nonlocal state
        valve, flagged, _, state = session.run(None, {"observations": seen[None], "state": state})
        named = dict(zip(plant_demo.TITLES, seen, strict=False))
        gaps.append(abs(valve[0, 0] - policy.act(named)[0]))
        flags.append(flagged[0])
        return valve[0]

    weeks = plant_demo.history(exported, seed=1)
    assert max(gaps) < 0.05 and np.mean(flags) < 0.05 and abs(weeks["Valve (%)"][0] - 35) < 3
    logged = plant_demo.daily_return(plant_demo.history(plant_demo.PI(), seed=1))
    assert logged < 0 and plant_demo.daily_return(weeks) > 0.7 * logged

    same, better, worse = names["same"], names["better"], names["worse"]
    assert same.estimate == pytest.approx(same.logged, rel=0.1)
    assert same.logged == pytest.approx(logged, rel=0.1)
    assert (better.verdict, worse.verdict) == ("better", "worse")

    # What the PI really loses by taking over afresh every day, as it does in an assessment.
    pi, valves = names["PI"](8, 0.6), [np.array([40.0])]

    def restarted(seen):
        if len(valves) % 96 == 1:
            pi.reset(valves[-1][None])
        valves.append(pi(seen[None]))
        return valves[-1]

    real = [plant_demo.daily_return(plant_demo.history(c, 0)) for c in (plant_demo.PI(), restarted)]
    assert same.gain_interval[0] < real[1] - real[0] < same.gain_interval[1] < 0.01 * -logged

    monkeypatch.setitem(TINY, "train", {"--steps": 4, "--source-size": 500})
    follow("docs/trials.md")
    assert "Better: the policy beat PI in the trial" in Path("trial.html").read_text()
    _, tried = adaptlam.load_result("runs/second").assessment.trial.controllers
    assert tried.gain_interval[0] < plant_demo.daily_return(weeks) - logged < tried.gain_interval[1]


@pytest.mark.slow
def test_the_training_page():
    samples.pendulum_files()
    names = follow("docs/training.md")
    assert sorted(row.lam for row in adaptlam.load_result("runs/three").comparison) == [0, 0.5, 1]
    action = adaptlam.load_policy("runs/three").act(names["observations"])
    assert names["actions"] == pytest.approx(action, abs=1e-5)
    assert names["same"].detach().numpy() == pytest.approx(action, abs=1e-5)


def test_the_prediction_page_names_every_key(capsys):
    samples.pendulum_files()
    line = commands(example("docs/prediction.md", ""))[0]
    app([*shrunk(line), "--json"], standalone_mode=False)
    section = prose("docs/prediction.md").split("## Reading the result")[1].split("\n## ")[0]
    assert json.loads(capsys.readouterr().out).keys() <= set(re.findall(r"`(\w+)`", section))


@pytest.mark.slow
def test_the_python_page():
    samples.pendulum_files()
    names = follow("docs/python.md")
    assert names["policy"].lam == names["prediction"].recommended.lam

    options = read_options(Path("runs/two/spec.yaml")) | {"env": "Pendulum-v1"}
    by_id = adaptlam.train(**options | {"env_args": {"g": 12.0}}, out="by-id").table()
    assert adaptlam.load_result("runs/two").table()["score"].tolist() == by_id["score"].tolist()

    scores = {row.lam: row.score for row in adaptlam.load_result("runs/own").comparison}
    policies = {lam: adaptlam.load_policy("runs/own", lam=lam) for lam in (0, 0.5, 1)}
    assert scores == pytest.approx({lam: names["steadiness"](p) for lam, p in policies.items()})


def test_the_example_algorithm_learns():
    data = samples.one_step(np.zeros(20), np.arange(20) % 2, np.arange(20) % 2)
    spec, dqn = make_spec(samples.TINY), follow("CONTRIBUTING.md")["DQN"]
    pack = Pack(samples.Pair(data, data), [Member(0.5, 0)], spec, dqn)
    pack.train(500)
    assert pack.values(data.frames[:1]) == pytest.approx(1, abs=0.05)


def test_the_example_files_are_valid():
    Path("study.yaml").write_text(example("docs/studies.md", "yaml"))
    assert len(read_plan(Path("study.yaml"), {}).cells()) == 8
    assert make_spec(read_options(ROOT / "examples/hopper/job.yaml")).seeds == 3


def test_every_command_parses():
    lines = [line for page in PAGES for _, text in blocks(page) for line in commands(text)]
    assert {"collect", "tune", "history", "submit"} <= {line[0] for line in lines}
    for line in lines:
        parse(line)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("tunes", "No such command"),
        ("history forget", "No such command"),
        ("tune --out x --trails 5", "No such option"),
        ("export runs/a --out", "requires an argument"),
    ],
)
def test_a_mistyped_command_would_not(line, complaint):
    with pytest.raises(Exception, match=complaint):
        parse(line.split())


def test_every_flag_in_the_text_exists():
    options = [p for command in subcommands(typer.main.get_command(app)) for p in command.params]
    known = {name for option in options for name in option.opts + option.secondary_opts}
    ours = re.compile(r"--|(adaptlam|train|tune|predict|collect|export|serve|assess) ")
    spans = [span for page in PAGES for span in re.findall(r"`([^`]+)`", prose(page))]
    flags = {flag for span in spans if ours.match(span) for flag in re.findall(r"--[\w-]+", span)}
    assert "--warm-start" in flags
    assert flags - known - {"--help"} == set()


def test_links_lead_somewhere_and_reach_every_page():
    found = [(page, *link) for page in PAGES for link in links(page)]
    broken = [
        f"{page.name} -> {target.name}#{anchor}"
        for page, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
    reached = {target for page, target, _ in found if target != page}
    assert set(ROOT.glob("docs/**/*.md")) - reached == set()


def test_pages_that_the_code_names_exist():
    folders = ("adaptlam", "tuners", "deploy", "examples", "experiments")
    files = [f for d in folders for f in (ROOT / d).rglob("*") if f.suffix in (".py", ".yaml")]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert "docs/settings.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_assessing_page_names_every_key():
    section = prose("docs/assessing.md").split("## The keys")[1].split("\n## ")[0]
    assert adaptlam.Assessment.model_fields.keys() <= set(re.findall(r"`(\w+)`", section))
