"""The real Procgen engine, fetched once per test session into a temporary home."""

import os
import platform
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from adaptlam.envs.procgen import install


@pytest.fixture(scope="session")
def procgen_wheel(tmp_path_factory):
    """Set PROCGEN_WHEEL to a copy of the official wheel to test without a network."""
    supported = (sys.platform, platform.machine()) == ("linux", "x86_64")
    if not os.environ.get("CI") and not (supported and find_library("glib-2.0")):
        pytest.skip("Procgen needs x86-64 Linux with glib")
    if given := os.environ.get("PROCGEN_WHEEL"):
        return Path(given)
    return install.download(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def procgen_home(tmp_path_factory, procgen_wheel):
    """A home that holds the engine."""
    home = tmp_path_factory.mktemp("procgen-home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADAPTLAM_HOME", str(home))
        install.prepare(procgen_wheel)
    return home


@pytest.fixture
def procgen(procgen_home, monkeypatch):
    """Makes `procgen_home` this test's ADAPTLAM_HOME, without moving any other test's."""
    monkeypatch.setenv("ADAPTLAM_HOME", str(procgen_home))
    return procgen_home
