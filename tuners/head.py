"""A local Ray that takes jobs, in a process of its own: Ray's death kills whatever started it."""

import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from tuners import cluster
from tuners.errors import ClusterError
from tuners.jobs import Jobs

_READY, _ROLE = "Jobs at ", "--instance-role"


class Head:
    """It ends when its parent does, however that ends."""

    def __init__(self, variables: Mapping[str, str], instance_role: bool = False) -> None:
        token = secrets.token_hex(32)
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, *[_ROLE] * instance_role],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**variables, "RAY_AUTH_TOKEN": token},
            # Ctrl-C goes to the parent alone, which stops things in order.
            start_new_session=True,
        )
        try:
            lines = (line for line in self._process.stdout or () if line.startswith(_READY))
            if (ready := next(lines, None)) is None:
                raise ClusterError("A local Ray did not start. The lines above may say why.")
        except BaseException:
            self._end()
            raise
        self.jobs = Jobs(f"http://{ready.removeprefix(_READY).strip()}", token)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self.jobs.close()
        self._end()

    def _end(self) -> None:
        self._process.terminate()
        try:
            self._process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ray = cluster.local(jobs_token=os.environ["RAY_AUTH_TOKEN"], instance_role=_ROLE in sys.argv)
    try:
        with suppress(KeyboardInterrupt), ray as url:
            if url:
                print(f"{_READY}{url}", flush=True)
                sys.stdin.read()
    except ClusterError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
