"""What a private Ray's processes inherit, and what is said when it does not start."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import samples

pytestmark = pytest.mark.ray

# Ray is never started here, so nothing can ask for the instance's role.
INHERITED = """
import os, pathlib
from tuners import cluster

for instance_role in (False, True):
    with cluster.private("token", instance_role) as (_, home), cluster.as_home(home):
        print(os.environ.get("AWS_EC2_METADATA_DISABLED"))
        print((pathlib.Path.home() / ".aws/sso/cache").read_text())
"""
# The clock jumps while Ray waits for its node, which never reports.
TOO_SLOW = """
import time, psutil, pytest
from unittest.mock import Mock, patch
from tuners import cluster
from tuners.errors import ClusterError

with cluster.private("token"):
    from ray._private import node, services
node.time = Mock(wraps=time)

def never(*_):
    node.time.monotonic = lambda: time.monotonic() + 3600
    raise RuntimeError("no node yet")

with patch.object(services, "get_node", never), pytest.raises(ClusterError) as refusal:
    with cluster.local(cpus=1):
        pass
print(refusal.value)
print([p.name() for p in psutil.Process().children() if p.name() in ("gcs_server", "raylet")])
"""


def printed(program, **variables):
    line, env = [sys.executable, "-c", program], samples.users_variables() | variables
    done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_workers_get_the_users_aws_folder_and_for_a_bucket_the_instances_role(tmp_path):
    (tmp_path / ".aws/sso").mkdir(parents=True)
    Path(tmp_path, ".aws/sso/cache").write_text("signed in")
    assert printed(INHERITED, HOME=str(tmp_path)) == ["true", "signed in", "None", "signed in"]
    assert [path.name for path in tmp_path.rglob("*")] == [".aws", "sso", "cache"]


def test_a_ray_that_starts_too_slowly_is_one_sentence_and_leaves_no_process():
    said, left = printed(TOO_SLOW)[-2:]
    assert said.startswith("A local Ray did not start (The current node timed out during startup).")
    assert left == "[]"
