"""Thirty small jobs from ten clients at once, timed until the last is accepted."""

import time
from concurrent.futures import ThreadPoolExecutor

from adaptlam import Client
from experiments.resilience import rig

CLIENTS, JOBS = 10, 30


def check(folder):
    data = rig.datasets(folder)
    with rig.Service(folder) as service, ThreadPoolExecutor(CLIENTS) as pool:

        def submit(seed):
            with Client(service.url, service.token) as client:
                return client.submit(**data, **rig.SMALL, seed=seed).id

        # The first waits for the service to finish importing.
        service.client.wait(submit(JOBS))
        started = time.monotonic()
        accepted = set(pool.map(submit, range(JOBS)))
        return {"accepted": len(accepted), "seconds": round(time.monotonic() - started, 1)}
