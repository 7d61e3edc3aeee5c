"""`make quick` rests on the markers, so a test without one must not reach Ray."""

import subprocess
import sys

import pytest

import adaptlam
from tests import samples


def test_an_unmarked_test_cannot_use_ray(tmp_path):
    pair = samples.pair()
    with pytest.raises(pytest.fail.Exception, match="This test uses Ray"):
        adaptlam.tune(pair.target, pair.source, out=tmp_path, **samples.TINY)


def test_nor_can_its_processes():
    done = subprocess.run([sys.executable, "-c", "import ray"], capture_output=True, text=True)
    assert "mark the test" in done.stderr
