"""Trained policies: a pack's all at once, and single ones with their file format."""

import copy
import json
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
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
from adaptlam.data.roles import key_of
from adaptlam.errors import InputError
from adaptlam.networks.layers import Init
from adaptlam.networks.memory import as_tensor
from adaptlam.networks.nets import Architecture, Incremental, Net, PolicyNet, Screened, greedy
from adaptlam.networks.past import coded
from adaptlam.networks.scaler import Scaler
from adaptlam.networks.torch_state import usual_modes
from adaptlam.runs.assessment import Assessment
from adaptlam.training.policies import state as memory
from adaptlam.training.policies.ranges import ColumnRange

# Format 1 knew no memory, set-points, cyclic columns or drawing, and is read as it is.
FORMAT = 2
# safetensors' own limit.
MAX_HEADER_BYTES = 10**8


Noise = Callable[[Tensor], Tensor]
"""What is added to a network's outputs. With Gumbel's, the largest is a draw from their softmax."""


def draws_by_rule(act: str, layout: Layout) -> bool:
    """Where no score decides. In a scene that it has not seen, a greedy policy gets stuck."""
    image = layout.observation_kind == "image"
    return layout.discrete and (act == "drawn" or (act == "auto" and image))


class Actors(nn.Module):
    """K policies, from raw observations, each followed by any past, to raw actions."""

    def __init__(
        self, scaler: Scaler, net: PolicyNet, drawn: Sequence[bool] | bool = False
    ) -> None:
        super().__init__()
        self.scaler, self.net = scaler, net
        self.drawn = np.full(len(self), drawn)
        """`[K]`: which of them `Running` gives noise."""

    def __len__(self) -> int:
        return len(self.scaler.reward_scale)

    def outputs(self, raw: Tensor) -> Tensor:
        return self.net(self.scaler.observations(raw))

    def forward(self, raw: Tensor, noise: Noise | None = None) -> Tensor:
        outputs = self.outputs(raw)
        outputs = outputs + noise(outputs) if noise else outputs
        return self.scaler.raw_actions(greedy(outputs, self.net.shape))

    def step(
        self, seen: Tensor, state: Tensor, noise: Noise | None = None
    ) -> tuple[Tensor, Tensor]:
        """For policies with memory: the actions and the next state."""
        layout = self.scaler.layout
        past = memory.past_of(layout, state, seen)
        actions = memory.handed_over(layout, state, self(torch.cat([seen, past], dim=-1), noise))
        return actions, memory.following(layout, state, seen, past, actions)

    def act(self, raw: np.ndarray) -> np.ndarray:
        """The first step of `Running`, which is any step of greedy policies with no memory."""
        return Running(self)(raw)

    def acting(self, drawn: Sequence[bool] | bool) -> "Actors":
        """The same networks, greedy or drawn."""
        return Actors(self.scaler, self.net, drawn)

    def policy(self, member: int, lam: float, seed: int) -> "Policy":
        """A copy of one member, on the CPU."""
        state = {name: tensor[member : member + 1] for name, tensor in self.state_dict().items()}
        alone = _rebuild(self.net.shape, self.net.outputs, state)
        return Policy(alone.acting(self.drawn[member]), lam, seed)


class Running:
    """K policies, each in B episodes from their start, with whatever they remember."""

    def __init__(self, actors: Actors, positions: np.ndarray | None = None) -> None:
        """`positions` are the coded actions `[K, B, A]` to take over from, with NaN for none."""
        self._actors, self._positions = actors, positions
        self._rng = np.random.default_rng(0)
        self.state: Tensor | None = None

    @torch.inference_mode()
    def __call__(self, raw: np.ndarray, gumbel: np.ndarray | None = None) -> np.ndarray:
        """Actions `[K, B, ...]` for observations `[K, B, ...]` in the form datasets hold them.

        `gumbel` `[K, B, A]` replaces the noise that the drawn policies would share.
        """
        actors = self._actors
        seen = as_tensor(raw, device := actors.scaler.reward_scale.device)
        if gumbel is None and actors.drawn.any():
            shared = self._rng.gumbel(size=(raw.shape[1], actors.net.outputs))
            gumbel = shared * actors.drawn[:, None, None]
        noise = None if gumbel is None else lambda outputs: as_tensor(gumbel, device)
        # Checked first, because a controller calls this at every step.
        rounds = torch.is_autocast_enabled(device.type)
        with torch.autocast(device.type, enabled=False) if rounds else nullcontext():
            if not actors.scaler.layout.memory:
                return actors(seen, noise).cpu().numpy()
            state = self._first_state(seen) if self.state is None else self.state
            actions, self.state = actors.step(seen, state, noise)
            return actions.cpu().numpy()

    def _first_state(self, seen: Tensor) -> Tensor:
        state = seen.new_zeros(*seen.shape[:2], memory.size(self._actors.scaler.layout))
        if self._positions is None:
            return state
        positions = seen.new_tensor(self._positions).expand(*seen.shape[:2], -1)
        return memory.with_position(state, positions, positions[..., :1].isfinite())


def _rebuild(shape: Architecture, outputs: int, state: dict[str, Tensor]) -> Actors:
    members = len(state["scaler.reward_scale"])
    blank = partial(Net, Init([0] * members), shape, outputs)
    net: PolicyNet
    if shape.incremental:
        net = Incremental(Init([0] * members), shape)
    else:
        net = Screened(blank(), blank(), 0) if "net.threshold" in state else blank()
    actors = Actors(Scaler(shape, members), net)
    actors.load_state_dict(state)
    return actors.requires_grad_(False)


class Policy:
    """A trained policy. It takes observations and gives actions in the data's own units."""

    def __init__(self, actors: Actors, lam: float, seed: int) -> None:
        self._actors, self._running = actors, Running(actors)
        self._batch: int | None = None
        self.lam, self.seed = lam, seed
        self._rng = np.random.default_rng(seed)
        self.assessment: Assessment | None = None
        """What its run found of it, if it is the policy that the run chose."""
        self.ranges: tuple[ColumnRange, ...] = ()
        """Of each column in order, where observations are vectors."""
        self.improved = False
        """It learnt in models of the first half of the data, so the second half must judge it."""
        self.contenders = 1
        """It was picked from this many that the model could hardly tell apart."""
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

    @property
    def memory(self) -> int:
        """How many past steps it remembers."""
        return layout_of(self).memory

    @property
    def drawn(self) -> bool:
        """Whether it draws its discrete actions, or takes the best."""
        return bool(self._actors.drawn[0])

    def acting(self, act: str) -> "Policy":
        """A copy that is `greedy` or `drawn`. A verdict on the other way does not carry over."""
        if act not in ("auto", "greedy", "drawn"):
            raise InputError(f"act cannot be {act!r}. Give auto, greedy or drawn.")
        if act == "drawn" and not layout_of(self).discrete:
            raise InputError("Only discrete actions can be drawn at random. Leave out --act.")
        other = copy.copy(self)
        other._actors = self._actors.acting(self.drawn if act == "auto" else act == "drawn")
        other.assessment = self.assessment if other.drawn == self.drawn else None
        other.reset(seed=self.seed)
        return other

    def reset(self, previous_action: Any = None, *, seed: int | None = None) -> None:
        """Start an episode. A policy with memory forgets the last one.

        Given the actuator's present position, as one action or a batch of them, it takes over from
        there without a bump. `seed` starts its draws again, which otherwise go on.
        """
        if seed is not None:
            if not isinstance(seed, int | np.integer) or seed < 0:
                raise InputError(f"seed cannot be {seed!r}. Give a whole number, 0 or more.")
            self._rng = np.random.default_rng(seed)
        positions, batch = None, None
        if previous_action is not None:
            positions, batch = _positions(previous_action, layout_of(self))
        self._running, self._batch = Running(self._actors, positions), batch

    def act(self, observation: Any, *, rng: np.random.Generator | None = None) -> Any:
        """The action for one observation, or an array of them for a batch.

        A single discrete action is an int; a continuous one is a float32 array. Where the data
        named its columns, one observation may also be a dict. A drawn action comes from the
        softmax of the network's outputs. With `rng`, even a greedy policy draws, and from that.

        A policy with memory takes each call for the next step, and row i for the same system.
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
            observation = names.pick(_with_short_names(observation, layout), columns)
        array = np.asarray(observation)
        # A stack of grey images has the rank of one colour image, so the shape has to decide.
        readings = [(True, array[None]), (False, array)]
        if array.ndim == len(layout.observation_shape) + 1:
            readings.reverse()
        for single, rows in readings:
            if (batch := _conform(rows, layout)) is not None:
                if layout.memory and self._batch not in (None, len(batch)):
                    raise InputError(
                        f"The policy remembers {self._batch} systems, and was given {len(batch)}. "
                        "Call reset() to start again, and then keep to one size of batch."
                    )
                rng = rng or (self._rng if self.drawn else None)
                gumbel = rng.gumbel(size=(1, len(batch), layout.action_size)) if rng else None
                actions, self._batch = self._running(batch[None], gumbel)[0], len(batch)
                if not single:
                    return actions
                return int(actions[0]) if layout.discrete else actions[0]
        raise InputError(
            f"The policy takes {layout.observation_kind} observations of shape "
            f"{layout.observation_shape}, or a batch of them, not {array.dtype} {array.shape}."
        )

    __call__ = act


def _with_short_names(observation: Any, layout: Layout) -> Any:
    """A key may be a column's title in the user's file, with its unit or without."""
    if not isinstance(observation, Mapping):
        return observation
    titles = dict(zip(layout.observation_titles, layout.observation_names, strict=False))
    short = {key_of(title): name for title, name in titles.items()} | titles
    return {
        short.get(key) or short.get(names.plain(str(key)), key): x for key, x in observation.items()
    }


def _positions(given: Any, layout: Layout) -> tuple[np.ndarray, int | None]:
    """As coded actions `[B, A]`, and B unless one action is to serve any batch."""
    actions, columns = (
        checks.numbers("previous_action", np.atleast_1d(given)),
        layout.action_columns,
    )
    shaped = actions.shape[-1:] == (columns,) or (columns == 1 and actions.ndim < 2)
    ids = not layout.discrete or np.isin(actions, np.arange(layout.action_size)).all()
    if not (shaped and ids and actions.size and actions.ndim <= 2):
        wanted = (
            f"from 0 to {layout.action_size - 1}" if layout.discrete else f"of {columns} numbers"
        )
        raise InputError(f"previous_action must be one action {wanted}, or a batch of them.")
    table = torch.tensor(actions.reshape(-1, columns), dtype=torch.float32)
    found = coded(layout, table[:, 0] if layout.discrete else table).numpy()
    return found, len(found) if len(found) > 1 else None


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
    return _rebuild(net.shape, net.outputs, joined).acting([policy.drawn for policy in policies])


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
        "drawn": policy.drawn,
        "improved": policy.improved,
        "contenders": policy.contenders,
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
        if 1 <= about["format"] <= FORMAT:
            state = load(path.read_bytes())
            if about.get("checksum") not in (None, _checksum(state)):
                raise ValueError("the weights have changed")
            shape = TypeAdapter(Architecture).validate_python(about["architecture"])
            actors = _rebuild(shape, about["outputs"], state).acting(bool(about.get("drawn")))
            policy = Policy(actors, about["lambda"], about["seed"])
            policy.improved = about.get("improved", False)
            policy.contenders = int(about.get("contenders", 1))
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
