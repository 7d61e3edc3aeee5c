import json

import pytest

from tests.commands import invoke

LOG = """run,obs_débit,\x1b[31mnote,action,reward,terminated
7,0.1,a,1,1.5,0
7,1.5,b,0,-2,1
8,2.5,c,2,0.25,0
8,3.5,d,1,1,0
"""


@pytest.fixture
def shown(tmp_path):
    def shown(*flags):
        (tmp_path / "log.csv").write_text(LOG, "cp1252")
        reading = "--columns=episode=run", "--encoding=cp1252"
        return invoke("inspect", tmp_path / "log.csv", *reading, *flags).stdout

    return shown


def test_it_reports_what_it_understood(shown):
    found = json.loads(shown("--json"))
    reading, first = found["interpretation"], found["first_transitions"]
    assert reading["roles"] == {
        "observations": ["obs_débit"],
        "actions": ["action"],
        "rewards": ["reward"],
        "terminals": ["terminated"],
        "episode": ["run"],
    }
    assert (reading["left_out"], list(reading["dropped"].values())) == (["\x1b[31mnote"], [1])
    assert [list(step.values()) for step in first] == [
        [[0.1], 1, 1.5, [1.5], False, False],
        [[1.5], 0, -2, [1.5], True, False],
        [[2.5], 2, 0.25, [3.5], False, True],
    ]


def test_the_terminal_shows_the_same(shown):
    text = " ".join(shown().partition("Warning")[0].split())
    for words in (
        "Layout a table of text observations obs_débit",
        r"Left out \x1b[31mnote",
        "An episode ends where 'run' changes.",
        "terminal where 'terminated' is 1",
        "Dropped 1 row: the last step before a time-out",
        "2.5 2 0.25 3.5 time-out",
    ):
        assert words in text
