"""100 small jobs from 10 clients at once, who then ask for their states until all have ended.

A few of the same jobs then go to Ray, as larger ones do, for the time that skipping it saves.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import adaptlam
from adaptlam.service.wire import ACTIVE
from experiments.resilience import rig

CLIENTS, EACH, ON_RAY = 10, 10, 4
QUEUE = int(os.environ.get("QUEUE", 100))


def one_client(service, data, number):
    accepted, refused, delays = [], 0, []
    with adaptlam.Client(service.url, service.token) as client:
        for index in range(EACH):
            try:
                options = rig.SMALL | {"seed": number * EACH + index, "cpus_per_trial": 1}
                accepted.append(client.submit(**data, **options).id)
            except adaptlam.RunError as error:
                assert "The queue is full" in str(error)
                refused += 1
        waiting = list(accepted)
        while waiting:
            started = time.perf_counter()
            job = client.job(waiting.pop(0))
            delays.append(time.perf_counter() - started)
            waiting += [job.id] * (job.state in ACTIVE)
            time.sleep(0.5)
        for job_id in accepted:
            assert client.result(job_id).searched
    return accepted, refused, delays


def seconds_a_job_on_ray(folder, data):
    folder.mkdir()
    with rig.Service(folder, "--small-steps=0") as service:
        ids = [service.client.submit(**data, **rig.SMALL, seed=seed).id for seed in range(ON_RAY)]
        # Ray starts once, which a few jobs would make look costly.
        rig.until(lambda: service.client.job(ids[0]).attempts)
        started = time.monotonic()
        for job_id in ids:
            service.client.wait(job_id)
        return (time.monotonic() - started) / ON_RAY


def check(folder):
    data = rig.datasets(folder)
    with (
        rig.Service(folder, f"--max-queue={QUEUE}") as service,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        started = time.monotonic()
        found = list(pool.map(lambda n: one_client(service, data, n), range(CLIENTS)))
        accepted = [job_id for ids, _, _ in found for job_id in ids]
        assert sorted(job.id for job in service.client.jobs()) == sorted(set(accepted))
    seconds, on_ray = time.monotonic() - started, seconds_a_job_on_ray(folder / "on-ray", data)
    refused, delays = sum(row[1] for row in found), np.concatenate([row[2] for row in found])
    assert len(set(accepted)) + refused == CLIENTS * EACH
    quantiles = 1e3 * np.quantile(delays, [0.5, 0.95, 1])
    return {
        "queue": QUEUE,
        "succeeded": len(accepted),
        "refused": refused,
        "minutes": round(seconds / 60, 1),
        "seconds a job": {"small": round(seconds / len(accepted), 1), "on Ray": round(on_ray, 1)},
        "status requests": len(delays),
        "status ms": dict(zip(("median", "p95", "most"), quantiles.round(1).tolist(), strict=True)),
    }
