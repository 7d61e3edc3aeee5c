"""schemathesis against a live service with one finished job. It must be on the PATH."""

import re
import subprocess

from experiments.resilience import rig


def check(folder):
    data = rig.datasets(folder)
    with rig.Service(folder, "--max-running=1") as service:
        job = service.client.submit(**data, **rig.SMALL)
        service.client.wait(job.id)
        name = service.client.upload(data["target"]).removeprefix("server:")
        line = ["schemathesis", "run", f"{service.url}/openapi.json", "--seed=0", "--no-color"]
        line += ["--checks=not_a_server_error,ignored_auth,response_schema_conformance"]
        line += ["--max-examples=100", f"--header=Authorization: Bearer {service.token}"]
        counts = []
        # The second run names a real job and dataset, to get past the first refusal.
        for known in ("", f'[parameters]\n"path.job_id" = "{job.id}"\n"path.name" = "{name}"\n'):
            (folder / "schemathesis.toml").write_text(known)
            done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            counts.append(int(re.search(r"(\d+) generated", done.stdout)[1]))
        assert "Traceback" not in service.process.log.read_text()
    return {"cases": sum(counts)}
