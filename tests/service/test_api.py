"""The routes, with no Ray behind them: every accepted job stays queued."""

import hashlib
import io
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import h5py
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import adaptlam
from adaptlam.service import forks, rehearsal, removal
from adaptlam.service.admission import Limits, admit, rules
from adaptlam.service.app import make_app
from adaptlam.service.context import Context
from adaptlam.service.layout import StoragePaths
from adaptlam.service.records import Records
from adaptlam.settings.spec import Spec
from tests import samples

LIMITS = Limits(upload_bytes=50_000, queue=5)
JOB = {"target": "a.npz", "source": "team/b.npz", "env": "Pendulum-v1"}
JOB |= {"env_args": {"action_bins": 3}, "memory": 0}


def connect(folder, limits=LIMITS, on_cluster=False):
    context = Context(
        Records(folder / "jobs.db", LIMITS.queue),
        StoragePaths(str(folder)),
        rules(limits, ["Rig-v0"]),
        folder,
        on_cluster,
    )
    app = make_app(context, "sesame", lambda: True)
    return TestClient(app, headers={"Authorization": "Bearer sesame"})


@pytest.fixture(scope="module", autouse=True)
def fork_server():
    forks.start_server("adaptlam.service.preload")


@pytest.fixture
def http(tmp_path):
    (tmp_path / "data/team").mkdir(parents=True)
    for name in ("data/a.npz", "data/team/b.npz", "secret.npz"):
        np.savez(tmp_path / name, **samples.arrays())
    # Within its block, all requests share one event loop, as in a server.
    with connect(tmp_path) as http:
        yield http


def submit(http, key=None, **changes):
    return http.post(
        "/v1/jobs", json=JOB | changes, headers={"Idempotency-Key": key} if key else {}
    )


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer sesam", "Bearer sesame2", "Basic sesame"]
)
def test_every_route_refuses_a_missing_or_wrong_token(http, header):
    job_id, paths = submit(http).json()["id"], http.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(routes) == 21
    del http.headers["Authorization"]
    for method, path in [*routes, ("get", "/metrics")]:
        url = path.format(job_id=job_id, name="a.npz")
        answer = http.request(
            method, url, json=JOB, headers={"Authorization": header} if header else {}
        )
        assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    # A browser fetches the page's files before it has the token.
    static = resources.files("adaptlam.service").joinpath("static").iterdir()
    files = [f"/{file.name}" for file in static if file.name != "index.html"]
    assert [path for path in ("/", "/health", *files) if http.get(path).status_code != 200] == []


def test_an_upload_is_kept_once_under_its_hash(http, tmp_path):
    np.savez(content := io.BytesIO(), **samples.arrays())
    body = content.getvalue()
    name = hashlib.sha256(body).hexdigest()
    assert http.get(f"/v1/datasets/{name}").status_code == 404
    for sent in (body, iter([body[:99], body[99:]])):
        assert http.post("/v1/datasets", content=sent).json() == {"name": name, "bytes": len(body)}
    assert len(adaptlam.load(tmp_path / "data" / name)) == 120
    assert {path.name for path in (tmp_path / "data").iterdir()} == {name, "a.npz", "team"}


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("datasets", lambda: b"PK" * 25_001, 413),
        ("datasets", lambda: iter([b"PK" * 20_000] * 2), 413),
        ("datasets", lambda: b"", 422),
        ("datasets", lambda: b"\x80\x04 a pickle", 422),
        ("jobs", lambda: b" " * 70_000, 413),
        ("jobs", lambda: iter([b" " * 40_000] * 2), 413),
        ("jobs", lambda: b"[" * 60_000, 422),
        ("jobs", lambda: b'{"name": "\\ud800"}', 422),
        ("jobs", lambda: b"\xff", 422),
    ],
)
def test_a_bad_body_is_refused_and_leaves_nothing(http, tmp_path, route, body, status):
    before = set(tmp_path.rglob("*"))
    answer = http.post(f"/v1/{route}", content=body())
    assert (answer.status_code, type(answer.json()["detail"])) == (status, str)
    assert set(tmp_path.rglob("*")) == before


def test_a_key_makes_one_job_even_in_a_race_and_after_a_restart(http, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: submit(http, "k"), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]
    again = connect(tmp_path)
    assert len({answer.json()["id"] for answer in (*answers, submit(again, "k"))}) == 1
    assert submit(again, "k", steps=7).status_code == 409
    assert len(again.get("/v1/jobs").json()["jobs"]) == 1


def test_a_full_queue_refuses_new_and_resumed_jobs(http):
    first = submit(http, "first").json()["id"]
    assert http.post(f"/v1/jobs/{first}/cancel").json()["state"] == "cancelled"
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: submit(http), range(8)))
    assert sorted(answer.status_code for answer in answers) == [201] * 5 + [429] * 3
    assert submit(http, "first").status_code == 200
    assert http.post(f"/v1/jobs/{first}/resume").headers["Retry-After"] == "30"
    http.post(f"/v1/jobs/{http.get('/v1/jobs').json()['jobs'][0]['id']}/cancel")
    assert http.post(f"/v1/jobs/{first}/resume").json()["state"] == "queued"
    assert 'adaptlam_jobs{state="queued"} 5.0' in http.get("/metrics").text


def test_pages_hold_each_job_once_while_more_arrive(http):
    ids = [submit(http, name=f"'; DROP TABLE jobs; {i}").json()["id"] for i in range(4)]
    page = http.get("/v1/jobs", params={"limit": 2}).json()
    submit(http)
    last = http.get("/v1/jobs", params={"limit": 2, "before": page["next"]}).json()
    assert [job["id"] for job in page["jobs"] + last["jobs"]] == ids[::-1]
    assert (last["next"], last["jobs"][1]["name"]) == (None, "'; DROP TABLE jobs; 0")
    assert http.get("/v1/jobs", params={"state": "failed"}).json()["jobs"] == []
    assert http.get(f"/v1/jobs/{ids[0]}/policy").status_code == 409
    assert http.get("/v1/jobs/nothing").status_code == 404


@pytest.mark.parametrize(
    "name",
    ["../secret.npz", "team/../../secret.npz", "link.npz", "door/secret.npz", "team", "pipe", "{}"],
)
def test_no_name_leads_out_of_the_data_folder(http, tmp_path, name):
    (tmp_path / "data/link.npz").symlink_to(tmp_path / "secret.npz")
    (tmp_path / "data/door").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "data/pipe")
    answer = submit(http, source=name.format(tmp_path / "secret.npz"))
    assert (answer.status_code, "There is no dataset" in answer.text) == (422, True)


@pytest.mark.parametrize("way", ["link", "soft link", "raw file", "virtual"])
def test_hdf5_cannot_read_another_file(tmp_path, way):
    arrays, other = samples.arrays(), str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["x"] = arrays.pop("rewards")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.update(arrays)
        if way == "link":
            file["rewards"] = h5py.ExternalLink(other, "x")
        elif way == "soft link":
            file["door"], file["rewards"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/door/x")
        elif way == "raw file":
            file.create_dataset("rewards", (120,), "u1", external=[(other, 0, 120)])
        else:
            view = h5py.VirtualLayout((120,), "f8")
            view[:] = h5py.VirtualSource(other, "x", (120,))
            file.create_virtual_dataset("rewards", view)
    with pytest.raises(adaptlam.InputError, match=r"'rewards' is a link, or keeps its values"):
        adaptlam.load(tmp_path / "data.h5")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "this:CartPole-v1"}, "not permitted"),
        ({"env": "Cartpole-v1"}, "Did you mean 'CartPole-v1'"),
        ({"env_args": {"xml_file": "secret.xml"}}, "cannot set 'xml_file'"),
        ({"env_args": {"desc": ["SF", "FG"]}}, "cannot set 'desc'"),
        ({"env_args": {"spec.max_episode_steps": 1}}, "cannot set"),
        ({"env_args": {"max_episode_steps": 10**9}}, "episode length"),
        ({"history": "secret.json"}, "its own history"),
        ({"address": "auto"}, "the service's to set"),
        ({"scorer": "os:getcwd"}, "Unknown setting"),
        ({"lam": 0.5}, "submit a train job"),
        ({"source": None}, "no source"),
        ({"name": "two\nlines"}, "one line"),
        ({"file_names": ["only one"]}, "the target's name, and then each source's"),
        # 10 trials × 3 seeds, and 10 candidates × 6 seeds.
        ({"steps": 2 * 10**6}, "steps come to 180,000,000"),
        ({"pilot_steps": 10**8}, "steps come to"),
        ({"episodes": 10**5}, "episodes come to 9,000,000"),
        ({"hidden": [8192, 8192]}, "weights"),
        ({"batch_size": 65536, "cql_samples": 100}, "activations"),
    ],
)
def test_a_job_that_asks_too_much_is_refused(http, changes, message):
    answer = submit(http, **changes)
    assert (answer.status_code, message in answer.json()["detail"]) == (422, True), answer.text
    assert http.get("/v1/jobs").json()["jobs"] == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algo": "td3bc"}, "td3bc"),
        ({"env": "CartPole-v1", "env_args": {}}, "observations of shape (4,)"),
        ({"env": "Rig-v0"}, "Rig"),
        ({"env_args": {"action_bins": 3, "gravity": 1}}, "no argument or attribute 'gravity'"),
        ({"max_cost": 1}, "has no costs"),
        ({"target_size": 28}, "too few to hold any out"),
        ({"command": "train", "tuner": "grid"}, "a setting of tune"),
        ({"command": "assess"}, "need an earlier job"),
        ({"command": "erase"}, "one of train, tune, assess"),
    ],
)
def test_what_the_job_would_refuse_is_refused_at_once(http, changes, message):
    answer = submit(http, **changes)
    assert (answer.status_code, message in answer.json()["detail"]) == (422, True), answer.text


@pytest.mark.parametrize(
    "changes",
    [
        {"history": "None", "env_args": {"action_bins": 3, "g": 5}},
        {"env": None, "env_args": {}, "also_search": "learning_rate"},
        {"command": "train", "lam": 0.5, "target_size": 28},
    ],
)
def test_ordinary_jobs_are_accepted(http, changes):
    assert submit(http, **changes).status_code == 201


def test_what_only_the_cluster_has_is_left_to_it(http, tmp_path):
    there = connect(tmp_path, on_cluster=True)
    for changes in ({"env": "Rig-v0"}, {"source": "env:Rig-v0"}, {"device": "cuda"}):
        assert submit(there, **changes).status_code == 201
    assert submit(there, algo="td3bc").status_code == 422


@pytest.mark.parametrize(
    "given",
    [
        {"env": "Hopper-v5", "env_args": {"model.opt.gravity": [0, 0, -5.0]}},
        {"env": "procgen:maze", "env_args": {"levels": "100-199"}},
    ],
)
def test_physics_and_levels_may_be_set(given):
    assert admit(JOB | given, rules(LIMITS)).env_args == given["env_args"]


LOG = "Température,force,gain,done\n" + "".join(f"{k / 7},{k % 2},1,1\n" for k in range(60))
IMAGES = {"env": None, "env_args": {}, "encoder": "whitened", "steps": 50}
COLUMNS = "observations=Température; actions=force; rewards=gain"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_data_is_read_on_submission_as_the_job_will_read_it(http, encoding):
    sent = http.post("/v1/datasets", content=LOG.encode(encoding), params={"encoding": encoding})
    log = dict.fromkeys(("target", "source"), sent.json()["name"])
    log |= {"env": None, "env_args": {}}
    log["file_names"] = ["logs/plant\n.csv", "sim.csv"]
    for changes, message in (
        ({"columns": COLUMNS}, "plant\ufffd.csv: It is "),
        ({"encoding": encoding}, "Say which with --columns"),
        (
            {"encoding": encoding, "columns": COLUMNS, "source": "a.npz"},
            "source (sim.csv) has (3,)",
        ),
    ):
        assert message in submit(http, **log | changes).json()["detail"]
    job = submit(http, **log, encoding=encoding, columns=COLUMNS).json()
    assert job["file_names"] == ["plant\ufffd.csv", "sim.csv"]
    assert http.get("/v1/jobs").json()["jobs"] == [job]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_SECONDS"])
def test_data_that_would_take_long_to_read_is_left_to_the_job(http, tmp_path, monkeypatch, limit):
    (tmp_path / "data/a.npz").write_text("No data here.\n")
    assert submit(http).status_code == 422
    monkeypatch.setattr(rehearsal, limit, 0)
    monkeypatch.setattr(forks, "Call", lambda *_, call=forks.Call: call(signal.pause))
    assert not Records(tmp_path / "jobs.db", 1).get(submit(http).json()["id"]).small


@pytest.mark.parametrize(
    ("changes", "small"),
    [
        ({}, True),
        # 10 trials and 9 candidates × 2 seeds, at 800 steps each, come to 22,400.
        ({"steps": 800}, False),
        ({"episodes": 100}, False),
        ({"tuner": "pbt"}, False),
        ({"command": "train", "steps": 10**5}, True),
        ({"cpus_per_trial": 2}, False),
        (dict.fromkeys(("target", "source"), "images.npz") | IMAGES, False),
    ],
)
def test_only_a_small_job_skips_ray(http, tmp_path, changes, small):
    np.savez(tmp_path / "data/images.npz", **samples.arrays(shape=(8, 8, 3)))
    job = submit(http, **{"steps": 500, "seeds": 1} | changes).json()
    assert Records(tmp_path / "jobs.db", 1).get(job["id"]).small is small


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=9),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=9), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(sorted(Spec.model_fields)), VALUES, max_size=2))
def test_no_settings_make_the_service_fail(http, changes):
    answer = submit(http, **changes)
    assert answer.status_code in (201, 422), answer.text
    if answer.is_success:
        http.post(f"/v1/jobs/{answer.json()['id']}/cancel")


def test_records_of_a_later_format_are_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "jobs.db").execute("PRAGMA user_version = 3").close()
    with pytest.raises(adaptlam.InputError, match="format 3, not 2"):
        Records(tmp_path / "jobs.db", 1)


def test_a_job_takes_several_sources_and_each_must_be_there(http):
    assert (
        submit(http, source=["a.npz", "team/b.npz"], source_names=["sim", "rig"]).status_code == 201
    )
    for changes, message in (
        ({"source": ["a.npz", "../secret.npz"]}, "no dataset '../secret.npz'"),
        ({"source": ["a.npz"] * 17}, "the limit is 16"),
        ({"source": ["a.npz"] * 2, "shares": [1, 2]}, "submit a train job"),
        ({"method": "corected"}, "Did you mean 'corrected'"),
    ):
        assert message in submit(http, **changes).json()["detail"]


def test_a_job_that_only_plain_would_fit_is_refused_and_not_changed():
    job = {"target": "a", "source": "b", "env": "Pendulum-v1", "steps": 1, "seeds": 1, "trials": 2}
    tight = rules(Limits(steps=16))
    assert admit(job | {"method": "plain"}, tight).method == ("plain",)
    with pytest.raises(adaptlam.InputError, match="steps come to 22"):
        admit(job, tight)


def test_a_simulator_runs_only_if_the_operator_allowed_it(http, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stray.py").write_text("open('ran', 'w').close()")
    refused = submit(http, source="env:stray:Rig")
    assert refused.is_client_error and "--allow-env" in refused.json()["detail"]
    assert not (tmp_path / "ran").exists()
    simulated = {"source": ["env:Pendulum-v1", "team/b.npz"], "source_args": JOB["env_args"]}
    assert submit(http, **simulated).status_code == 201
    for changes in ({"source_args": {"file": "a/b"}}, {"source_size": 10**7}):
        refused = submit(http, source="env:Rig-v0", **changes)
        assert refused.is_client_error and next(iter(changes)) in refused.json()["detail"]


def test_a_formula_is_checked_at_once_and_is_never_run(http, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "is not allowed" in submit(http, reward="open('ran', 'w')").json()["detail"]
    assert not (tmp_path / "ran").exists()
    assert "obs[0] to obs[2]" in submit(http, reward="-obs[3]").json()["detail"]
    assert "log(obs[0]) is nan" in submit(http, reward="log(obs[0])").json()["detail"]
    assert submit(http, reward="-abs(next.obs[2])").status_code == 201


def upload(http, seed):
    np.savez(content := io.BytesIO(), **samples.arrays(seed=seed))
    return http.post("/v1/datasets", content=content.getvalue()).json()["name"]


def ended(http, **changes):
    job_id = submit(http, **changes).json()["id"]
    http.post(f"/v1/jobs/{job_id}/cancel")
    return job_id


def test_a_job_starts_from_an_old_one_s_settings_and_files(http):
    first = ended(http, tuner="grid", steps=7, gamma=0.5, file_names=["old.csv", "sim.csv"])
    news = {"based_on": first, "more_logs": [more := upload(http, 1)], "file_names": ["trial.csv"]}
    job = http.post("/v1/jobs", json=news | {"command": "train", "steps": 9, "gamma": None}).json()
    assert (job["based_on"], job["file_names"]) == (first, ["old.csv + trial.csv", "sim.csv"])
    own = {"target": ["a.npz", more], "source": ["team/b.npz"], "steps": 9, "seeds": 1}
    assert http.get(f"/v1/jobs/{job['id']}/settings").json() == JOB | own
    assert http.post("/v1/jobs", json=news).json()["command"] == "tune"
    assert "not succeeded" in http.post("/v1/jobs", json=news | {"command": "assess"}).text
    assert http.post("/v1/jobs", json={"based_on": "nothing"}).status_code == 404


def test_a_preview_gives_the_columns_before_the_file_can_be_read(http):
    name = http.post("/v1/datasets", content=LOG.encode()).json()["name"]

    def preview(**settings):
        return http.post("/v1/previews", json={"target": name, **settings}).json()

    bare = preview()
    assert [own["title"] for own in bare["columns"]] == ["Température", "force", "gain", "done"]
    assert "No column is named as actions" in bare["problem"]
    found = preview(columns=COLUMNS, reward="2 * force - gain")
    roles = [(own["role"], own["read_as"]) for own in found["columns"]]
    assert roles[1:] == [("actions", "actions"), ("rewards", "rewards"), ("", "done")]
    assert "named 'gain'" in found["problem"]
    said = " ".join(preview(columns=COLUMNS, reward="4 * force - 1")["findings"])
    assert "The reward is 1.00 a step on average, from −1.00 to 3.00" in said
    assert http.post("/v1/previews", json={"target": "../secret.npz"}).json()["columns"] == []


def files_with(folder, text):
    return [path.name for path in folder.rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.mark.parametrize("stop_after", [None, 0, 1, 2])
def test_a_removal_leaves_nothing_of_the_job_and_all_of_the_others(
    http, tmp_path, monkeypatch, stop_after
):
    """It may be cut short before any of its three deletions."""
    own, shared = upload(http, 1), upload(http, 2)
    doomed, other = (
        ended(http, target=own, source=[shared, "a.npz"], key="k"),
        ended(http, source=shared),
    )
    records, secret = Records(tmp_path / "jobs.db", 5), b"a customer's reading"
    records.update(doomed, lambda record: record.changed(error=secret.decode() * 500))
    for job_id in (doomed, other):
        records.get(job_id).run.folder.write("policies/a", secret if job_id == doomed else "kept")
        records.get(job_id).files.folder.write("log.txt", secret if job_id == doomed else "kept")
    records.close()

    if stop_after is not None:
        left, remove = iter(range(stop_after)), removal._remove

        def dying(*arguments):
            if next(left, None) is None:
                raise OSError(5, "killed")
            remove(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(removal, "_remove", dying)
            assert http.delete(f"/v1/jobs/{doomed}").status_code == 507
        assert [job["id"] for job in http.get("/v1/jobs").json()["jobs"]] == [other]
        removal.finish(Records(tmp_path / "jobs.db", 5))
    else:
        assert http.delete(f"/v1/jobs/{doomed}").status_code == 204
    assert files_with(tmp_path, secret) == files_with(tmp_path, doomed.encode()) == []
    assert {path.name for path in (tmp_path / "data").iterdir()} == {shared, "a.npz", "team"}
    assert sorted(files_with(tmp_path, b"kept")) == ["a", "log.txt"]
    assert [http.get(f"/v1/jobs/{k}").status_code for k in (doomed, other)] == [404, 200]
    assert submit(http, key="k").status_code == 201


def test_an_active_job_is_not_removed(http):
    job_id = submit(http).json()["id"]
    assert "Cancel it" in http.delete(f"/v1/jobs/{job_id}").json()["detail"]
    assert http.get(f"/v1/jobs/{job_id}").json()["state"] == "queued"


def test_a_full_service_says_so_until_room_is_made(http, tmp_path):
    used = http.get("/v1/storage").json()["bytes"]
    small = connect(tmp_path, LIMITS.model_copy(update={"disk_bytes": used + 9000}))
    upload(small, 1)
    np.savez(content := io.BytesIO(), **samples.arrays(seed=2))
    refused = small.post("/v1/datasets", content=content.getvalue())
    assert (refused.status_code, "The service is full" in refused.text) == (507, True)
    assert small.delete("/v1/datasets").json() == 1
    job_id = ended(small, target=upload(small, 2))
    (tmp_path / "runs" / job_id).mkdir(parents=True)
    (tmp_path / "runs" / job_id / "large").write_bytes(bytes(9000))
    assert [submit(small).status_code, small.post(f"/v1/jobs/{job_id}/resume").status_code] == [
        507
    ] * 2
    small.delete(f"/v1/jobs/{job_id}")
    assert (small.get("/v1/storage").json()["bytes"], submit(small).status_code) == (used, 201)
