"""Run a command, and print its wall time and the peak memory of all its processes (Linux).

Memory is the proportional set size, which counts pages shared between processes once.
"""

import sys
import time
from contextlib import suppress

import psutil


def memory(root):
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(command, every=2.0, **options):
    """Exit status, wall seconds and peak bytes."""
    started, job, peak = time.monotonic(), psutil.Popen(command, **options), 0
    while job.poll() is None:
        peak = max(peak, memory(job))
        time.sleep(every)
    return job.returncode, time.monotonic() - started, peak


def main():
    status, seconds, peak = measure(sys.argv[1:])
    print(f"{seconds:.0f} s, peak {peak / 1e9:.2f} GB")
    sys.exit(status)


if __name__ == "__main__":
    main()
