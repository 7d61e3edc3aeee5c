"""The service is killed with jobs queued and running, then its Ray, then both."""

from experiments.resilience import rig

JOB = rig.SMALL | {"tuner": "optuna", "steps": 600, "pilot_steps": 20}


def busy(service, data):
    """A job part-way through its search, and one queued behind it."""
    ids = [service.client.submit(**data, **JOB, seed=seed).id for seed in range(2)]
    rig.until(lambda: service.client.curve(ids[0]))
    assert [service.client.job(each).state for each in ids] == ["running", "queued"]
    return ids, rig.rows(service.folder / "home/service/runs" / ids[0])


def attempts(service, ids, before):
    for each in ids:
        assert len(service.client.wait(each, timeout=600).searched.trials) == JOB["trials"]
    assert rig.rows(service.folder / "home/service/runs" / ids[0])[: len(before)] == before
    return [service.client.job(each).attempts for each in ids]


def restart(service):
    others = rig.family(service.process)
    service.process.kill()
    service.process.wait()
    assert rig.survivors(others, 40) == []
    service.start()


def check(folder):
    data, found = rig.datasets(folder), {}
    with rig.ray_nodes(num_cpus=2) as (nodes, _):
        address = f"--address=http://{nodes.head_node.webui_url}"
        with rig.Service(folder, address, "--max-running=1") as service:
            jobs = busy(service, data)
            restart(service)
            found["service alone"] = attempts(service, *jobs)
    with rig.Service(folder, "--max-running=1", "--small-steps=0") as service:
        jobs = busy(service, data)
        restart(service)
        found["service and its Ray"] = attempts(service, *jobs)
        jobs = busy(service, data)
        for process in rig.family(service.process):
            if process.is_running() and process.name() in ("gcs_server", "raylet"):
                process.kill()
        found["Ray alone"] = attempts(service, *jobs)
    return {"attempts of the running and the queued job": found}
