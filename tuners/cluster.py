"""Starting a local Ray that stays on loopback, or joining a cluster."""

import ipaddress
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from traceback import walk_tb
from typing import Any
from unittest.mock import patch

from tuners.errors import ClusterError
from tuners.nodes import environ

_NO_OUTSIDE_CALLS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    # Under `uv run`, workers would otherwise start in another environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Despite its name, this switch works on Linux too. Left on, Ray listens on every interface.
_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_NO_INSTANCE_ROLE = {"AWS_EC2_METADATA_DISABLED": "true"}
# Ray's socket paths add about 80 bytes, and the system allows 107.
_LONGEST_TEMP_ROOT = 20
# Whether the connection is the caller's, and so stays up after the block of `connect`.
adopted: ContextVar[bool] = ContextVar("adopted", default=False)


def connect(
    address: str | None = None, instance_role: bool = False
) -> AbstractContextManager[object]:
    """Ray for the length of a block. A Ray that the caller already has is used and left up.

    With `instance_role`, trials on this machine may ask EC2 for a bucket's credentials.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return _adopt(address)
    return _join(address, instance_role) if address else local(instance_role=instance_role)


@contextmanager
def local(
    cpus: int | None = None,
    gpus: int | None = None,
    jobs_token: str | None = None,
    instance_role: bool = False,
) -> Iterator[str | None]:
    """A private Ray on this machine, which listens and connects on loopback only.

    With `jobs_token` as its token, it serves the Jobs API too, and yields that address.
    """
    with private(jobs_token or secrets.token_hex(32), instance_role) as (ray, home):
        with as_home(home), _any_agent_port(), _failure_reported():
            started = _init(
                ray,
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=bool(jobs_token),
                dashboard_port=free_port() if jobs_token else None,
                _temp_dir=home,
            )
        mark_current(home, started.address_info["gcs_address"])
        yield started.dashboard_url


@contextmanager
def private(token: str, instance_role: bool = False) -> Iterator[tuple[Any, str]]:
    """Ray's module, set for loopback, and a folder. Start its processes within `as_home`."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_ROOT
    scratch = tempfile.TemporaryDirectory(
        prefix="ray", dir=None if short else "/tmp", ignore_cleanup_errors=True
    )
    with scratch as home, environ({"RAY_AUTH_TOKEN": token}), _session(True, instance_role) as ray:
        # Ray asks cloud metadata addresses where it runs unless HOME holds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # The whole folder, since single sign-on keeps its tokens beside the two files.
        Path(home, ".aws").symlink_to(Path.home() / ".aws")
        yield ray, home


def as_home(home: str) -> AbstractContextManager[None]:
    # Packages installed with pip --user are found through HOME.
    return environ({"HOME": home, "PYTHONUSERBASE": site.getuserbase()})


@contextmanager
def _any_agent_port() -> Iterator[None]:
    """`ray.init` has no argument for it, and a second Ray that finds it taken runs no jobs."""
    from ray._private import parameter

    with patch.object(
        parameter, "RayParams", partial(parameter.RayParams, dashboard_agent_listen_port=0)
    ):
        yield


@contextmanager
def _failure_reported() -> Iterator[None]:
    """Ray raises a bare Exception when it starts too slowly, and leaves its processes running."""
    from ray._private.node import Node

    try:
        yield
    except Exception as error:
        owners = (frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__))
        if node := next((owner for owner in owners if isinstance(owner, Node)), None):
            node.kill_all_processes(check_alive=False, wait=True)
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ClusterError(
            f"A local Ray did not start ({reason or type(error).__name__}). The machine may be "
            "too busy or short of memory: free some, and try again."
        ) from None


def mark_current(home: str, address: str) -> None:
    """Without this file, Ray hands a job to any one of the Rays that run on the machine."""
    Path(home, "ray_current_cluster").write_text(address)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jobs_address(address: str) -> str:
    """The URL of a cluster's Jobs API, from that or from its head's HOST:PORT."""
    if address.startswith(("http://", "https://")):
        return address
    with _join(address) as dashboard:
        if not dashboard:
            raise ClusterError(
                f"The Ray cluster at {address} takes no jobs. Start its head with the dashboard, "
                "which needs ray[default]."
            )
        return f"http://{dashboard}"


@contextmanager
def _join(address: str, instance_role: bool = False) -> Iterator[str | None]:
    loopback = os.environ.get(_MULTI_NODE) == "0"
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
            raise ClusterError(
                f"'{address}' is not a Ray address. Give the head's HOST:PORT, such as "
                "10.0.0.5:6379, or auto, and run on a node of the cluster."
            )
        # Ray itself would go on retrying for minutes.
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as probe:
                loopback = ipaddress.ip_address(probe.getpeername()[0]).is_loopback
        except OSError as error:
            raise ClusterError(
                f"No Ray cluster answers at {address} ({error}). Check the address, or leave it "
                "out to start a local Ray."
            ) from None
    with _session(loopback and os.environ.get(_MULTI_NODE) != "1", instance_role) as ray:
        try:
            joined = _init(ray, address=address)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise ClusterError(f"Could not join the Ray cluster at {address}: {error}") from None
        yield joined.dashboard_url


@contextmanager
def _adopt(address: str | None) -> Iterator[None]:
    current = sys.modules["ray"].get_runtime_context().gcs_address
    if address not in (None, "auto", current):
        raise ClusterError(
            f"This process is already connected to Ray at {current}, not {address}. "
            "Call ray.shutdown() first, or leave the address out."
        )
    mark = adopted.set(True)
    try:
        yield
    finally:
        adopted.reset(mark)


@contextmanager
def _session(loopback: bool, instance_role: bool) -> Iterator[Any]:
    """Ray's module with its settings in force, shut down and put back afterwards."""
    variables = _NO_OUTSIDE_CALLS | {_MULTI_NODE: "0" if loopback else "1"}
    # A real cluster's nodes have settings of their own.
    with environ(variables | (_NO_INSTANCE_ROLE if loopback and not instance_role else {})):
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray reads the switch and the token once, and it may have been imported or used before.
        ray_constants.ENABLE_RAY_CLUSTER = not loopback
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield ray
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def _init(ray: Any, **options: Any) -> Any:
    """Ray takes SIGTERM over, to exit with a stack dump. The program's own handler is put back."""
    on_terminate, terminated = signal.getsignal(signal.SIGTERM), False
    try:
        return ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except SystemExit:
        terminated = True
        raise
    finally:
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
            if terminated and callable(on_terminate):
                on_terminate(signal.SIGTERM, None)
