"""One contract for both kinds of storage. The bucket is on a real SeaweedFS."""

import secrets
import shutil

import pytest

import adaptlam
from adaptlam.errors import InputError, StorageError
from adaptlam.runs.storage import lease, open_folder
from adaptlam.runs.storage.folder import BusyError
from experiments.resilience import rig
from tests import samples
from tuners.nodes import environ


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    with rig.s3_server(tmp_path_factory.mktemp("s3")) as variables, environ(variables):
        yield


@pytest.fixture(params=["directory", pytest.param("bucket", marks=pytest.mark.slow)])
def location(request, tmp_path):
    if request.param == "directory":
        return str(tmp_path / "a run")
    request.getfixturevalue("s3")
    return f"s3://runs/{secrets.token_hex(4)}/a run"


def test_what_is_written_can_be_read_listed_and_removed(location, tmp_path):
    folder = open_folder(location)
    assert (folder.names(), folder.read("a.gz"), folder.size("a.gz")) == ([], None, None)
    folder.write("a.gz", "λ")
    (tmp_path / "large").write_bytes(b"12345")
    folder.adopt("in/b", tmp_path / "large")
    again = open_folder(folder.child("in").location)
    assert (folder.names(), again.names()) == (["a.gz", "in"], ["b"])
    assert (folder.read("a.gz"), again.size("b"), folder.size("in")) == ("λ".encode(), 5, None)
    with again.fetched("b") as file:
        assert file.read_bytes() == b"12345"
    assert folder.used() == 2 + 5
    for name in ("in", "nothing"):
        folder.remove(name)
    assert (folder.used(), again.used()) == (2, 0)
    assert folder.names() == ["a.gz"]


def test_there_is_one_writer_at_a_time(location):
    with open_folder(location).locked(), pytest.raises(BusyError), open_folder(location).locked():
        pytest.fail("both hold it")
    with open_folder(location).locked():
        pass


def test_a_run_is_trained_reopened_and_guarded(location):
    pair, options = samples.pair(), samples.TINY | {"lam": 0.3, "method": "plain", "out": location}
    result = adaptlam.train(pair.target, pair.source, **options)
    assert adaptlam.train(pair.target, pair.source, **options) == result
    assert adaptlam.load_policy(location).lam == 0.3
    with pytest.raises(InputError, match="holds another run"):
        adaptlam.train(pair.target, pair.source, **options | {"lam": 0.4})


@pytest.mark.parametrize("moment", ["opening", "writing"])
def test_an_interrupted_write_leaves_the_old_object(s3, moment):
    folder = open_folder(f"s3://runs/{moment}")
    folder.write("in/record", "good")
    real = folder._files

    class Interrupted:
        def __getattr__(self, name):
            return getattr(real, name)

        def open_output_stream(self, *arguments):
            with real.open_output_stream(*arguments) as stream:
                stream.write(b"half" * (moment == "writing"))
                raise KeyboardInterrupt

    folder._files = Interrupted()
    with pytest.raises(KeyboardInterrupt):
        folder.write("in/record", "better")
    assert (folder.read("in/record"), folder.names()) == (b"good", ["in"])


def test_the_next_writer_clears_what_a_killed_one_left(location):
    folder = open_folder(location)
    for name in ("in/record", "in/.record.0123abcd.tmp"):
        folder.write(name, "")
    with folder.locked():
        assert folder.child("in").names() == ["record"]


def test_a_stalled_holder_loses_a_bucket_and_may_write_no_more(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 2)
    stalled, heir = open_folder("s3://runs/stalled"), open_folder("s3://runs/stalled")
    with stalled.locked():
        stalled._lease._released.set()
        with heir.locked(), pytest.raises(StorageError, match="lapsed"):
            stalled.write("late", "")
    assert heir.names() == []


def test_wrong_credentials_are_one_error(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StorageError, match=r"s3://other/run cannot be used.*the credentials"):
        open_folder("s3://other/run").write("a", "b")


@pytest.mark.parametrize("location", ["gs://bucket/run", "s3://", "s3://runs/../up"])
def test_other_places_are_refused(location):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX"):
        open_folder(location)
