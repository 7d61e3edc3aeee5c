"""The Ray that the service hands its jobs to: a cluster, or one of its own."""

import logging
import os
import shlex
import sys
import time
from pathlib import Path

from adaptlam.files import home
from tuners.cluster import jobs_address
from tuners.head import Head
from tuners.jobs import Jobs, cluster_token

# A local Ray that has failed for this long is replaced, though its process is still there.
PATIENCE_SECONDS = 45
log = logging.getLogger("adaptlam.service")


class Joined:
    def __init__(self, address: str, python: str) -> None:
        self.jobs, self.python = Jobs(jobs_address(address), cluster_token()), shlex.quote(python)
        self.jobs.check()

    def mend(self, failing_since: float) -> bool:
        """Whether it did anything. A cluster is its operator's to bring back."""
        return False

    def close(self) -> None:
        self.jobs.close()


class Own:
    python = shlex.quote(sys.executable)

    def __init__(self) -> None:
        # Ray's processes get another HOME, and jobs have no need of the service's token.
        self._variables = {k: v for k, v in os.environ.items() if k != "ADAPTLAM_TOKEN"}
        self._variables["ADAPTLAM_HOME"] = str(home())
        for name, file in (("CONFIG", "config"), ("SHARED_CREDENTIALS", "credentials")):
            self._variables.setdefault(f"AWS_{name}_FILE", str(Path.home() / ".aws" / file))
        self._head = Head(self._variables)

    @property
    def jobs(self) -> Jobs:
        return self._head.jobs

    def mend(self, failing_since: float) -> bool:
        if self._head.is_running() and time.monotonic() - failing_since < PATIENCE_SECONDS:
            return False
        log.warning("The local Ray has died. Starting another...")
        self._head.close()
        self._head = Head(self._variables)
        return True

    def close(self) -> None:
        self._head.close()
