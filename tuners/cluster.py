"""Starting a local Ray that stays on loopback, or joining a cluster."""

import ipaddress
import logging
import math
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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuners.environ import environ
from tuners.errors import ClusterError

_NO_OUTSIDE_CALLS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
    # Under `uv run`, workers would otherwise start in another environment.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# Despite its name, this switch works on Linux too. Left on, Ray listens on every interface.
_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Ray's socket paths add about 80 bytes, and the system allows 107.
_LONGEST_TEMP_ROOT = 20
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


@dataclass(frozen=True)
class Resources:
    """What one trial reserves."""

    cpus: float = 1
    gpus: float = 0


def connect(address: str | None = None) -> AbstractContextManager[None]:
    """Ray for the length of a block. A Ray that the caller already has is used and left up."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return _adopt(address)
    return _join(address) if address else local()


@contextmanager
def local(cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """A private Ray on this machine, which listens and connects on loopback only."""
    short = len(tempfile.gettempdir()) <= _LONGEST_TEMP_ROOT
    scratch = tempfile.TemporaryDirectory(
        prefix="ray", dir=None if short else "/tmp", ignore_cleanup_errors=True
    )
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with scratch as home, environ(token), _session(loopback=True) as ray:
        # Ray asks cloud metadata addresses where it runs unless HOME holds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Packages installed with pip --user are found through HOME.
        with environ({"HOME": home, "PYTHONUSERBASE": site.getuserbase()}):
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                _temp_dir=home,
                **_QUIET,
            )
        yield


@contextmanager
def _join(address: str) -> Iterator[None]:
    loopback = False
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
    with _session(loopback=loopback and os.environ.get(_MULTI_NODE) != "1") as ray:
        try:
            ray.init(address=address, **_QUIET)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise ClusterError(f"Could not join the Ray cluster at {address}: {error}") from None
        yield


@contextmanager
def _adopt(address: str | None) -> Iterator[None]:
    current = sys.modules["ray"].get_runtime_context().gcs_address
    if address not in (None, "auto", current):
        raise ClusterError(
            f"This process is already connected to Ray at {current}, not {address}. "
            "Call ray.shutdown() first, or leave the address out."
        )
    yield


@contextmanager
def _session(loopback: bool) -> Iterator[Any]:
    """Ray's module with its settings in force, shut down and put back afterwards."""
    with environ(_NO_OUTSIDE_CALLS | {_MULTI_NODE: "0" if loopback else "1"}):
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray reads the switch and the token once, and it may have been imported or used before.
        ray_constants.ENABLE_RAY_CLUSTER = not loopback
        AuthenticationTokenLoader.instance().reset_cache()
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            yield ray
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()
            if on_terminate is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)


def slots(resources: Resources) -> int:
    """How many trials the cluster's present nodes hold. Tune would wait for ever on none."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    total = 0
    for node in nodes:
        fits = math.floor(node.get("CPU", 0) / resources.cpus + 1e-9)
        if resources.gpus:
            # A trial's share cannot span two GPUs.
            fits = min(fits, int(node.get("GPU", 0)) * math.floor(1 / resources.gpus + 1e-9))
        total += fits
    if not total:
        cpus, gpus = (max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
        raise ClusterError(
            f"A trial asks for {resources.cpus:g} CPUs and {resources.gpus:g} GPUs, but Ray's "
            f"nodes have at most {cpus:g} CPUs and {gpus:g} GPUs. Ask for less, or add a node."
        )
    return total
