"""OpenAI's 16 Procgen games, on the official engine."""

from adaptlam.envs.procgen.env import ProcgenEnv
from adaptlam.envs.procgen.install import prepare
from adaptlam.envs.procgen.settings import GAMES, Settings

__all__ = ["GAMES", "ProcgenEnv", "Settings", "prepare"]
