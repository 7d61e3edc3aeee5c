"""Starting the service, and stopping it in order."""

import logging
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing

import uvicorn

from adaptlam.errors import InputError, StorageError
from adaptlam.runs.storage.directory import Directory
from adaptlam.runs.storage.folder import BusyError
from adaptlam.service import datasets, forks, removal, tokens
from adaptlam.service.admission import Limits, rules
from adaptlam.service.app import make_app
from adaptlam.service.context import Context
from adaptlam.service.dispatch import Dispatcher, note_cost_limits
from adaptlam.service.executors import Joined, Own
from adaptlam.service.layout import StoragePaths
from adaptlam.service.records import Records
from tuners.errors import ClusterError

log = logging.getLogger("adaptlam.service")


def serve(
    *,
    host: str,
    port: int,
    address: str | None,
    storage: str | None,
    python: str | None,
    autoscale: int | None,
    most_running: int,
    limits: Limits,
    also_permitted: Sequence[str],
) -> None:
    """Runs until it is interrupted. With no cluster, its jobs then stop until the next start."""
    if not address and (autoscale or python):
        raise InputError("--autoscale and --cluster-python are for a cluster. Add --address.")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    state = Directory(tokens.state_folder())
    with ExitStack() as stack:
        try:
            stack.enter_context(state.locked())
        except BusyError:
            raise InputError(
                f"Another service is using {state}. Stop it, or set another ADAPTLAM_HOME."
            ) from None
        datasets.clear_unfinished(state)
        token = tokens.given() or tokens.kept() or tokens.make()
        layout = _checked_storage(storage or state.location)
        records = stack.enter_context(closing(Records(state.path / "jobs.db", limits.queue)))
        listener = stack.enter_context(_listen(host, port))
        note_cost_limits(records)
        try:
            removal.finish(records)
        except (InputError, StorageError) as error:
            log.warning("A job's removal is unfinished. %s", error)
        forks.start_server("adaptlam.service.preload")
        if address:
            log.info("Joining Ray at %s...", address)
        try:
            in_bucket = not isinstance(layout.root, Directory)
            ray = Joined(address, python or sys.executable) if address else Own(in_bucket)
        except ClusterError as error:
            raise InputError(str(error)) from None
        stack.callback(ray.close)

        dispatcher = Dispatcher(records, ray, most_running, {"autoscale": autoscale})
        stop = threading.Event()
        thread = threading.Thread(target=dispatcher.run, args=[stop], daemon=True)
        thread.start()
        # Before Ray goes, or the jobs that go with it would count as crashed.
        stack.callback(thread.join, 60)
        stack.callback(stop.set)

        context = Context(records, layout, rules(limits, also_permitted), state.path, bool(address))
        app = make_app(context, token, lambda: dispatcher.fault is None)
        _announce(listener, token)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        uvicorn.Server(config).run([listener])


def _checked_storage(location: str) -> StoragePaths:
    layout = StoragePaths(location)
    try:
        layout.data.write(".probe", "")
        layout.data.remove(".probe")
    except StorageError as error:
        raise InputError(f"{error} Or choose another --storage.") from None
    return layout


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"{host}:{port} cannot be used: {error.strerror}. Choose another --port or --host."
        ) from None
    # Otherwise each answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, token: str) -> None:
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    if tokens.given():
        log.info("Serving on %s with the token in ADAPTLAM_TOKEN.", url)
    else:
        log.info("Serving on %s with the token in %s.", url, tokens.state_folder() / "token")
        log.info("Open %s/#token=%s", url, token)
    if host not in ("127.0.0.1", "::1"):
        log.warning("Traffic is not encrypted. Put a TLS proxy in front, or use a tunnel.")
