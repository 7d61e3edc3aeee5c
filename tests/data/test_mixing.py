import numpy as np
import pytest

import adaptlam
from adaptlam.data.mixing import concatenate, mixture
from tests.samples import arrays


def marked(rows, mark):
    """Its rewards say which dataset, and which row of it, a transition is."""
    return adaptlam.load(arrays(rows, mark) | {"rewards": 1000 * mark + np.arange(rows)})


PARTS = marked(100, 0), marked(300, 1), marked(50, 2)


@pytest.mark.parametrize("shares", [(0.5, 0.3, 0.2), (0.01, 0.01, 0.98), (0, 0.5, 0.5)])
def test_rows_come_in_their_shares_and_stay_whole(shares):
    mixed, joined = mixture(PARTS, shares), concatenate(PARTS)
    origins = (mixed.rewards // 1000).astype(int)
    assert np.bincount(origins, minlength=3) / len(mixed) == pytest.approx(shares, abs=0.003)
    assert len(mixed) <= 2 * len(joined) + 1
    rows = np.searchsorted(joined.rewards, mixed.rewards)
    for name in ("observations", "actions", "next_observations", "terminated"):
        assert (getattr(mixed, name) == getattr(joined, name)[rows]).all()


def test_moderate_shares_lose_no_row():
    assert len(set(mixture(PARTS, (0.3, 0.5, 0.2)).rewards)) == 450


def test_a_whole_share_is_the_source_itself():
    assert mixture(PARTS, (0, 1, 0)) is PARTS[1]
