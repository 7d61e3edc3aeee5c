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


def main():
    started, job, peak = time.monotonic(), psutil.Popen(sys.argv[1:]), 0
    while job.poll() is None:
        peak = max(peak, memory(job))
        time.sleep(2)
    print(f"{time.monotonic() - started:.0f} s, peak {peak / 1e9:.2f} GB")
    sys.exit(job.returncode)


if __name__ == "__main__":
    main()
