"""Running `adaptlam` in this process, which saves the seconds that a new one spends importing."""

import io
import runpy
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest


def invoke(*arguments, status=0):
    """Its `stdout` and `stderr`, having checked that it exits with `status`."""
    out, errors, on_terminate = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with (
        patch.object(sys, "argv", ["adaptlam", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as ended,
    ):
        try:
            runpy.run_module("adaptlam", run_name="__main__")
        finally:
            signal.signal(signal.SIGTERM, on_terminate)
    assert ended.value.code == status, errors.getvalue()
    return CompletedProcess(arguments, status, out.getvalue(), errors.getvalue())
