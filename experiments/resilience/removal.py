"""The service is killed while it removes a job. That job is then whole or gone, and others stay."""

import random
import threading
import time
from collections import Counter
from contextlib import closing, suppress

from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from adaptlam.service.client import UnreachableError
from adaptlam.service.records import Records
from experiments.resilience import rig

KILLS = 10
JOB = {"command": "train", "algo": "bc", "lam": 0.5, "steps": 20, "hidden": 16}


def finished(service, source, seed):
    """A job's id, and the stored name of the logs that only it has."""
    logs = service.folder / f"logs-{seed}.npz"
    save(collect("CartPole-v1", 200, Progress(), seed=seed), logs)
    job_id = service.client.submit(logs, source, **JOB).id
    service.client.wait(job_id, timeout=300)
    return job_id, service.client.settings(job_id)["target"]


def contents(root, names):
    files = (path for path in root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if any(name in str(path) for name in names)}


def kill_during_removal(service, job_id, seconds):
    """Whether the kill left a removal half done."""
    killer = threading.Timer(seconds, service.process.kill)
    killer.start()
    with suppress(UnreachableError):
        service.client.remove(job_id)
    killer.join()
    service.process.wait()
    with closing(Records(service.folder / "home/service/jobs.db", 1)) as records:
        return bool(records.marked_removed())


def check(folder):
    source, root = rig.datasets(folder)["source"], folder / "home/service"
    rng, outcomes = random.Random(0), Counter()
    with rig.Service(folder) as service:
        timed, *doomed, kept = (finished(service, source, seed) for seed in range(KILLS + 2))
        kept += tuple(service.client.settings(kept[0])["source"])
        started = time.monotonic()
        service.client.remove(timed[0])
        seconds = time.monotonic() - started
        while doomed:
            own = doomed.pop()
            others = [name for job in (kept, *doomed) for name in job]
            before = contents(root, own), contents(root, others)
            half_done = kill_during_removal(service, own[0], rng.uniform(0, seconds))
            listed = {job.id for job in service.start().client.jobs()}
            assert listed - {own[0]} == {job[0] for job in (kept, *doomed)}
            assert contents(root, others) == before[1]
            if whole := own[0] in listed:
                assert contents(root, own) == before[0]
                service.client.remove(own[0])
            assert before[0] and not contents(root, own)
            outcomes["during" if half_done else "before" if whole else "after"] += 1
        assert service.client.wait(kept[0]).policy
    assert outcomes["during"]
    return {"kills": outcomes}
