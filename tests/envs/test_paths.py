"""An environment that opens a file must find it in a trial too."""

import os
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv

from adaptlam.envs.factory import env_factory
from tuners.history import Point
from tuners.nodes import Resources
from tuners.objective import Outcome
from tuners.search import Search
from tuners.strategy import Grid


class Configured(PendulumEnv):
    def __init__(self, file, more=(), label=""):
        super().__init__(g=sum(float(Path(name).read_text()) for name in (file, *more)))
        self.label = label


gym.register("Configured-v0", Configured)


def test_a_relative_path_is_found_from_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    Path("a.txt").write_text("3")
    Path("parts/b.txt").write_text("4")
    settings = {"file": "./a.txt", "more": ["parts/b.txt"], "label": "parts"}
    factory = env_factory("Configured-v0", settings, 10)
    monkeypatch.chdir("parts")
    assert (factory().unwrapped.g, factory().unwrapped.label) == (7, "parts")
    assert settings["file"] == "./a.txt"


def test_a_trial_stays_in_its_workers_directory(ray_cluster):
    import ray

    from tuners.runner import on_ray

    class Where:
        def __init__(self, points):
            pass

        def advance(self, *_):
            return [Outcome(0.0, os.getcwd())]  # noqa: PTH109

    search = Search(Grid([[Point(0.5)]]), 1)
    on_ray(Where, search, Resources())
    assert (
        search.history.rows[0].details
        == ray.get(ray.remote(lambda: Path.cwd()).remote()).as_posix()
    )
