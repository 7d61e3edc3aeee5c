"""Ray's Jobs API, over REST: its Python client has no time-outs and takes a second to import."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tuners.errors import ClusterError


class Status(NamedTuple):
    state: str
    """PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED."""
    exit_code: int | None
    message: str


class Jobs:
    def __init__(self, address: str, token: str | None) -> None:
        self.address = address
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=address, headers=headers, timeout=30, trust_env=False)

    def check(self) -> None:
        if self._ask("GET", "/api/version") is None:
            raise ClusterError(f"{self.address} is not Ray's dashboard. Check the address.")

    def submit(self, name: str, command: str, variables: dict[str, str]) -> None:
        """A shell runs `command`, on the head."""
        job = {"submission_id": name, "entrypoint": command, "runtime_env": {"env_vars": variables}}
        self._ask("POST", "/api/jobs/", json=job)

    def status(self, name: str) -> Status | None:
        """None when this cluster has never heard of the job."""
        found = self._ask("GET", f"/api/jobs/{name}")
        return found and Status(found["status"], found["driver_exit_code"], found["message"] or "")

    def stop(self, name: str) -> None:
        self._ask("POST", f"/api/jobs/{name}/stop")

    def close(self) -> None:
        self._http.close()

    def _ask(self, method: str, path: str, **options: Any) -> Any:
        try:
            answer = self._http.request(method, path, **options)
            if answer.status_code in (401, 403):
                raise ClusterError(
                    f"The Ray cluster at {self.address} refuses the token. Put its own in "
                    "RAY_AUTH_TOKEN, or set RAY_AUTH_MODE=disabled if it has none."
                )
            return None if answer.status_code == 404 else answer.raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise ClusterError(f"Ray does not answer at {self.address} ({reason}).") from None


def cluster_token() -> str | None:
    """From where Ray itself looks."""
    if os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return None
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return os.environ.get("RAY_AUTH_TOKEN") or (file.read_text().strip() if file.exists() else None)
