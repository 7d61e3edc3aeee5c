import re
from pathlib import Path

import typer
import yaml

from adaptlam.cli.commands import app

ROOT = Path(__file__).parent.parent


def test_the_launcher_file_fits_rays_schema():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "deploy/ray-cluster.yaml").read_text())
    # `ray up` fills this in before it validates.
    validate_config(config | {"cluster_synced_files": []})
    assert config["available_node_types"]["gpu"]["resources"]["GPU"] == 1


def test_the_manifests_agree_with_the_command_and_the_pinned_ray():
    cluster, _, deployment, _ = yaml.safe_load_all((ROOT / "deploy/kuberay.yaml").read_text())
    assert f"\nray=={cluster['spec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    serve = typer.main.get_command(app).commands["serve"]
    given = serve.make_context("serve", list(container["args"])).params
    assert given["port"] == container["ports"][0]["containerPort"]
    assert given["address"] == f"http://{cluster['metadata']['name']}-head-svc:8265"


def test_the_image_copies_files_that_exist():
    lines = re.findall(r"^COPY (.*) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M)
    copied = " ".join(lines).split()
    assert {"adaptlam", "tuners", "pyproject.toml"} <= set(copied)
    assert [name for name in copied if not (ROOT / name).exists()] == []
