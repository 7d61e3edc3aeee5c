"""One writer for a prefix in a bucket, which has no locks.

Each contender writes a marker and then lists the markers. Listings are consistent, so of two
contenders at least one sees the other. A holder keeps rewriting its marker, and one that stays
unchanged belongs to a command that was killed. No two clocks are ever compared.
"""

import secrets
import threading
import time
from contextlib import suppress

from pyarrow import fs

from adaptlam.runs.storage.folder import BusyError

RENEW_SECONDS = 2.0
LAPSE_SECONDS = 30.0


class Lease:
    def __init__(self, files: fs.FileSystem, key: str) -> None:
        self._files, self._key = files, key
        self._marker = f"{key}/.lock-{secrets.token_hex(8)}"
        self._released, self._renewed = threading.Event(), time.monotonic()
        self._renewer = threading.Thread(target=self._keep, daemon=True)

    def take(self) -> None:
        self._renew()
        self._renewer.start()
        try:
            rivals, since = self._rivals(), time.monotonic()
            while rivals and time.monotonic() - since < LAPSE_SECONDS + RENEW_SECONDS:
                time.sleep(RENEW_SECONDS / 2)
                if not (now := self._rivals()).items() <= rivals.items():
                    raise BusyError(f"s3://{self._key}")
                rivals = now
            for marker in rivals:
                self._files.delete_file(marker)
        except BaseException:
            self.release()
            raise

    def holds(self) -> bool:
        """False for good once a rival could have taken over, as after a long outage."""
        return time.monotonic() - self._renewed < LAPSE_SECONDS

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError):
            self._files.delete_file(self._marker)

    def _rivals(self) -> dict[str, int]:
        listed = self._files.get_file_info(fs.FileSelector(self._key))
        markers = (info for info in listed if info.base_name.startswith(".lock-"))
        return {info.path: info.mtime_ns for info in markers if info.path != self._marker}

    def _renew(self) -> None:
        started = time.monotonic()
        self._files.open_output_stream(self._marker, None).close()
        if self.holds():
            self._renewed = started

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS) and self.holds():
            with suppress(OSError):
                self._renew()
