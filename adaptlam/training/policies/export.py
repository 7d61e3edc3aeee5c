"""A policy as a file that runs without adaptlam: ONNX, or a torch.export program."""

import io
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from adaptlam import files
from adaptlam.errors import InputError, RunError
from adaptlam.training.policies.policy import Actors, Policy, actors_of, layout_of

SUFFIXES = (".onnx", ".pt2")
PROBES = 128
# Of an action's range. Rounding can also tip a tie between two discrete actions.
TOLERANCE, MOST_TIPPED = 1e-4, 1
Exported = tuple[bytes, Callable[[np.ndarray], np.ndarray]]


class _Single(nn.Module):
    def __init__(self, actors: Actors) -> None:
        super().__init__()
        self.actors = actors

    def forward(self, observations: Tensor) -> Tensor:
        return self.actors(observations[None])[0]


def export_policy(policy: Policy, path: str | Path) -> None:
    """Write a new .onnx or .pt2 file, from a batch of raw observations to a batch of actions.

    It is written only if it acts as the policy does on a set of probes.
    """
    path = Path(path).expanduser()
    if not isinstance(policy, Policy):
        raise InputError(f"A {type(policy).__name__} is not a policy. Get one from load_policy.")
    check_path(path)
    probes, layout = _probes(policy), layout_of(policy)
    about = {"lambda": policy.lam, "seed": policy.seed}
    names = {"observation_names": layout.observation_names, "action_names": layout.action_names}
    with torch.no_grad(), _quiet():
        program = torch.export.export(
            _Single(actors_of(policy)).eval(),
            (torch.from_numpy(probes[:3].copy()),),
            dynamic_shapes=({0: torch.export.Dim("batch")},),
        )
        write = _onnx if path.suffix == ".onnx" else _pt2
        content, act = write(program, json.dumps(about | names))
    gaps = np.abs(np.concatenate([act(probes[:1]), act(probes[1:])]) - policy.act(probes))
    scaler = actors_of(policy).scaler
    allowed = (TOLERANCE * scaler.action_radius + 1e-6 * scaler.action_middle.abs()).numpy()
    if np.count_nonzero(~(gaps <= allowed.ravel())) > MOST_TIPPED * layout.discrete:
        raise RunError(
            f"The exported policy's actions are off by up to {gaps.max():g}, so nothing was "
            "written. Try the other format, or the package versions in constraints.txt."
        )
    files.write(path, content)


def check_path(path: Path) -> None:
    if path.suffix not in SUFFIXES:
        raise InputError(f"{path}: end the name with .onnx, or with .pt2 for torch.export.")
    if path.exists():
        raise InputError(f"{path} exists and will not be overwritten. Choose another --out.")
    if path.suffix == ".onnx" and not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError("ONNX needs more packages. Install adaptlam's extra: adaptlam[export].")


def _probes(policy: Policy) -> np.ndarray:
    """Observations about where the data had them."""
    layout, rng = layout_of(policy), np.random.default_rng(0)
    shape, scaler = (PROBES, *layout.observation_shape), actors_of(policy).scaler
    if layout.observation_kind == "state":
        return rng.integers(layout.states, size=shape)
    if layout.observation_kind == "image":
        return rng.integers(256, size=shape, dtype=np.uint8)
    mean, spread = scaler.observation_mean[0].numpy(), scaler.observation_spread[0].numpy()
    return mean + spread * rng.standard_normal(shape, np.float32)


def _pt2(program: torch.export.ExportedProgram, about: str) -> Exported:
    content = io.BytesIO()
    torch.export.save(program, content, extra_files={"adaptlam": about})
    loaded = torch.export.load(io.BytesIO(content.getvalue())).module()
    return content.getvalue(), lambda seen: loaded(torch.from_numpy(seen)).detach().numpy()


def _onnx(program: torch.export.ExportedProgram, about: str) -> Exported:
    # Otherwise onnxruntime reports to its makers as soon as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    names = {"input_names": ["observations"], "output_names": ["actions"]}
    converted = torch.onnx.export(program, verbose=False, **names)  # type: ignore[arg-type]
    assert converted
    converted.rename_axes({str(converted.model.graph.inputs[0].shape[0]): "batch"})  # type: ignore[index]
    model = converted.model_proto
    for node in model.graph.node:
        # Stack traces, with this machine's paths.
        del node.metadata_props[:]
    model.metadata_props.add(key="adaptlam", value=about)
    content = model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda seen: session.run(None, {"observations": seen})[0]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of their own deprecations, and of torchvision being absent."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
