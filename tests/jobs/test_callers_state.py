"""The library works under the calling program's settings, and leaves them as they were."""

import ctypes
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

import adaptlam
from adaptlam.training.allocator import keep_freed_memory
from adaptlam.training.group import Group
from tests import samples

PAIR = samples.pair(discrete=False)
JOB = samples.TINY | {"steps": 4, "history": "none"}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief")]


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": partial(torch.autocast, "cpu"),
    "device": partial(torch.device, "meta"),
    "float64": doubles,
}


def settings():
    return (
        *(torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        *(torch.is_autocast_enabled("cpu"), torch.get_default_device(), torch.get_default_dtype()),
        *(torch.get_num_threads(), torch.backends.cudnn.deterministic),
        *(torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()),  # noqa: NPY002
    )


def actions(out, pair, **options):
    adaptlam.train(pair.target, pair.source, out=out, **JOB | options)
    return adaptlam.load_policy(out).act(pair.target.observations).tolist()


@pytest.mark.parametrize("mode", MODES)
def test_a_job_gives_the_same_policy_in_any_mode(tmp_path, mode):
    usual = actions(tmp_path / "usual", PAIR, algo="iql", lam=0.4)
    with MODES[mode]():
        before = settings()
        assert actions(tmp_path / mode, PAIR, algo="iql", lam=0.4) == usual
        assert settings() == before


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"discrete": False}, {"algo": "cql", "method": "plain"}),
        ({"discrete": False}, {"algo": "td3bc", "method": "corrected"}),
        ({"shape": (4, 4, 1)}, {"algo": "bcq", "encoder": "whitened"}),
        ({"shape": (4, 4, 1)}, {"algo": "cql", "encoder": "impala"}),
    ],
)
def test_no_tensor_takes_the_default_dtype(data, options):
    pair = samples.pair(**data)
    with doubles():
        found = adaptlam.predict(pair.target, pair.source, **JOB | options)
    assert found.xi + found.varsigma > 0


def test_calls_that_overlap_leave_new_threads_their_count(tmp_path, monkeypatch):
    def in_new_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(torch.get_num_threads).result()

    both, train, seen = threading.Barrier(2, timeout=240), Group.train, set()

    def meet(group, steps):
        both.wait()
        seen.add((torch.get_num_threads(), in_new_thread()))
        train(group, steps)

    def job(name):
        with pytest.raises(adaptlam.RunError):
            actions(tmp_path / name, PAIR, lam=0.5, steps=1, scorer=lambda policy: "enough")

    monkeypatch.setattr(Group, "train", meet)
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(job, "ab"))
        assert (seen, in_new_thread()) == ({(1, 3)}, 3)
        assert not torch.backends.cudnn.deterministic
    finally:
        torch.set_num_threads(1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
def test_only_the_command_line_tunes_malloc(tmp_path, monkeypatch):
    keep_freed_memory.cache_clear()
    libc = ctypes.CDLL
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *a, **k: libc(name, *a, **k) if name else pytest.fail("libc")
    )
    actions(tmp_path, PAIR, lam=0.5)
    # Left alone, glibc maps a block of 20 MB by itself, and sets bit 1 of its size to say so.
    probe = (
        "import atexit, ctypes, adaptlam.cli; malloc = ctypes.CDLL(None).malloc;"
        "malloc.restype = ctypes.c_void_p; size = lambda p: ctypes.c_size_t.from_address(p - 8);"
        "atexit.register(lambda: print('mapped', size(malloc(20_000_000)).value & 2));"
        "adaptlam.cli.main()"
    )
    said = subprocess.run([sys.executable, "-c", probe, "--version"], capture_output=True).stdout
    assert said.endswith(b"mapped 0\n")
