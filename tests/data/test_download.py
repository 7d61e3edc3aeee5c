"""Against a real HTTP server on loopback."""

import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from adaptlam import InputError, RunError
from adaptlam.data.download import download
from adaptlam.progress import Progress
from tests.samples import run


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, 0
        if self.path != "/expert/maze.tar.xz":
            return self.send_error(404)
        if server.ranges and self.headers["If-Range"] == server.tag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        size = len(server.content)
        self.send_response(206 if start else 200)
        self.send_header("ETag", server.tag)
        self.send_header("Content-Length", size - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.end_headers()
        body = server.content[start:][: server.limit]
        server.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.tag = random.Random(0).randbytes(3_000_000), '"one"'
        server.ranges, server.limit, server.sent = True, None, 0
        server.root = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(server, path):
    download(f"{server.root}/expert/maze.tar.xz", path, Progress())


def interrupted(server, path):
    server.limit = 1_200_000
    with pytest.raises(RunError, match="Repeat it to resume"):
        fetch(server, path)
    assert not path.exists()
    server.limit = None


def test_it_resumes_and_then_never_overwrites(server, tmp_path):
    interrupted(server, tmp_path / "maze")
    interrupted(server, tmp_path / "maze")
    fetch(server, tmp_path / "maze")
    assert (tmp_path / "maze").read_bytes() == server.content
    assert server.sent <= len(server.content) + 2
    assert [path.name for path in tmp_path.iterdir()] == ["maze"]
    with pytest.raises(InputError, match="will not be overwritten"):
        fetch(server, tmp_path / "maze")


@pytest.mark.parametrize("change", [{"ranges": False}, {"tag": '"two"', "content": b"new" * 99}])
def test_it_starts_again_when_it_cannot_resume(server, tmp_path, change):
    interrupted(server, tmp_path / "maze")
    vars(server).update(change)
    fetch(server, tmp_path / "maze")
    assert (tmp_path / "maze").read_bytes() == server.content


def test_the_command(server, tmp_path):
    arguments = ["download", "maze", "--mirror", server.root, "--out"]
    run(*arguments, tmp_path / "maze", check=True)
    assert (tmp_path / "maze").read_bytes() == server.content
    missing = run(*arguments, tmp_path / "other", "--suboptimal")
    assert missing.returncode == 2
    assert "suboptimal/maze.tar.xz answered 404" in missing.stderr
