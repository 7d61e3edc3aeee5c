"""Trained policies: a pack's all at once, and single ones with their file format."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from adaptlam.data import checks, names, observations
from adaptlam.data.pair import Layout
from adaptlam.errors import InputError
from adaptlam.networks.layers import Init
from adaptlam.networks.memory import as_tensor
from adaptlam.networks.nets import Architecture, Net, PolicyNet, Screened
from adaptlam.networks.scaler import Scaler
from adaptlam.networks.torch_state import usual_modes
from adaptlam.runs.assessment import Assessment
from adaptlam.training.policies.ranges import ColumnRange

FORMAT = 1
# safetensors' own limit.
MAX_HEADER_BYTES = 10**8


class Actors(nn.Module):
    """K greedy policies, from raw observations to raw actions."""

    def __init__(self, scaler: Scaler, net: PolicyNet) -> None:
        super().__init__()
        self.scaler, self.net = scaler, net

    def __len__(self) -> int:
        return len(self.scaler.reward_scale)

    def forward(self, raw: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        outputs = self.net(self.scaler.observations(raw))
        if rng is not None:
            # With Gumbel noise, the largest output is a draw from their softmax.
            outputs = outputs + as_tensor(rng.gumbel(size=tuple(outputs.shape)), outputs.device)
        return self.scaler.raw_actions(outputs)

    @torch.inference_mode()
    def act(self, raw: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Actions `[K, B, ...]` for observations `[K, B, ...]` in the form datasets hold them."""
        device = self.scaler.reward_scale.device
        # Checked first, because a controller calls this at every step.
        rounds = torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if rounds else nullcontext():
            return self(as_tensor(raw, device), rng).cpu().numpy()

    def policy(self, member: int, lam: float, seed: int) -> "Policy":
        """A copy of one member, on the CPU."""
        state = {name: tensor[member : member + 1] for name, tensor in self.state_dict().items()}
        return Policy(_rebuild(self.net.shape, self.net.outputs, state), lam, seed)


def _rebuild(shape: Architecture, outputs: int, state: dict[str, Tensor]) -> Actors:
    members = len(state["scaler.reward_scale"])
    blank = partial(Net, Init([0] * members), shape, outputs)
    net = Screened(blank(), blank(), 0) if "net.threshold" in state else blank()
    actors = Actors(Scaler(shape, members), net)
    actors.load_state_dict(state)
    return actors.requires_grad_(False)


class Policy:
    """A trained policy. It takes observations and gives actions in the data's own units."""

    def __init__(self, actors: Actors, lam: float, seed: int) -> None:
        self._actors = actors
        self.lam, self.seed = lam, seed
        self.assessment: Assessment | None = None
        """What its run found of it, if it is the policy that the run chose."""
        self.ranges: tuple[ColumnRange, ...] = ()
        """Of each column in order, where observations are vectors."""
        self.source_as_given = False
        """Its run shows that it had one source, which no method changed."""

    def __repr__(self) -> str:
        return f"<Policy λ={self.lam:.3g} seed={self.seed}>"

    @property
    def observation_names(self) -> tuple[str, ...]:
        """Of the vector's columns in order, where the data named them."""
        return layout_of(self).observation_names

    @property
    def action_names(self) -> tuple[str, ...]:
        return layout_of(self).action_names

    def act(self, observation: Any, *, rng: np.random.Generator | None = None) -> Any:
        """The greedy action for one observation, or an array of them for a batch.

        A single discrete action is an int; a continuous one is a float32 array. Where the data
        named its columns, one observation may also be a dict. With `rng`, a discrete action is
        drawn from the softmax of the network's outputs, which frees a policy that is stuck.
        """
        layout, columns = layout_of(self), self.observation_names
        if rng is not None and not layout.discrete:
            raise InputError("Only discrete actions can be drawn at random. Leave out rng.")
        if not isinstance(rng, np.random.Generator | None):
            raise InputError("rng must be a NumPy generator. Give numpy.random.default_rng(seed).")
        nested = isinstance(observation, tuple) and columns and re.match(r"0([.=[]|$)", columns[0])
        if isinstance(observation, Mapping) and not columns:
            raise InputError("The policy's data did not name its columns. Give an array.")
        if isinstance(observation, Mapping) or nested:
            observation = names.pick(observation, columns)
        array = np.asarray(observation)
        # A stack of grey images has the rank of one colour image, so the shape has to decide.
        readings = [(True, array[None]), (False, array)]
        if array.ndim == len(layout.observation_shape) + 1:
            readings.reverse()
        for single, rows in readings:
            if (batch := _conform(rows, layout)) is not None:
                actions = self._actors.act(batch[None], rng)[0]
                if not single:
                    return actions
                return int(actions[0]) if layout.discrete else actions[0]
        raise InputError(
            f"The policy takes {layout.observation_kind} observations of shape "
            f"{layout.observation_shape}, or a batch of them, not {array.dtype} {array.shape}."
        )

    __call__ = act


def _conform(rows: np.ndarray, layout: Layout) -> np.ndarray | None:
    """`rows` as a batch of the layout's observations, or None if they are not one."""
    if rows.size == 0 or rows.ndim == 0 or rows[0].size != np.prod(layout.observation_shape):
        return None
    rows = checks.numbers("observation", rows)
    if layout.observation_kind == "vector":
        return rows.reshape(len(rows), -1).astype(np.float32)
    if layout.observation_kind == "state":
        return rows.astype(np.int64) if rows.ndim == 1 and checks.is_whole(rows) else None
    if rows.ndim not in (3, 4):
        return None
    images = observations.canonical("observation", rows[..., None] if rows.ndim == 3 else rows)
    return images if images.shape[1:] == layout.observation_shape else None


def actors_of(policy: Policy) -> Actors:
    return policy._actors


def stack(policies: Sequence[Policy]) -> Actors:
    """Policies of one architecture, to act together."""
    net, states = policies[0]._actors.net, [policy._actors.state_dict() for policy in policies]
    joined = {name: torch.cat([state[name] for state in states]) for name in states[0]}
    return _rebuild(net.shape, net.outputs, joined)


def layout_of(policy: Policy) -> Layout:
    return policy._actors.scaler.layout


def to_bytes(policy: Policy) -> bytes:
    """The policy as a safetensors file, whose metadata says how to rebuild the network."""
    actors = policy._actors
    about = {
        "format": FORMAT,
        "architecture": asdict(actors.net.shape),
        "outputs": actors.net.outputs,
        "lambda": policy.lam,
        "seed": policy.seed,
        "ranges": [asdict(column) for column in policy.ranges],
        "checksum": _checksum(actors.state_dict()),
    }
    return save(actors.state_dict(), metadata={"adaptlam_policy": json.dumps(about)})


def _checksum(state: Mapping[str, Tensor]) -> int:
    """safetensors notices a file that is cut off, but not a weight that has changed."""
    return zlib.crc32(b"".join(state[name].numpy().tobytes() for name in sorted(state)))


@usual_modes()
def read_policy(path: Path, in_run: str | None = None) -> Policy:
    """`in_run` is what messages call a file that belongs to a run."""
    try:
        # safetensors' own reader of metadata cannot open a path that is not UTF-8.
        with path.open("rb") as file:
            header = file.read(min(int.from_bytes(file.read(8), "little"), MAX_HEADER_BYTES))
        about = json.loads(json.loads(header)["__metadata__"]["adaptlam_policy"])
        if about["format"] == FORMAT:
            state = load(path.read_bytes())
            if about.get("checksum") not in (None, _checksum(state)):
                raise ValueError("the weights have changed")
            shape = TypeAdapter(Architecture).validate_python(about["architecture"])
            actors = _rebuild(shape, about["outputs"], state)
            policy = Policy(actors, about["lambda"], about["seed"])
            ranges = about.get("ranges", ())
            policy.ranges = TypeAdapter(tuple[ColumnRange, ...]).validate_python(ranges)
            return policy
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError):
        if in_run:
            raise InputError(
                f"{in_run} is damaged or missing. Repeat the run's command to make it again."
            ) from None
        raise InputError(
            f"{path} is damaged or is not an adaptlam policy. Name a run directory or a "
            ".safetensors file from one."
        ) from None
    raise InputError(
        f"{in_run or path} has policy format {about['format']}, not {FORMAT}. Upgrade adaptlam."
    )
