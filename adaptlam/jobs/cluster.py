"""Getting a Ray that can hold a job's trials and reach its run directory."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from adaptlam.errors import InputError, RunError, is_utf8
from adaptlam.progress import Progress
from adaptlam.runs import rundir
from adaptlam.runs.manifest import Manifest
from adaptlam.runs.rundir import RunDir
from adaptlam.runs.storage import open_folder
from adaptlam.runs.storage.directory import Directory
from adaptlam.runs.storage.folder import Folder
from adaptlam.settings.spec import Spec
from tuners import cluster, nodes
from tuners.errors import ClusterError, SearchError

_PROBES = ".probes"


@contextmanager
def ray_for(spec: Spec, progress: Progress, in_bucket: bool = False) -> Iterator[nodes.Resources]:
    """A connected Ray that can hold a trial, and what a trial reserves on it."""
    if spec.autoscale and not spec.address:
        raise InputError("autoscale is set, but a local Ray cannot grow. Add --address.")
    gpus = spec.gpus_per_trial or int(spec.device == "cuda")
    resources = nodes.Resources(spec.cpus_per_trial, gpus, spec.autoscale or 0)
    progress.note(f"Joining Ray at {spec.address}..." if spec.address else "Starting Ray...")
    try:
        with cluster.connect(spec.address, instance_role=in_bucket):
            if spec.autoscale:
                progress.note("Waiting for a node that holds a trial...")
            nodes.slots(resources)
            yield resources
    except ClusterError as error:
        raise InputError(str(error)) from None
    except SearchError as error:
        raise RunError(f"{error} Repeat the command to resume.") from None


@contextmanager
def claim_on_ray(
    run: RunDir, manifest: Manifest, spec: Spec, progress: Progress
) -> Iterator[nodes.Resources]:
    """Hold the run as its only writer, with a Ray that can take its trials."""
    if spec.population and not is_utf8(run.folder.location):
        raise InputError(
            f"The path {run.folder.location} is not UTF-8, which Ray needs for a population's "
            "checkpoints. Choose another --out."
        )
    with ExitStack() as stack:
        # A new run leaves nothing if the cluster is refused; a rival is refused before Ray starts.
        if started := run.has(rundir.MANIFEST):
            stack.enter_context(run.claim(manifest, spec))
        in_bucket = not isinstance(run.folder, Directory)
        resources = stack.enter_context(ray_for(spec, progress, in_bucket))
        if not started:
            stack.enter_context(run.claim(manifest, spec))
        _check_shared(run.folder, spec, progress)
        yield resources


def _check_shared(folder: Folder, spec: Spec, progress: Progress) -> None:
    """Every node must see a new file in the folder, and be able to write beside it."""
    probes, name = folder.child(_PROBES), secrets.token_hex(8)
    probes.write(name, name)
    try:
        faults = nodes.faults(partial(_probe, probes.location, name))
    finally:
        folder.remove(_PROBES)
    if not faults:
        return
    fault = f"{folder} is not shared with the whole cluster ({faults[0].rstrip('.')})."
    if spec.population:
        raise InputError(
            f"{fault} A population's checkpoints pass through it: give --out on a file system "
            "that every node mounts, or s3://BUCKET/PREFIX."
        )
    progress.note(f"Warning: {fault} This tuner can do without, as only this node writes to it.")


def _probe(location: str, name: str) -> str | None:
    probes = open_folder(location)
    if probes.read(name) is None:
        return "it does not see the files there"
    probes.write(secrets.token_hex(8), name)
    return None
