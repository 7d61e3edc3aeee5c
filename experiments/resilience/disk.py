"""A disk that fills up under `tune` and under the service. It mounts a tmpfs, so it needs root."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

import adaptlam
from experiments.resilience import rig

JOB = rig.SMALL | {"steps": 1500, "pilot_steps": 20}


@contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def filled(disk):
    with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    yield
    (disk / "filler").unlink()


def check(folder):
    data, found = rig.datasets(folder), {}
    with small_disk(folder / "disk") as disk:
        for tuner in ("optuna", "pbt"):
            run = disk / tuner
            line = "tune", *rig.flags(JOB | data | {"tuner": tuner, "out": run})
            process = rig.start(folder, *line)
            rig.reaches(process, lambda: rig.rows(run))  # noqa: B023
            with filled(disk):
                said, before = rig.finish(process, 1), rig.rows(run)
            assert "Traceback" not in said and "No space left" in said.splitlines()[-1], said
            rig.finish(rig.start(folder, *line))
            assert before and rig.rows(run)[: len(before)] == before
            found[tuner] = said.splitlines()[-1].replace(str(disk), "DISK")

    with small_disk(folder / "own") as disk:
        (disk / "home").mkdir()
        (folder / "logs").mkdir()
        (folder / "logs/home").symlink_to(disk / "home")
        with rig.Service(folder / "logs", "--small-steps=0") as service:
            client = service.client
            earlier = client.submit(**data, **rig.SMALL)
            result = client.wait(earlier.id)
            job = client.submit(**data, **JOB | {"tuner": "optuna"})
            rig.until(lambda: client.curve(job.id))
            with filled(disk):
                with pytest.raises(
                    adaptlam.RunError, match=r"disk is full|No space left"
                ) as refusal:
                    for _ in range(1000):
                        client.cancel(client.submit(**data, **rig.SMALL).id)
                assert client.result(earlier.id) == result
                rig.until(lambda: not [p for p in rig.family(service.process) if is_job(p)])
            with pytest.raises(adaptlam.RunError, match="No space left"):
                client.wait(job.id, timeout=120)
            client.resume(job.id)
            client.wait(job.id, timeout=300)
            found["service"] = str(refusal.value).replace(str(folder / "logs"), "DISK")
    return found


def is_job(process):
    with suppress(Exception):
        return "adaptlam.service.runner" in process.cmdline()
