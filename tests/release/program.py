"""A user's program, written against the manual of release 0.1.0. It passes on that release.

It uses every documented function, class, argument, flag and route, and no other name. Each part
runs in an unpacked stored.tar.xz, with ADAPTLAM_HOME at its `home`. Change it only to follow a
corrected result.
"""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gymnasium
import httpx
import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import adaptlam
from tests.commands import invoke

DATA = "target.npz", "source.h5"
TINY = {"steps": 10, "hidden": "4", "batch_size": 16}
FILES = "--target target.npz --source source.h5 --steps 10 --hidden 4 --batch-size 16"
PENDULUM = "--env Pendulum-v1 --env-arg max_episode_steps=10 --episodes 2"
GRID = f"{FILES} {PENDULUM} --algo iql --seeds 1 --tuner grid --grid 0.2,0.7"
# Every setting of data, learning and prediction, away from its default where a CPU allows it.
SETTINGS = {
    **{"target_size": 50, "source_size": 100, "action_kind": "continuous", "algo": "iql"},
    **{"preset": "paper", "seed": 3, "device": "cpu", "bf16": False, "encoder": "nature"},
    **{"layer_norm": False, "gamma": 0.9, "learning_rate": 0.002, "target_rate": 0.1},
    **{"grad_clip": 5.0, "scale_rewards": False, "cql_alpha": 0.2, "cql_samples": 2},
    **{"expectile": 0.7, "inverse_temperature": 2.0, "bcq_threshold": 0.4, "td3bc_alpha": 2.0},
    **{"estimator": "held-out", "form": "max", "beta": 2.0, "history": "none", "folds": 2},
    "pilot_steps": 4,
}


def command(line, *more, status=0):
    """What `adaptlam LINE` prints, or its error."""
    done = invoke(*line.split(), *more, status=status)
    return done.stderr if status else done.stdout


def printed(line, *more):
    return json.loads(command(line, *more, "--json"))


def flags(settings):
    def flag(name, value):
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        return f"--{name}={value}"

    return [flag(name.replace("_", "-"), value) for name, value in settings.items()]


def has(found, keys):
    assert not set(keys.split()) - found.keys()


def load_data():
    data = adaptlam.load("target.npz")
    assert isinstance(data, adaptlam.Transitions)
    assert data.observations.shape == data.next_observations.shape == (len(data), 3) == (60, 3)
    assert (data.actions.shape, data.terminated.sum(), data.truncated.sum()) == ((60, 1), 0, 6)
    assert (np.bincount(data.episode_ids).tolist(), list(data.warnings)) == ([10] * 6, [])
    cuts = [adaptlam.load(Path("source.h5"), size=20, seed=seed).rewards for seed in (0, 0, 1)]
    assert (len(cuts[0]), [np.array_equal(cuts[0], cut) for cut in cuts[1:]]) == (20, [True, False])

    log = pd.DataFrame({"x": np.arange(60.0) / 7, "push": [0, 1] * 30, "gain": 2.0, "fell": 1})
    named = {"observations": ["x"], "actions": "push", "rewards": "gain", "terminals": "fell"}
    assert adaptlam.load(log, columns=named, action_kind="continuous").actions.shape == (60, 1)
    log.to_csv("log.csv", index=False)
    columns = "observations=x; actions=push; rewards=gain; terminals=fell"
    found = printed("inspect log.csv --action-kind discrete --size 50 --columns", columns)
    has(found, "name episodes terminal_episodes observation_kind observation_shape reward_range")
    assert (found["transitions"], found["mean_return"], found["action_size"]) == (50, 2, 2)
    line = "predict --target log.csv --source log.csv --steps 4 --hidden 4 --columns"
    assert 0 <= printed(line, columns)["lambda"] <= 1

    found = printed("inspect target.npz source.h5 --plot both.svg")
    has(found, "target source target_covered source_covered observations actions rewards returns")
    assert found["episode_lengths"]["distance"] == 0
    assert "<svg" in Path("both.svg").read_text()

    Path("levels").mkdir()
    for level in range(3):
        frames = np.random.default_rng(level).integers(256, size=(31, 3, 4, 4), dtype=np.uint8)
        episode = {"actions": np.arange(30) % 15, "rewards": np.full(30, float(level))}
        path = f"levels/20230401T120000_{level}_30_{level}_10.00.npz"
        np.savez(path, observations=frames, dones=np.arange(30) == 29, **episode)
    assert set(adaptlam.load("levels", levels="1-2").rewards) == {1, 2}
    assert printed("inspect levels --levels 2")["mean_return"] == 60
    line = "train --target levels --target-levels 0 --source levels --source-levels 1-2 --lam 0.5"
    found = printed(f"{line} --encoder whitened --steps 2 --hidden 4 --out pixels")
    assert (found["target_transitions"], found["source_transitions"]) == (30, 60)


def predict():
    prediction = adaptlam.predict(*DATA, progress=True, **TINY, **SETTINGS)
    assert isinstance(prediction, adaptlam.Prediction)
    assert (prediction.beta, prediction.form, prediction.beta_given) == (2, "max", True)
    assert prediction.interval[0] <= prediction.calibrated.lam <= prediction.interval[1]
    assert "λ" in prediction._repr_html_()
    found = printed(f"predict {FILES}", *flags(SETTINGS))
    assert (found["lambda"], found["xi"]) == (prediction.lam, prediction.xi)
    has(found, "interval varsigma overlap shortfall_lambda method alternatives warnings cost")
    has(found["calibrated"], "lambda interval familiarity history")
    has(found["calibrated"]["history"], "origin entries digest prior")

    states = {"observations": np.arange(60) % 5, "actions": np.arange(60) % 2}
    states |= {"rewards": np.arange(60.0), "terminals": np.ones(60)}
    literal = adaptlam.predict(states, states, algo="tabular", estimator="literal", steps=2)
    assert literal.method == "literal"


def train():
    def heavy():
        return gymnasium.make("Pendulum-v1", g=12.0, max_episode_steps=5)

    result = adaptlam.train(*DATA, lam=[0, 1], env=heavy, out="one", progress=True, **TINY)
    assert isinstance(result, adaptlam.Result)
    assert (result.scoring, [row.lam for row in result.comparison]) == ("rollouts", [0, 1])
    assert list(result.table()["score"]) == [row.score for row in result.comparison]
    assert "<table" in result._repr_html_()
    assert adaptlam.load_result("one") == result

    result = adaptlam.train(*DATA, lam="0.2,0.6", seeds=2, scorer=by_seed, out="own", **TINY)
    assert (result.scoring, result.policy.lam, result.policy.seed) == ("custom", 0.6, 1)
    policy = adaptlam.load_policy("own", lam=0.2, seed=0)
    assert isinstance(policy, adaptlam.Policy)
    assert (policy.lam, policy.seed, policy.act([1.0, 0.0, 0.0]).shape) == (0.2, 0, (1,))
    assert np.array_equal(policy(np.eye(3)), policy.act(np.eye(3)))

    Path("job.yaml").write_text(yaml.safe_dump(dict(zip(("target", "source"), DATA, strict=True))))
    scoring = f"{PENDULUM} --seeds 2 --max-episodes 12 --episode-cap 50"
    found = printed(f"train job.yaml {scoring} --lam 0,0.5 --out flags", *flags(TINY | SETTINGS))
    assert (found["target_transitions"], found["source_transitions"]) == (50, 100)
    assert 0 < found["total_cost"]["target_episodes"] <= 12
    assert yaml.safe_load(Path("flags/spec.yaml").read_text()).items() >= SETTINGS.items()
    assert any(Path("flags/tensorboard").rglob("events.*"))

    found = printed(f"train {FILES} --algo iql --lam auto --history runs/auto --out auto")
    assert 0 <= found["policy"]["lambda"] <= 1
    has(found["predicted"], "lambda calibrated")
    found = printed(f"train {FILES} --algo iql --lam adaptive --out adaptive")
    assert found["comparison"][0]["schedule"][0] == [0, 0.5]


def by_seed(policy):
    return policy.lam + policy.seed


def tune():
    options = TINY | {"algo": "iql", "seeds": 1, "trials": 2, "compare_seeds": 2}
    options |= {"cpus_per_trial": 1, "gpus_per_trial": 0.5, "device": "cpu", "address": "auto"}
    result = adaptlam.tune(*DATA, out="new", scorer=lambda p: p.lam, progress=True, **options)
    assert (result.searched.tuner, result.policy.lam) == ("optuna", 1)
    assert len(result.table(trials=True)) == len(result.searched.trials) >= 2
    found = json.loads(Path("new/result.json").read_text())
    has(found, "scoring predicted searched comparison policy total_cost warnings")
    has(found["searched"], "lambda tuner warm_start settings trials cost schedule lineage")
    has(found["policy"], "candidate lambda seed score interval episodes")
    rows = {row["name"]: row for row in found["comparison"]}
    has(rows, "predicted calibrated searched")
    fixed = {"target only": 0, "equal weights": 0.5, "source only": 1, "concatenation": 2 / 3}
    assert {name: rows[name]["lambda"] for name in fixed} == pytest.approx(fixed)
    has(rows["searched"], "schedule settings score interval regret regret_interval tied_with_best")
    has(rows["searched"], "lambda_error episodes seed_scores diverged policy_name cost curve")
    files = {path.name: path for path in Path("new").iterdir()}
    has(files, "report.html policy.safetensors policies tensorboard spec.yaml run.json study.db")
    has(files, "history.json prediction.json search.json training.json")


def repeat_finished_searches():
    """A directory takes only its own settings, so each flag must still mean what it did."""
    searching = f"{FILES} {PENDULUM} --algo iql --seeds 1"
    lines = {
        "grid": f"{GRID} --history none --cpus-per-trial 1",
        "optuna": f"{searching} --trials 4 --warm-start --sampler tpe --prune --time-budget 600 "
        "--also-search expectile --compare-adaptive",
        "offline": f"{FILES} --algo iql --seeds 1 --trials 2 --fqe-steps 5",
        "population": f"{searching} --tuner pbt --trials 2 --generations 2",
    }
    for name, line in lines.items():
        assert printed(f"tune {line} --out runs/{name}") == printed(f"report runs/{name}")
    line = lines["population"].replace("pbt", "pb2")
    assert "pb2" in command(f"tune {line} --out runs/population", status=2)


def use_policies():
    policy = adaptlam.load_policy("policies/named.safetensors")
    assert list(policy.observation_names) == ["x", "v", "heat"]
    assert list(policy.action_names) == ["left", "right"]
    by_name = policy.act({"heat": 3.0, "x": 1.0, "v": 2.0})
    assert np.array_equal(by_name, policy.act([1.0, 2.0, 3.0]))

    adaptlam.export_policy(policy, "named.pt2")
    actions = torch.export.load("named.pt2").module()(torch.eye(3))
    assert actions.detach().numpy() == pytest.approx(policy.act(np.eye(3)), abs=1e-4)
    command("export runs/train --lam 0.3 --seed 1 --out other.pt2")
    actions = torch.export.load("other.pt2").module()(torch.eye(3))
    other = adaptlam.load_policy("runs/train", lam=0.3, seed=1)
    assert actions.detach().numpy() == pytest.approx(other.act(np.eye(3)), abs=1e-4)

    line = "collect --env Pendulum-v1 --env-arg g=6 --transitions 20 --episode-cap 50 --seed 2"
    command(f"{line} --policy runs/train --noise 0 --out played.h5")
    played = adaptlam.load("played.h5")
    expected = adaptlam.load_policy("runs/train").act(played.observations)
    assert played.actions == pytest.approx(expected, abs=1e-5)


def keep_a_history():
    entries = printed("history")["entries"]
    assert printed("history list")["entries"] == entries
    command("history export again.json")
    assert json.loads(Path("again.json").read_text())["entries"] == entries
    command("history remove", entries[0]["id"])
    assert printed("history")["entries"] == entries[1:]
    command("history remove --all")
    assert printed("history")["entries"] == []


def plan_a_study():
    line = "study study.yaml --out other --dry-run --replicates 1 --steps 3 --pilot-steps 2"
    assert "4 policies" in command(f"{line} --episodes 1 --device cpu --no-bf16 --smoke")
    assert not Path("other").exists()


def download():
    Path("mirror/suboptimal").mkdir(parents=True)
    Path("mirror/suboptimal/maze.tar.xz").write_bytes(b"episodes")
    handler = partial(SimpleHTTPRequestHandler, directory=Path("mirror").resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        command("download maze --suboptimal --out maze.tar.xz --mirror", mirror)
    assert Path("maze.tar.xz").read_bytes() == b"episodes"


def fail():
    assert issubclass(adaptlam.InputError, ValueError)
    assert issubclass(adaptlam.RunError, RuntimeError)
    with pytest.raises(adaptlam.InputError):
        adaptlam.predict(*DATA, stepz=1)
    with pytest.raises(adaptlam.RunError):
        adaptlam.train(*DATA, lam=0.5, learning_rate=1e9, out="diverged", **TINY)
    assert "nothing.npz" in command("inspect nothing.npz", status=2)
    assert "diverged" in command(f"train {FILES} --lam 0.5 --learning-rate 1e9 --out x", status=1)


def name_the_other_flags():
    """These need a GPU, a cluster, Procgen or minutes. Before --help, unknown flags are refused."""
    cluster = "--address auto --autoscale 2 --cpus-per-trial 1 --gpus-per-trial 0.5"
    searches = "--no-warm-start --no-prune --no-compare-adaptive --compare-seeds 2"
    for line in (
        "demo maze --out x --seed 1 --json",
        "prepare-procgen --wheel x.whl",
        "collect --env procgen:maze --levels 0-99 --policy expert",
        f"tune job.yaml --device cuda --bf16 --layer-norm --scale-rewards {searches} {cluster}",
        f"study study.yaml --device cuda --bf16 {cluster}",
        "serve --address http://127.0.0.1:8265 --cluster-python python --autoscale 4",
        "submit job.yaml --trials 4 --warm-start --sampler tpe --prune --time-budget 9 "
        "--also-search expectile --generations 2 --fqe-steps 5 --compare-seeds 2 "
        "--compare-adaptive --cpus-per-trial 1 --gpus-per-trial 1 --max-episodes 9 --episode-cap 9",
    ):
        assert "Usage" in command(line, "--help")
    for job in ("predict", "train", "tune", "submit"):
        line = f"{job} --target-levels 0 --source-levels 0 --columns x"
        assert "Usage" in command(line, *flags(SETTINGS), "--help")
    assert "--no-such" in command("tune --no-such --help", status=2)
    assert command("--version").split() == ["adaptlam", adaptlam.__version__]


PARTS = (
    *(load_data, predict, train, repeat_finished_searches, use_policies, keep_a_history),
    *(plan_a_study, download, fail, name_the_other_flags),
)
SERVE = (
    *("--host=127.0.0.1", "--storage=home/service", "--allow-env=Rig-v0", "--max-running=1"),
    *("--max-queue=9", "--max-upload-mb=1", "--max-steps=100000", "--max-episodes=10000"),
)


def use_the_service(address, token):
    """Of a service with the flags `SERVE`, whose job named running has since succeeded."""
    with adaptlam.Client(server=address, token=token) as client:
        jobs = {job.name: job for job in client.jobs()}
        done, failed = jobs["running"], jobs["failed"]
        assert isinstance(done, adaptlam.Job)
        assert [job.name for job in client.jobs("failed")] == ["failed"]
        result = client.wait(done.id, timeout=60)
        assert (result, client.job(done.id)) == (client.result(done.id), done)
        assert (done.predicted, done.searched) == (result.predicted.lam, result.searched.lam)
        assert [lam for lam, _ in client.curve(done.id)] == [0.2, 0.7]
        client.fetch(done.id, "fetched")
        assert adaptlam.load_policy("fetched").lam == result.policy.lam
        with pytest.raises(adaptlam.RunError):
            client.wait(failed.id)
        with pytest.raises(adaptlam.InputError):
            client.result(failed.id)
        name = client.upload("target.npz")
        job = client.submit(name, adaptlam.load("source.h5"), name="new", key="new", **TINY)
        assert client.cancel(job.id).id == job.id
        assert client.resume(jobs["cancelled"].id).state == "queued"
        log = client.logs(done.id)

    server = f"--server {address}"
    line = f"submit {GRID} {server} --name running --key running"
    assert command(line).strip() == printed(line)["id"] == done.id
    assert printed(f"{line} --wait --out submitted")["policy"]["lambda"] == result.policy.lam
    assert printed(f"jobs wait {done.id} {server} --out waited")["searched"]["tuner"] == "grid"
    assert adaptlam.load_result("submitted") == adaptlam.load_result("waited") == result
    assert len(printed(f"jobs {server}")["jobs"]) == len(jobs) + 1
    assert len(printed(f"jobs list {server} --state succeeded --limit 1")["jobs"]) == 1
    assert printed(f"jobs show {failed.id} {server}")["error"] == failed.error
    assert command(f"jobs logs {done.id} {server}") == log
    assert printed(f"jobs resume {failed.id} {server}")["state"] == "queued"
    assert printed(f"jobs cancel {failed.id} {server}")["id"] == failed.id

    with httpx.Client(base_url=address, trust_env=False, timeout=60) as http:
        assert http.get("/health").json()["status"] == "ok"
        assert [http.get(path).status_code for path in ("/", "/v1/jobs")] == [200, 401]
        assert "/v1/jobs" in http.get("/openapi.json").json()["paths"]
        http.headers["Authorization"] = f"Bearer {token}"
        use_the_routes(http, f"/v1/jobs/{done.id}", log)


def use_the_routes(http, done, log):
    content = Path("target.npz").read_bytes()
    name = http.post("/v1/datasets", content=content).json()["name"]
    assert http.get(f"/v1/datasets/{name}").json()["bytes"] == len(content)
    assert http.get("/v1/datasets/nothing").status_code == 404
    assert http.post("/v1/datasets", content=bytes(2**20 + 1)).status_code == 413

    body, key = {"target": name, "source": name, "name": "raw"} | TINY, {"Idempotency-Key": "raw"}
    answers = [http.post("/v1/jobs", json=b, headers=key) for b in (body, body, body | {"seed": 1})]
    assert [answer.status_code for answer in answers] == [201, 200, 409]
    refused = http.post("/v1/jobs", json=body | {"steps": 10**6})
    assert (refused.status_code, list(refused.json())) == (422, ["detail"])
    new = f"/v1/jobs/{answers[0].json()['id']}"
    assert http.get(f"{new}/result").status_code == 409
    assert [http.post(f"{new}/{act}").status_code for act in ("resume", "cancel")] == [200, 200]

    first = http.get("/v1/jobs", params={"limit": 1, "state": "succeeded"}).json()
    rest = http.get("/v1/jobs", params={"before": first["next"], "state": "succeeded"}).json()
    assert [job["name"] for job in first["jobs"] + rest["jobs"]] == ["running", "succeeded"]
    has(http.get(done).json(), "id state stage share error predicted calibrated searched")
    assert [lam for lam, _ in http.get(f"{done}/progress").json()["points"]] == [0.2, 0.7]
    assert http.get(f"{done}/logs", params={"offset": 5}).content == log.encode()[5:]
    assert http.get(f"{done}/result").json()["searched"]["tuner"] == "grid"
    assert "<html" in http.get(f"{done}/report").text
    assert http.get(f"{done}/policy").content == Path("fetched/policy.safetensors").read_bytes()
    rules = http.get("/v1/rules")
    assert (rules.json()["limits"]["queue"], "Rig-v0" in rules.text) == (9, True)
    metrics = http.get("/metrics").text
    assert all(f"adaptlam_{name}" in metrics for name in ("jobs", "healthy", "request_seconds"))
