import re
from pathlib import Path

import pytest

from adaptlam.data.io import save
from adaptlam.spec import Spec, make_spec
from adaptlam.study.plan import read_plan
from tests.samples import recorded

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_settings_page_has_every_setting_with_its_default():
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M)
    )
    assert rows.keys() == Spec.model_fields.keys()
    assert make_spec({name: text for name, text in rows.items() if text}) == make_spec({})


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(recorded("Pendulum-v1", 200), tmp_path / "target.npz")
    save(recorded("Pendulum-v1", 1000, 1, g=6.0), tmp_path / "source.npz")
    names = {}
    exec(example("python.md", "python"), names)
    assert abs(names["action"][0]) <= 2
    exec(example("scoring.md", "python"), names)
    assert names["result"].scoring == "custom"


def test_the_study_example_is_valid(tmp_path):
    (tmp_path / "study.yaml").write_text(example("studies.md", "yaml"))
    assert len(read_plan(tmp_path / "study.yaml", {}).cells()) == 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
