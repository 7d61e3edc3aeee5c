"""The commands. One gets a process of its own only where the process is what is tested."""

import ipaddress
import json
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from adaptlam.cli import flags
from adaptlam.settings.spec import Spec
from tests.commands import invoke
from tests.samples import command, run, users_variables

DATA = ["--target", "target.npz", "--source", "source.h5"]
SMALL = ["--algo", "cql", "--steps", 20, "--hidden", 16, "--batch-size", 16]
TUNE = ["tune", *DATA, "--env", "CartPole-v1", "--episodes", 2, "--seeds", 1, "--trials", 2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    line = "collect", "--env", "CartPole-v1", "--transitions"
    invoke(*line, 120, "--out", folder / "target.npz")
    invoke(*line, 500, "--out", folder / "source.h5", "--env-arg", "gravity=5", "--seed", 1)
    return folder


@pytest.fixture(autouse=True)
def within(folder, monkeypatch):
    monkeypatch.chdir(folder)


def imports(*lines):
    """What the commands print in one new process, and the modules that it then has."""
    script = f"""
import json, sys
from adaptlam.cli.commands import app
for line in {[list(map(str, line)) for line in lines]!r}:
    assert not app(line, standalone_mode=False)
print(json.dumps(list(sys.modules)))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *text, modules = done.stdout.splitlines()
    return text, set(json.loads(modules))


def test_help_imports_nothing_slow():
    line = [sys.executable, "-X", "importtime", *command("--help")[1:]]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout
    assert "typer" in loaded
    assert not {"torch", "ray", "pydantic", "numpy"} & loaded


def test_every_setting_has_a_flag():
    groups = flags.MIX | flags.DATA | flags.LEARNING | flags.SCORING | flags.SEARCH
    assert {name for names in groups.values() for name in names} == set(Spec.model_fields)


def test_inspect():
    found = json.loads(invoke("inspect", "target.npz", "--json").stdout)
    assert (found["transitions"], found["observation_shape"], found["warnings"]) == (120, [4], [])
    assert (found["action_kind"], found["action_size"]) == ("discrete", 2)
    assert found["mean_return"] == pytest.approx(120 / found["episodes"])


def test_inspect_two(folder):
    line = "inspect", "target.npz", "source.h5", "--json", "--plot", "both.svg"
    found = json.loads(invoke(*line).stdout)
    assert (found["target"]["transitions"], len(found["observations"])) == (120, 4)
    assert (found["rewards"]["distance"], "<svg" in (folder / "both.svg").read_text()) == (0, True)


@pytest.mark.slow
def test_predict_train_and_report_need_no_ray(folder):
    text, loaded = imports(
        ["predict", *DATA, *SMALL, "--json"],
        ["train", *DATA, *SMALL, "--lam", 0.3, "--out", "[b]run"],
        ["report", "[b]run"],
    )
    assert ("torch" in loaded, "ray" in loaded) == (True, False)
    found = json.loads(text[0])
    variance = found["beta"] * found["varsigma"]
    assert found["lambda"] == pytest.approx(variance / (variance + found["xi"]))
    assert "\n".join(text).count("Report: [b]run/report.html") == 2
    page = (folder / "[b]run/report.html").read_bytes()
    (folder / "[b]run/report.html").unlink()
    invoke("report", "[b]run")
    assert (folder / "[b]run/report.html").read_bytes() == page


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["inspect", "nothing.npz"], 2, "nothing.npz: There is no such file"),
        (["train", *DATA, "--lam", "1.5", "--out", "x"], 2, "between 0 and 1"),
        (["train", "--target", "target.npz", "--out", "x"], 2, "--source"),
        (["tune", "nothing.yaml", "--out", "x"], 2, "nothing.yaml cannot be read"),
        (["report", "."], 2, "not a run directory"),
        (
            ["collect", "--env", "CartPole-v1", "--transitions", 5, "--out", "target.npz"],
            2,
            "exists",
        ),
        (["predict", *DATA, *SMALL, "--learning-rate", "1e9"], 1, "diverged"),
    ],
)
def test_a_failure_is_one_line_and_a_status(folder, arguments, status, message):
    done = invoke(*arguments, status=status)
    assert done.stdout == ""
    assert message in done.stderr.splitlines()[-1]
    assert not (folder / "x").exists()


@pytest.fixture
def start(folder):
    """Starts a command with none of the suite's own Ray settings, and a home of its own."""
    env = users_variables()
    env["HOME"] = str(folder / "home")
    (folder / "home").mkdir(exist_ok=True)
    pipes, jobs = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}, []
    # A suite that was started in the background would pass on its deafness to Ctrl-C.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)

    def begin(*arguments):
        jobs.append(psutil.Popen(command(*arguments), cwd=folder, env=env, **pipes))
        return jobs[-1]

    yield begin
    for job in jobs:
        if job.poll() is None:
            job.kill()


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


@pytest.mark.ray
def test_a_local_run_listens_and_connects_on_loopback_only(folder, start):
    job = start(*TUNE, *SMALL, "--out", "local", "--json")
    sockets, family, deadline = set(), set(), time.monotonic() + 240
    while job.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            family |= {job, *job.children(recursive=True)}
        for process in family:
            with suppress(psutil.Error):
                sockets |= {(process.name(), s) for s in process.net_connections("inet")}
        time.sleep(0.5)
    output, errors = job.communicate(timeout=10)
    assert job.returncode == 0, errors
    assert len(json.loads(output)["searched"]["trials"]) == 2
    listeners = {name for name, s in sockets if s.status == psutil.CONN_LISTEN}
    assert listeners >= {"gcs_server", "raylet"}
    assert any(name.startswith("ray::") for name in listeners)
    assert [
        (n, s) for n, s in sockets if not all(is_loopback(a) for a in (s.laddr, s.raddr) if a)
    ] == []
    assert not list((folder / "home").glob("*ray*"))


def is_training(job):
    with suppress(psutil.Error):
        return any(".train" in " ".join(p.cmdline()) for p in job.children(recursive=True))


@pytest.mark.ray
def test_ctrl_c_exits_130_and_leaves_no_process(start):
    job = start(*TUNE, "--steps", 10**6, "--pilot-steps", 5, "--out", "stopped")
    deadline = time.monotonic() + 120
    while not is_training(job):
        assert job.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.5)
    family = job.children(recursive=True)
    job.send_signal(signal.SIGINT)
    _, errors = job.communicate(timeout=60)
    assert job.returncode == 130, errors
    assert "Traceback" not in errors
    alive = psutil.wait_procs(family, timeout=15)[1]
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []


def test_a_spec_file_and_an_address(folder, ray_cluster):
    import ray

    (folder / "job.yaml").write_text(
        "target: target.npz\nsource: source.h5\nenv: CartPole-v1\nalgo: iql\n"
        "tuner: grid\ngrid: [0.2, 0.7]\nseeds: 1\nepisodes: 2\nsteps: 999\n"
        "method: plain\ncompare_seeds: 2\nfolds: 2\n"
    )
    address = ray.get_runtime_context().gcs_address
    jobs = len(ray._private.state.jobs())
    done = run(
        "tune", folder / "job.yaml", *SMALL, "--address", address, "--out", folder / "joined"
    )
    assert done.returncode == 0, done.stderr
    assert len(ray._private.state.jobs()) == jobs + 1
    assert "The search's choice" in done.stdout
    assert "\nsteps: 20\n" in (folder / "joined/spec.yaml").read_text()
