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
from adaptlam.training.policies import state as memory
from adaptlam.training.policies.guard import OUTPUTS, Guarded, MaxChange
from adaptlam.training.policies.policy import Actors, Noise, Policy, Running, actors_of, layout_of

SUFFIXES = (".onnx", ".pt2")
PROBES = 128
# Of an action's range. Rounding can also tip a tie between two discrete actions.
TOLERANCE, MAX_TIPPED = 1e-4, 1
# Keeps a uniform draw off 0 and 1, where Gumbel's noise is infinite.
SMALLEST = 1e-7
Outputs = Tensor | tuple[Tensor, ...]
Exported = tuple[bytes, Callable[[dict[str, np.ndarray]], list[np.ndarray]]]
"""The file, and a function that runs it from inputs by name to its outputs."""


class _Single(nn.Module):
    def __init__(self, actors: Actors) -> None:
        super().__init__()
        self.actors = actors

    def forward(self, observations: Tensor, *state: Tensor, noise: Noise | None = None) -> Outputs:
        if not state:
            return self.actors(observations[None], noise)[0]
        stepped = self.actors.step(observations[None], state[0][None], noise)
        return tuple(part[0] for part in stepped)


class _Drawn(nn.Module):
    """It draws with the runtime's generator, and adds the probabilities as a last output."""

    def __init__(self, policy: _Single | Guarded) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, observations: Tensor, *more: Tensor) -> Outputs:
        probabilities = []

        def gumbel(outputs: Tensor) -> Tensor:
            probabilities.append(outputs[0].softmax(dim=-1))
            return -(-torch.rand_like(outputs).clamp(SMALLEST, 1 - SMALLEST).log()).log()

        found = self.policy(observations, *more, noise=gumbel)
        return (*(found if isinstance(found, tuple) else [found]), *probabilities)


@usual_modes()
def export_policy(
    policy: Policy,
    path: str | Path,
    *,
    guard: bool | Assessment = False,
    max_change: MaxChange = None,
) -> None:
    """Write a new .onnx or .pt2 file, from a batch of raw observations to a batch of actions.

    It is written only if it acts as the policy does on a set of probes. A policy with memory also
    has the input `state` and the output `next_state`. One that draws its actions has the last
    output `probabilities`.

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
    layout, guarded = layout_of(policy), _guard(policy, guard, max_change)
    greedy = guarded or _Single(actors_of(policy))
    module = (_Drawn(greedy) if policy.drawn else greedy).eval()
    outputs = [*(OUTPUTS if guarded else OUTPUTS[:1])]
    outputs += ["next_state"] * bool(layout.memory) + ["probabilities"] * policy.drawn
    feeds = _feeds(policy, with_previous=max_change is not None)
    with torch.no_grad(), _quiet(), torch.random.fork_rng([]):
        wanted = dict(
            zip(outputs, _arrays(module(*map(torch.from_numpy, feeds.values()))), strict=True)
        )
        if not layout.memory:
            wanted["actions"] = actors_of(policy).act(feeds["observations"][None])[0]
        batch = {0: torch.export.Dim("batch")}
        program = torch.export.export(
            module,
            tuple(torch.from_numpy(feed[:3].copy()) for feed in feeds.values()),
            dynamic_shapes=(batch, (batch,) * (len(feeds) - 1))[: len(feeds)],
        )
        text = json.dumps(_about(policy) | (guarded.about() if guarded else {}))
        onnx = path.suffix == ".onnx"
        content, run = (
            _onnx(program, text, list(feeds), outputs, policy.seed) if onnx else _pt2(program, text)
        )
        parts = [{name: feed[rows] for name, feed in feeds.items()} for rows in np.s_[:1, 1:]]
        found = map(np.concatenate, zip(*map(run, parts), strict=True))
        fault = _fault(policy, dict(zip(outputs, found, strict=True)), wanted)
        if guarded and not np.all(
            run(feeds | {"observations": feeds["observations"] * np.nan})[1:3]
        ):
            fault = fault or "The exported guard misses NaN"
    if fault:
        raise RunError(
            f"{fault}, so nothing was written. Try the other format, or the package versions in "
            "constraints.txt."
        )
    files.write(path, content)


def _fault(policy: Policy, found: dict[str, np.ndarray], wanted: dict[str, np.ndarray]) -> str:
    layout, scaler = layout_of(policy), actors_of(policy).scaler
    # Two draws need not agree, but their probabilities must.
    compared = "probabilities" if policy.drawn else "actions"
    gaps = np.abs(found[compared] - wanted[compared])
    allowed = (TOLERANCE * scaler.action_radius + 1e-6 * scaler.action_middle.abs()).numpy()
    if np.count_nonzero(~(gaps <= allowed.ravel())) > MAX_TIPPED * layout.discrete:
        return f"The exported policy's {compared} are off by up to {gaps.max():g}"
    if layout.memory:
        # The action that the state holds has just been compared.
        ours, theirs = (x["next_state"][:, 1 + layout.action_size :] for x in (found, wanted))
        if not np.allclose(ours, theirs, TOLERANCE, TOLERANCE):
            return "The exported policy's memory is off"
    return ""


def _about(policy: Policy) -> dict[str, object]:
    """For the file's metadata."""
    layout = layout_of(policy)
    named = ("observation_names", "action_names", "observation_titles", "action_titles")
    found = {name: getattr(layout, name) for name in (*named, "period", "memory")}
    found |= {"state_size": memory.size(layout), "act": "drawn" if policy.drawn else "greedy"}
    return {"lambda": policy.lam, "seed": policy.seed} | found


def _feeds(policy: Policy, with_previous: bool) -> dict[str, np.ndarray]:
    """The inputs of a step by name. With memory, half of the episodes are just starting."""
    probes, running = _probes(policy), Running(actors_of(policy))
    # Probes follow the policy's own actions, so that the rate limit leaves those as they are.
    actions = running(probes[None])[0]
    feeds = {"observations": probes} | ({"previous_actions": actions} if with_previous else {})
    if running.state is not None:
        running(probes[None, ::-1])
        feeds["state"] = running.state[0].numpy() * (np.arange(PROBES)[:, None] % 2 == 0)
    return feeds


def _arrays(outputs: Outputs) -> list[np.ndarray]:
    return [x.detach().numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]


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
    return content.getvalue(), lambda feeds: _arrays(loaded(*map(torch.from_numpy, feeds.values())))


def _onnx(
    program: torch.export.ExportedProgram,
    about: str,
    inputs: list[str],
    outputs: list[str],
    seed: int,
) -> Exported:
    # Otherwise onnxruntime reports to its makers as soon as it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from onnx import helper

    names = {"input_names": inputs, "output_names": outputs}
    converted = torch.onnx.export(program, verbose=False, **names)  # type: ignore[arg-type]
    assert converted
    converted.rename_axes({str(converted.model.graph.inputs[0].shape[0]): "batch"})  # type: ignore[index]
    model = converted.model_proto
    for node in model.graph.node:
        # Stack traces, with this machine's paths.
        del node.metadata_props[:]
        if node.op_type.startswith("Random"):
            node.attribute.append(helper.make_attribute("seed", float(seed)))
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
