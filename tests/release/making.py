"""What the makers of the archives share. It must keep running on the code of every release.

Each maker is named after its release's commit, and writes what a user of that release could have
on disk. Run it from the repository's root, with that release first on the path, and give it a
folder that does not exist yet:

    PYTHONPATH=RELEASE:$PWD python -P -m tests.release.COMMIT /srv/plant

An archive records a promise, so never make it again with later code.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path

import adaptlam

TINY = {"steps": 10, "hidden": 4, "batch_size": 16}
# These can be made again, or name this machine.
LEFT_OUT = (
    *("report.html", "tensorboard", ".checkpoints", "scratch", "serve.log", "token", "*.png"),
    "jobs.db-shm",
)


def rows(record):
    return json.loads(record.read_text())["rows"] if record.exists() else []


def has_finished_trial(record):
    return any(row["score"] is not None for row in rows(record))


def has_policy(run):
    return any(run.glob("policies/*.safetensors"))


def command(line):
    subprocess.run([sys.executable, "-m", "adaptlam", *line.split()], check=True)


@contextmanager
def service(*flags, variables=None):
    """`adaptlam serve` on a free port. Yields its address."""
    log, line = Path("serve.log"), [sys.executable, "-m", "adaptlam", "serve", "--port=0", *flags]
    with log.open("w") as output:
        process = subprocess.Popen(line, stderr=output, env=variables)
    try:
        while not (found := re.search(r"Open (http://\S+)/#token=", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield found[1]
    finally:
        process.terminate()
        process.wait(120)


def enter(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    os.environ["ADAPTLAM_HOME"] = str(folder / "home")


def run_job(job, options, out):
    return getattr(adaptlam, job)(out=out, **options)


def write_runs(runs, unfinished):
    """Those in `unfinished` are also kept as they stood when their condition first held."""
    from tuners import cluster

    def copy_unfinished(event, _):
        # Files are put in place by renaming, so a kill just before one leaves exactly this.
        if event == "os.rename":
            for name, reached in unfinished.items():
                if not Path("unfinished", name).exists() and reached(Path("runs", name)):
                    shutil.copytree(Path("runs", name), Path("unfinished", name))

    sys.addaudithook(copy_unfinished)
    with cluster.local(cpus=2):
        for name, (job, options) in runs.items():
            run_job(job, options, f"runs/{name}")
            print("Wrote", name, flush=True)


def keep_policy(name, run, observations):
    """Copies a run's policy to policies/, and gives the observations with its actions on them."""
    Path("policies").mkdir(exist_ok=True)
    path = shutil.copy(f"{run}/policy.safetensors", f"policies/{name}.safetensors")
    return [observations.tolist(), adaptlam.load_policy(path).act(observations).tolist()]


def write_service(settings, failing, queued, running_until):
    """A job in each state: the service stops while one runs and another waits behind it.

    `failing` and `queued` are changes to `settings`, and `running_until` is a file of a run.
    """
    with service("--max-running=1") as address, adaptlam.Client(address) as client:

        def submit(name, **changes):
            return client.submit(name=name, key=name, **settings | changes).id

        submit("succeeded")
        submit("failed", **failing)
        running = submit("running")
        client.cancel(submit("cancelled"))
        submit("queued", **queued)
        while not Path("home/service/runs", running, running_until).exists():
            time.sleep(0.02)
        return {job.name: job.model_dump(mode="json") for job in client.jobs()}


def write_study(study):
    Path("study.yaml").write_text(json.dumps(study))
    command("study study.yaml --out study")


def write_archive(path, figures, also_left_out=()):
    def anonymous(entry):
        if not any(Path(entry.name).match(pattern) for pattern in (*LEFT_OUT, *also_left_out)):
            return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    Path("figures.json").write_text(json.dumps(figures | {"folder": str(Path.cwd())}))
    with tarfile.open(path, "w:xz", preset=9) as packed:
        for entry in sorted(Path().iterdir()):
            packed.add(entry, filter=anonymous)
