"""A Procgen game as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from adaptlam.envs.procgen.engine import ACTIONS, FRAME_SHAPE, Engine
from adaptlam.envs.procgen.settings import Settings
from adaptlam.envs.procgen.state import GameState
from adaptlam.errors import InputError


class ProcgenEnv(gym.Env):
    """Each reset draws a level from the range, or takes `options={"level": n}`.

    The engine never draws the state in which an episode terminates, so a terminal step repeats
    the frame before it. A truncated step has its true frame.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, settings: Settings, render_mode: str | None = None) -> None:
        self.settings, self.render_mode = settings, render_mode
        self.observation_space = gym.spaces.Box(0, 255, FRAME_SHAPE, np.uint8)
        self.action_space = gym.spaces.Discrete(ACTIONS)
        self._engine: Engine | None = None
        self._frame = np.zeros(FRAME_SHAPE, np.uint8)
        self._level = self._steps_left = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        levels = self.settings.levels
        level = (options or {}).get("level")
        if level is None:
            level = self.np_random.integers(levels.start, levels.stop)
        elif not isinstance(level, int | np.integer) or int(level) not in levels:
            raise InputError(f"level cannot be {level!r}: give {levels[0]} to {levels[-1]}.")
        self.close()
        self._level = int(level)
        self._engine = Engine(self.settings, self._level)
        self._steps_left = self.settings.max_episode_steps or self._engine.time_limit
        self._frame[...] = self._engine.frame
        return self._frame.copy(), {"level": self._level}

    def step(self, action: int | np.integer) -> tuple[np.ndarray, float, bool, bool, dict]:
        engine = self._running()
        if not 0 <= action < ACTIONS:
            raise InputError(f"action cannot be {action}: give 0 to {ACTIONS - 1}.")
        reward, terminated = engine.step(int(action))
        self._steps_left -= 1
        truncated = not terminated and self._steps_left == 0
        info = {"level": self._level, "level_complete": engine.won}
        if not terminated:
            self._frame[...] = engine.frame
        if terminated or truncated:
            self.close()
        return self._frame.copy(), reward, terminated, truncated, info

    def hidden_state(self) -> GameState:
        return self._running().save()

    def render(self) -> Any:
        return self._frame.copy() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
            self._engine = None

    def _running(self) -> Engine:
        if self._engine is None:
            raise gym.error.ResetNeeded("No episode is running. Call reset first.")
        return self._engine
