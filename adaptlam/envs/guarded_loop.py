"""Runs a guarded ONNX policy beside your present controller, and logs for the next job.

Copy it and adapt it: it needs only NumPy and onnxruntime. It is for continuous actions, and does
not replace the plant's own interlocks.
"""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

# Steps over which a jump between two controllers is spread, and for which a flag keeps the old one.
RAMP, HOLD = 10, 4


class GuardedLoop:
    def __init__(
        self,
        onnx: str | Path,
        old: Any,
        position: float | Sequence[float],
        log: str | Path,
        names: tuple[str, str] = ("PI", "policy"),
    ) -> None:
        """
        Args:
            onnx: From `adaptlam export --guard`.
            old: The present controller, from the readings to an action. If it has a method
                `reset`, that gets the actuators' position whenever it is to take over.
            position: Where the actuators stand now.
            log: A CSV file, which is added to if it exists.
            names: What the log calls the old controller and the policy.
        """
        options = onnxruntime.SessionOptions()
        # A second thread would spin between the steps.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(onnx, options)
        about = json.loads(self._session.get_modelmeta().custom_metadata_map["adaptlam"])
        if not about.get("action_bounds"):
            raise ValueError(f"{onnx} has no guard on continuous actions. Export it with --guard.")
        self._old, self._log, self._names = old, Path(log), names
        self._bounds = np.transpose(about["action_bounds"])
        self._position = np.array(position, np.float32).ravel()
        self._state = np.zeros((1, about["state_size"]), np.float32)
        self._offset, self._ramp, self._hold = 0 * self._position, 0, 0
        self._acting: str | None = None
        self._columns = about["observation_titles"] or [own["column"] for own in about["ranges"]]
        done = about["action_titles"] or [f"action {j}" for j in range(len(self._position))]
        header = ["Timestamp", *self._columns, *done, "Controller"]
        if not self._log.exists():
            self._write(header)
        with self._log.open(newline="", encoding="utf-8-sig") as file:
            if next(csv.reader(file), None) != header:
                raise ValueError(f"{log} has other columns than {header}. Name another file.")

    def step(
        self, time: Any, readings: Mapping[str, float], on_trial: bool = True, dither: float = 0
    ) -> np.ndarray:
        """The actuators' next position. Call it once a period.

        `readings` are by the titles of the logs' columns, with NaN for a bad one. The old
        controller acts, with `dither` added, unless it is the policy's turn `on_trial`.
        """
        seen = np.array([[readings[title] for title in self._columns]], np.float32)
        wanted, flagged = self._ask_policy(seen)
        self._hold = HOLD if flagged else max(self._hold - 1, 0)
        if not np.isfinite(seen).all():
            # Neither controller can act. The gap in the log's times ends its episode.
            self._acting = None
            return self._position
        acting = "policy" if on_trial and not self._hold else "old"
        if acting == "old":
            if self._acting != acting and hasattr(self._old, "reset"):
                self._old.reset(self._position)
            wanted = np.ravel(self._old(readings))
        if self._acting != acting:
            self._acting, self._offset, self._ramp = acting, self._position - wanted, RAMP
        action = wanted + self._offset * self._ramp / RAMP + dither * (not on_trial)
        self._ramp = max(self._ramp - 1, 0)
        # The old controller may go beyond the range that the policy has learnt.
        known = np.stack([*self._bounds, wanted, self._position])
        self._position = action.clip(known.min(axis=0), known.max(axis=0)).astype(np.float32)
        # Falling back is a part of how the guarded policy does, so those rows count as its own.
        self._write([time, *seen[0], *self._position, self._names[on_trial]])
        return self._position

    def _ask_policy(self, seen: np.ndarray) -> tuple[np.ndarray, bool]:
        """It is asked at every step, so that its memory is ready when its turn comes."""
        if self._state.size:
            self._state[0, 0] = max(self._state[0, 0], 1)
            self._state[0, 1 : 1 + len(self._position)] = self._position
        given = {
            "observations": seen,
            "previous_actions": self._position[None],
            "state": self._state,
        }
        feeds = {own.name: given[own.name] for own in self._session.get_inputs()}
        actions, flagged, _, *state = self._session.run(None, feeds)
        self._state = state[0] if state else self._state
        return actions[0], bool(flagged[0])

    def _write(self, row: list[Any]) -> None:
        with self._log.open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(map(str, row))
