"""deploy/kuberay.yaml against Kubernetes' schemas and KubeRay's.

It needs `kubernetes-validate` on the PATH, and KUBERAY_CRD to name ray.io_rayclusters.yaml from
KubeRay's repository.
"""

import os
import subprocess
from pathlib import Path

import jsonschema
import yaml

MANIFESTS = Path(__file__).parents[2] / "deploy" / "kuberay.yaml"


def strict(schema):
    """Kubernetes drops a field that the schema lacks, so a misspelt one must be caught here."""
    if isinstance(schema, dict):
        closed = {"additionalProperties": False} if schema.get("type") == "object" else {}
        return closed | {key: strict(value) for key, value in schema.items()}
    return schema


def check(folder):
    cluster, *others = yaml.safe_load_all(MANIFESTS.read_text())
    versions = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())["spec"]["versions"]
    (schema,) = (v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == "v1")
    jsonschema.Draft4Validator(strict(schema["properties"]["spec"])).validate(cluster["spec"])
    (folder / "others.yaml").write_text(yaml.safe_dump_all(others))
    subprocess.run(["kubernetes-validate", "--strict", folder / "others.yaml"], check=True)
    return {"valid": [manifest["kind"] for manifest in (cluster, *others)]}
