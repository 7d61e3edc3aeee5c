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
from adaptlam.networks.torch_state import usual_modes
from adaptlam.runs.assessment import Assessment
from adaptlam.training.policies.guard import OUTPUTS, Guarded, MaxChange
from adaptlam.training.policies.policy import Actors, Policy, actors_of, layout_of

SUFFIXES = (".onnx", ".pt2")
PROBES = 128
# Of an action's range. Rounding can also tip a tie between two discrete actions.
TOLERANCE, MAX_TIPPED = 1e-4, 1
Exported = tuple[bytes, Callable[[dict[str, np.ndarray]], list[np.ndarray]]]
"""The file, and a function that runs it from inputs by name to its outputs."""


class _Single(nn.Module):
    def __init__(self, actors: Actors) -> None:
        super().__init__()
        self.actors = actors

    def forward(self, observations: Tensor) -> Tensor:
        return self.actors(observations[None])[0]


@usual_modes()
def export_policy(
    policy: Policy,
    path: str | Path,
    *,
    guard: bool | Assessment = False,
    max_change: MaxChange = None,
) -> None:
    """Write a new .onnx or .pt2 file, from a batch of raw observations to a batch of actions.

    It is written only if it acts as the policy does on a set of probes.

    Args:
        policy, path: What to write, and where.
        guard: Add the outputs `flagged`, true for an observation that is NaN or outside the range
            trained on, and `outside_logs`, the same for the range of the target's logs. True takes
            the verdict from the policy's run; an `Assessment` of the policy gives its own.
        max_change: With a guard, the most that an action may change in a step: one number, or one
            for each column. It adds the input `previous_actions`.
    """
    path = Path(path).expanduser()
    if not isinstance(policy, Policy):
        raise InputError(f"A {type(policy).__name__} is not a policy. Get one from load_policy.")
    check_path(path)
    probes, layout, guarded = _probes(policy), layout_of(policy), _guard(policy, guard, max_change)
    about = {"lambda": policy.lam, "seed": policy.seed}
    names = {"observation_names": layout.observation_names, "action_names": layout.action_names}
    # Probes follow the policy's own actions, so that the rate limit leaves those as they are.
    wanted = policy.act(probes)
    feeds = {"observations": probes} | ({} if max_change is None else {"previous_actions": wanted})
    with torch.no_grad(), _quiet():
        batch = {0: torch.export.Dim("batch")}
        program = torch.export.export(
            (guarded or _Single(actors_of(policy))).eval(),
            tuple(torch.from_numpy(feed[:3].copy()) for feed in feeds.values()),
            dynamic_shapes=(batch,) * len(feeds),
        )
        text = json.dumps(about | names | (guarded.about() if guarded else {}))
        outputs = list(OUTPUTS) if guarded else ["actions"]
        onnx = path.suffix == ".onnx"
        content, run = _onnx(program, text, list(feeds), outputs) if onnx else _pt2(program, text)
    parts = [{name: feed[rows] for name, feed in feeds.items()} for rows in np.s_[:1, 1:]]
    gaps = np.abs(np.concatenate([run(part)[0] for part in parts]) - wanted)
    scaler = actors_of(policy).scaler
    allowed = (TOLERANCE * scaler.action_radius + 1e-6 * scaler.action_middle.abs()).numpy()
    remedy = "Try the other format, or the package versions in constraints.txt."
    if np.count_nonzero(~(gaps <= allowed.ravel())) > MAX_TIPPED * layout.discrete:
        raise RunError(
            f"The exported policy's actions are off by up to {gaps.max():g}, so nothing was "
            f"written. {remedy}"
        )
    if guarded and not np.all(run(feeds | {"observations": probes * np.nan})[1:]):
        raise RunError(f"The exported guard misses NaN, so nothing was written. {remedy}")
    files.write(path, content)


def _guard(policy: Policy, guard: bool | Assessment, max_change: MaxChange) -> Guarded | None:
    if not guard:
        if max_change is not None:
            raise InputError("max_change is a part of the guard. Add --guard.")
        return None
    assessment = guard if isinstance(guard, Assessment) else policy.assessment
    return Guarded(policy, assessment, max_change)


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

    def run(feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        found = loaded(*map(torch.from_numpy, feeds.values()))
        return [part.detach().numpy() for part in (found if isinstance(found, tuple) else [found])]

    return content.getvalue(), run


def _onnx(
    program: torch.export.ExportedProgram, about: str, inputs: list[str], outputs: list[str]
) -> Exported:
    # Otherwise onnxruntime reports to its makers as soon as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    names = {"input_names": inputs, "output_names": outputs}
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
    return content, lambda feeds: session.run(None, feeds)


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
