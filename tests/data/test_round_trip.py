"""Random episodes, written in every structure and layout, come back as the same transitions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptlam import load
from tests.data.logs import containers, known, layouts, structures

pytestmark = pytest.mark.slow

SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize("structure", structures.STRUCTURES)
@settings(max_examples=2)
@given(seed=SEEDS)
def test_every_structure_in_every_container(structure, tmp_path_factory, seed):
    final_known, as_rows, *columns = structures.STRUCTURES[structure]
    path = tmp_path_factory.getbasetemp() / "log"
    for number, (container, write) in enumerate(containers.CONTAINERS.items(), seed):
        episodes = known.play(number, discrete=number % 2)
        data = load(write(path, as_rows(episodes)), columns="".join(columns))
        assert known.contents(data) == known.expected(episodes, final_known), container


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
@settings(max_examples=4)
@given(seed=SEEDS, discrete=st.booleans())
def test_every_layout(layout, tmp_path_factory, seed, discrete):
    final_known, write = layouts.LAYOUTS[layout]
    episodes = known.play(seed, discrete, time_limit=layout == "SCOPE-RL")
    data = load(write(tmp_path_factory.mktemp("layout") / "data", episodes))
    assert known.contents(data) == known.expected(episodes, final_known)
