"""The docs' examples, run as written but with less training."""

import re
from pathlib import Path

import numpy as np
import pytest
import typer

from adaptlam.cli.commands import app
from adaptlam.settings.spec import Spec, make_spec
from adaptlam.settings.specfile import read_options
from adaptlam.study.plan import read_plan
from adaptlam.training.pack import Member, Pack
from tests import samples
from tests.pages import ROOT, blocks, commands, example

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BRIEF = ["--steps=4", "--hidden=8", "--batch-size=8", "--history=none"]
BRIEFER = {"predict": BRIEF, "train": BRIEF, "tune": [*BRIEF, "--episodes=1", "--seeds=1"]}
BRIEFER["tune"] += ["--trials=2", "--folds=2"]


def follow(page, kinds=("", "python", "yaml")):
    """The names that its Python leaves."""
    names = {}
    for kind, text in (block for block in blocks(page) if block[0] in kinds):
        if kind == "python":
            exec(re.sub(r"steps=\d+", "steps=4", text), names)
        elif kind == "yaml":
            Path("job.yaml").write_text(text)
        for line in commands(text):
            assert not app([*line, *BRIEFER.get(line[0], ())], standalone_mode=False)
    return names


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_settings_page_has_every_setting_with_its_default():
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M)
    )
    assert rows.keys() == Spec.model_fields.keys()
    assert make_spec({name: text for name, text in rows.items() if text}) == make_spec({})


def test_the_readme_and_then_the_export_page(ray_cluster):
    action = follow("README.md")["action"]
    exported = follow("docs/export.md")
    assert np.ravel([exported["actions"], exported["same"].detach()]) == pytest.approx(
        [action[0]] * 2, abs=1e-5
    )


def test_the_tutorial(ray_cluster):
    assert follow("docs/tutorial.md")["push"] in (0, 1)
    assert Path("cart.onnx").exists() and Path("differences.png").exists()


def test_the_commands_that_open_the_manual_pages(ray_cluster, capsys):
    samples.pendulum_files()
    for page in ("prediction", "training", "tuning"):
        follow(f"docs/{page}.md", kinds=[""])
    assert "Corollary 2" in capsys.readouterr().out
    assert all(Path("runs", name, "report.html").exists() for name in ("three", "first"))


def test_the_python_examples():
    samples.pendulum_files()
    names = follow("docs/python.md")
    assert (abs(names["action"][0]) <= 2, names["result"].env) == (True, "python:heavy")
    exec(example("docs/scoring.md", "python"), names)
    assert names["result"].scoring == "custom"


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_exist_and_take_their_flags(page):
    root = typer.main.get_command(app)
    for line in commands("".join(text for _, text in blocks(page))):
        command = root
        while line and hasattr(command, "resolve_command") and not line[0].startswith("-"):
            _, command, line = command.resolve_command(command.context_class(command), line)
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word.split("=")[0] for word in line if word.startswith("--")} <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
