"""Two nodes with a logical GPU each, of which the worker is killed; and a node that comes late."""

from experiments.resilience import rig

ON_GPUS = rig.SMALL | {"device": "cpu", "gpus_per_trial": 1}


def check(folder):
    data, found = rig.datasets(folder), {}
    with rig.ray_nodes(num_cpus=1, num_gpus=1) as (nodes, add):
        address = f"--address={nodes.address}"
        with rig.Service(folder, address) as service:
            for tuner in ("optuna", "pbt"):
                worker = add(num_cpus=1, num_gpus=1)
                options = ON_GPUS | {
                    "tuner": tuner,
                    "steps": 1500,
                    "trials": 4 + 4 * (tuner != "pbt"),
                }
                job = service.client.submit(**data, **options)
                run = folder / "home/service/runs" / job.id
                rig.until(lambda: len({row["node"] for row in rig.rows(run)}) == 2)  # noqa: B023
                before = rig.rows(run)
                nodes.remove_node(worker, allow_graceful=False)
                result, after = service.client.wait(job.id, timeout=600), rig.rows(run)
                assert after[: len(before)] == before
                assert len(after) > len(before)
                assert not [row for row in after if row["error"]]
                assert len(result.searched.trials) == options["trials"]
                found[tuner] = {"rounds before the kill": len(before), "rounds": len(after)}

        large = rig.flags(data | ON_GPUS | {"cpus_per_trial": 2, "out": folder / "late"})
        assert "--autoscale" in rig.finish(rig.start(folder, "tune", address, *large), 2)
        waiting = rig.start(folder, "tune", address, "--autoscale=1", *large)
        rig.until(lambda: "Waiting for a node" in waiting.log.read_text())
        late = add(num_cpus=2, num_gpus=1)
        rig.finish(waiting)
        assert {row["node"] for row in rig.rows(folder / "late")} == {late.node_id[:8]}
    return found
