"""Jobs on SeaweedFS's S3 server: one that the service runs and removes, and a killed population.

It needs `weed`.
"""

import json

import adaptlam
from adaptlam.runs.storage import open_folder
from experiments.resilience import rig
from tuners.nodes import environ


def check(folder):
    data = rig.datasets(folder)
    with rig.s3_server(folder) as variables, environ(variables):
        with rig.Service(folder, "--storage=s3://runs/service", "--small-steps=0") as service:
            job = service.client.submit(**data, **rig.SMALL)
            service.client.wait(job.id, timeout=300)
            service.client.fetch(job.id, folder / "fetched")
            assert not list((folder / "home").rglob("result.json"))
            direct = adaptlam.load_policy(f"s3://runs/service/runs/{job.id}")
            service.client.remove(job.id)
            assert open_folder("s3://runs/service").used() == 0
        seen = adaptlam.load(data["target"]).observations
        assert (direct.act(seen) == adaptlam.load_policy(folder / "fetched").act(seen)).all()

        out = "s3://runs/population"
        options = rig.SMALL | data | {"tuner": "pbt", "steps": 2000, "pilot_steps": 20, "out": out}
        line, run = ("tune", *rig.flags(options)), open_folder(out)
        with rig.ray_nodes(num_cpus=1) as (nodes, add):
            add(num_cpus=1)
            line = *line, f"--address={nodes.address}"
            process = rig.start(folder, *line)
            rig.reaches(process, lambda: run.size("run.json"))
            rival = rig.start(folder, *line)
            assert "Another command is writing" in rig.finish(rival, 2)
            rig.reaches(process, lambda: run.size("search.json"))
            process.kill()
            before = json.loads(run.read("search.json"))["rows"]
            assert "Going on after generation" in rig.finish(rig.start(folder, *line))
        after = json.loads(run.read("search.json"))["rows"]
        assert after[: len(before)] == before
        assert len({row["node"] for row in after}) == 2
        return {"rounds before the kill": len(before), "rounds": len(after), "files": run.names()}
