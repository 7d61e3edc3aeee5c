"""One instance of the engine, pinned to one level."""

import ctypes
import os
import weakref

import numpy as np

from adaptlam.envs.procgen import install, library
from adaptlam.envs.procgen.settings import MODES, Settings
from adaptlam.envs.procgen.state import GameState

ACTIONS = 15
FRAME_SHAPE = (64, 64, 3)
_MAX_STATE_BYTES = 2**20


class Engine:
    """It never times out: the engine's own time-out looks like a death and hides the last frame.

    When an episode ends it restarts by itself and keeps some state from the episode before
    (Dodgeball's aim, Miner's diamond count). Restore a state or make a new one instead.
    """

    def __init__(self, settings: Settings, level: int) -> None:
        folder = settings.folder if install.is_engine(settings.folder) else install.prepare()
        self._library = library.load(folder)
        options = library.options(
            {
                "env_name": settings.game.encode(),
                "start_level": level,
                "num_levels": 1,
                "num_actions": ACTIONS,
                "num_threads": 0,
                "distribution_mode": MODES[settings.mode][0],
                "resource_root": os.fsencode(folder / library.ASSETS) + b"/",
                **settings.graphics,
            }
        )
        self._handle = self._library.libenv_make(1, options)
        self.close = weakref.finalize(self, self._library.libenv_close, self._handle)

        self.frame = np.zeros(FRAME_SHAPE, np.uint8)
        """Drawn over at every step."""
        self._action, self._reward = ctypes.c_int32(), ctypes.c_float()
        self._ended, self._won = ctypes.c_bool(), ctypes.c_bool()
        self._level = ctypes.c_int32()
        self._saved = (ctypes.c_char * _MAX_STATE_BYTES).from_buffer(
            np.empty(_MAX_STATE_BYTES, np.uint8).data  # Not zeroed, so mostly never paged in.
        )
        at, pointer = ctypes.addressof, ctypes.c_void_p
        buffers = library.Buffers(
            (pointer * 1)(self.frame.ctypes.data),
            at(self._reward),
            at(self._ended),
            (pointer * 3)(at(self._level), at(self._won), at(self._level)),
            (pointer * 1)(at(self._action)),
        )
        self._library.libenv_set_buffers(self._handle, buffers)
        start = self.save()
        self.time_limit = start.time_limit
        """The steps that the game allows an episode."""
        self.restore(start.without_time_limit())

    def step(self, action: int) -> tuple[float, bool]:
        """The reward, and whether the episode ended. If it did, `frame` is not this episode's."""
        self._action.value = action
        # Without threads this also fills the buffers, so libenv_observe has nothing to do.
        self._library.libenv_act(self._handle)
        return self._reward.value, self._ended.value

    @property
    def won(self) -> bool:
        """The last step completed the level."""
        return self._won.value

    def save(self) -> GameState:
        size = self._library.get_state(self._handle, 0, self._saved, _MAX_STATE_BYTES)
        return GameState(ctypes.string_at(self._saved, size))

    def restore(self, data: bytes) -> None:
        self._library.set_state(self._handle, 0, data, len(data))
