"""Reading a saved game. The layout is that of the engine's serialize methods in 0.10.7."""

import struct
from functools import cached_property

import numpy as np

FREE = 100
"""The grid value of an empty cell."""

ENTITY = np.dtype(
    {
        "names": ["x", "y", "vx", "vy", "rx", "ry", "type", "rotation", "mirrored"],
        "formats": ["<f4"] * 6 + ["<i4", "<f4", "<i4"],
        "offsets": [0, 4, 8, 12, 16, 20, 24, 52, 60],
        "itemsize": 124,
    }
)
_INT = struct.Struct("<i")


class GameState:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self._options = self._after_string(4)
        self._game_generator = self._after_generator(self._options + 68)
        self._progress = self._after_generator(self._game_generator)
        self.entities = np.frombuffer(
            data, ENTITY, count=self._int(self._progress + 64), offset=self._progress + 68
        )
        """The agent comes first."""
        self._asset_generator = self._progress + 68 + self.entities.nbytes + 76

    @property
    def time_limit(self) -> int:
        return self._int(self._progress + 16)

    def without_time_limit(self) -> bytes:
        at = self._progress + 16
        return self.data[:at] + _INT.pack(2**31 - 1) + self.data[at + 4 :]

    def for_planning(self) -> bytes:
        """The same game in a form that is quicker to restore and to step.

        It draws plain blocks on black. Parsing the three random generators is most of a restore,
        and those for levels and assets play no part in an episode, so their text is left out.
        """
        data = bytearray(self.data)
        _INT.pack_into(data, self._options + 8, True)  # use_monochrome_assets
        _INT.pack_into(data, self._options + 16, False)  # use_backgrounds
        for generator in (self._asset_generator, self._options + 68):
            data[generator + 4 : self._after_generator(generator)] = _INT.pack(0)
        return bytes(data)

    @cached_property
    def grid(self) -> np.ndarray:
        """Cell types, indexed `[y, x]` with y pointing up."""
        at = self._after_generator(self._asset_generator) + 36
        width, height = self._int(at), self._int(at + 4)
        return np.frombuffer(self.data, "<i4", width * height, at + 12).reshape(height, width)

    @property
    def cell(self) -> tuple[int, int]:
        """The agent's `(y, x)` in the grid."""
        x, y = self.entities[0].item()[:2]
        return int(y), int(x)

    def _int(self, at: int) -> int:
        return _INT.unpack_from(self.data, at)[0]

    def _after_string(self, at: int) -> int:
        return at + 4 + self._int(at)

    def _after_generator(self, at: int) -> int:
        return self._after_string(at + 4)
