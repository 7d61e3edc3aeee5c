"""Real commands and servers on loopback, for these checks and for the tests."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil

import adaptlam
from adaptlam.data.io import save
from adaptlam.jobs.collect import collect
from adaptlam.progress import Progress
from tuners import cluster
from tuners.nodes import environ

SMALL = {
    **{"env": "CartPole-v1", "steps": 20, "hidden": 16, "batch_size": 16, "episodes": 2},
    **{"tuner": "grid", "trials": 4, "seeds": 1},
}


def until(condition, seconds=240, every=0.2):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)
    return value


def datasets(folder):
    target, source = folder / "target.npz", folder / "source.npz"
    save(collect("CartPole-v1", 200, Progress()), target)
    save(collect("CartPole-v1", 1000, Progress(), env_args={"length": 1.0}, seed=1), source)
    return {"target": target, "source": source}


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def start(folder, *arguments, env=None):
    """A command whose home is in `folder`. Its output goes to the file `log`."""
    log = folder / f"{secrets.token_hex(4)}.log"
    with log.open("w") as output:
        process = psutil.Popen(
            [sys.executable, "-m", "adaptlam", *map(str, arguments)],
            stdout=output,
            stderr=output,
            env=(env or os.environ) | {"ADAPTLAM_HOME": str(folder / "home")},
        )
    process.log = log
    return process


def reaches(process, condition):
    """Wait for something that a running command is to do."""
    until(lambda: condition() or process.poll() is not None, every=0.05)
    assert process.poll() is None, process.log.read_text()


def finish(process, status=0):
    assert (found := process.wait(600)) == status, f"{found}: {process.log.read_text()}"
    return process.log.read_text()


def family(process):
    with suppress(psutil.NoSuchProcess):
        return process.children(recursive=True)
    return []


def survivors(processes, seconds=20):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with suppress(AssertionError):
        until(lambda: not any(map(running, processes)), seconds)
    return [process.cmdline() for process in processes if running(process)]


def rows(run, record="search.json"):
    return json.loads((run / record).read_text())["rows"] if (run / record).exists() else []


class Service:
    def __init__(self, folder, *arguments, env=None):
        self.folder, self._arguments, self.port = folder, arguments, cluster.free_port()
        self._env, self.url = env, f"http://127.0.0.1:{self.port}"

    def start(self):
        line = "serve", "--port", self.port, *self._arguments
        self.process = start(self.folder, *line, env=self._env)
        self.token = until(self._token)
        self.client = adaptlam.Client(self.url, self.token)
        return self

    def _token(self):
        assert self.process.poll() is None, self.process.log.read_text()
        if found := re.search(r"#token=(\S+)\n", self.process.log.read_text()):
            return httpx.get(f"{self.url}/health", trust_env=False, timeout=60) and found[1]

    __enter__ = start

    def __exit__(self, *error):
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(120)
        if error[0]:
            print(self.process.log.read_text())


@contextmanager
def ray_nodes(**head):
    """A cluster of one node, with a function that adds another. Commands started within join it."""
    with cluster.private(secrets.token_hex(32)) as (_, home):
        from ray.cluster_utils import Cluster

        # It notes its address there, whatever its temp_dir.
        Path(home, "ray").mkdir()
        with cluster.as_home(home), environ({"RAY_TMPDIR": home}):
            dashboard = {"include_dashboard": True, "dashboard_port": cluster.free_port()}
            dashboard["dashboard_agent_listen_port"] = 0
            nodes = Cluster(True, head_node_args=head | dashboard | {"temp_dir": home})

        cluster.mark_current(home, nodes.address)

        def add(**resources):
            with cluster.as_home(home):
                return nodes.add_node(dashboard_agent_listen_port=0, **resources)

        try:
            yield nodes, add
        finally:
            nodes.shutdown()


@contextmanager
def s3_server(folder, weed="weed"):
    """SeaweedFS with the bucket `runs`. Yields the variables that reach it."""
    from pyarrow import fs

    key, secret, data = "tester", secrets.token_hex(16), folder / "weed"
    data.mkdir()
    user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
    user["actions"] = ["Admin", "Read", "Write", "List"]
    (data / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": cluster.free_port() for part in parts for kind in ("", ".grpc")}
    line = [weed, "server", "-s3", "-ip=127.0.0.1", f"-dir={data}", f"-s3.config={data}/s3.json"]
    line += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    line += [f"-{part}.localSocket={data}/{part}.sock" for part in ("filer", "s3")]
    line += ["-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    variables = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    variables |= {"AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}

    def bucket_is_made():
        with suppress(OSError), environ(variables):
            options = {"region": "us-east-1", "allow_bucket_creation": True}
            files = fs.S3FileSystem(endpoint_override=endpoint, **options)
            files.create_dir("runs")
            with files.open_output_stream("runs/ready") as stream:
                stream.write(b"yes")
            return True

    server = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=data)
    try:
        until(bucket_is_made, 90)
        yield variables
    finally:
        server.kill()
        server.wait()
