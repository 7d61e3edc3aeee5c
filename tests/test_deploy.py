"""The files in deploy/, against what Ray and KubeRay do with them. Nothing here starts them."""

import json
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


def test_every_container_that_talks_to_ray_has_the_token_in_env():
    """KubeRay copies a worker's `env` to its init container, but not its `envFrom`."""
    spec = next(yaml.safe_load_all((ROOT / "deploy/kuberay.yaml").read_text()))["spec"]
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    containers = [group["template"]["spec"]["containers"][0] for group in groups]
    manual = (ROOT / "docs/clusters.md").read_text()
    for container in (*containers, spec["autoscalerOptions"]):
        variables = {variable["name"]: variable for variable in container["env"]}
        secret = variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]
        assert "create secret generic {name} --from-literal={key}=".format(**secret) in manual


def test_the_launcher_mounts_the_token_where_the_images_user_looks():
    from ray.autoscaler._private.docker import docker_start_cmds

    image = (ROOT / "deploy/Dockerfile").read_text()
    user = re.search(r"useradd --create-home --uid (\d+) (\w+)", image)
    assert f"\nUSER {user[1]}\n" in image
    # As `DockerCommandRunner.run_init` finds it.
    (home,) = re.findall(r"^ENV .*?\bHOME=(\S+)", image, re.M) or ["/root"]
    mounts = {"~/.ray/auth_token": "token"}
    line = docker_start_cmds("ubuntu", "image", mounts, "box", [], "cluster", home, "docker")
    assert f":/home/{user[2]}/.ray/auth_token " in line


def test_the_head_may_give_workers_their_role():
    launcher = (ROOT / "deploy/ray-cluster.yaml").read_text()
    kinds = yaml.safe_load(launcher)["available_node_types"]
    # With none, Ray makes a role that has only EC2's and S3's permissions.
    assert all("IamInstanceProfile" in kind["node_config"] for kind in kinds.values())
    head, worker = (
        {action: rule["Resource"] for rule in policy["Statement"] for action in rule["Action"]}
        for role in ("head", "worker")
        for policy in [json.loads((ROOT / f"deploy/{role}-policy.json").read_text())]
    )
    assert head["iam:PassRole"].rpartition(":role/")[2] in launcher
    assert "ec2:RunInstances" in head
    assert "s3:PutObject" in worker and worker.items() <= head.items()


def test_the_image_copies_files_that_exist():
    lines = re.findall(r"^COPY (.*) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M)
    copied = " ".join(lines).split()
    assert {"adaptlam", "tuners", "pyproject.toml"} <= set(copied)
    assert [name for name in copied if not (ROOT / name).exists()] == []
