"""The network shapes that the algorithms are made of."""

from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptlam.data.pair import Layout
from adaptlam.networks import signals
from adaptlam.networks.encoders import make_encoder
from adaptlam.networks.layers import MLP, Init, Linear
from adaptlam.settings.fields import EncoderName

# In halves of an action's range: the move that an output of 1 stands for, and the largest there is.
MOVE_UNIT, WHOLE_RANGE = 0.1, 2.0


@dataclass(frozen=True)
class Architecture:
    layout: Layout
    hidden: tuple[int, ...]
    encoder: EncoderName
    layer_norm: bool
    incremental: bool = False
    """The policy is an `Incremental` one."""

    @property
    def whitened(self) -> bool:
        return self.layout.observation_kind == "image" and self.encoder == "whitened"

    @property
    def learned(self) -> bool:
        return self.layout.observation_kind == "image" and self.encoder == "learned"


class Net(nn.Module):
    """An observation `[K, B, ...]` to `[K, B, outputs]`."""

    def __init__(
        self, init: Init, shape: Architecture, outputs: int, extra_inputs: int = 0
    ) -> None:
        super().__init__()
        self.shape, self.outputs = shape, outputs
        self.encoder = make_encoder(init, shape.layout, shape.encoder)
        self.head = MLP(
            init, self.encoder.size + extra_inputs, shape.hidden, outputs, shape.layer_norm
        )

    def forward(self, observations: Tensor) -> Tensor:
        return self.head(self.encoder(observations))

    def start_at(self, values: Tensor) -> None:
        """Shift each member's outputs by `values` `[K]`."""
        with torch.no_grad():
            self.head.last.bias.add_(values[:, None, None])


class Critic(Net):
    """Q(s, a). Discrete actions are outputs, continuous actions are inputs."""

    def __init__(self, init: Init, shape: Architecture) -> None:
        size = shape.layout.action_size
        super().__init__(init, shape, *((size, 0) if shape.layout.discrete else (1, size)))

    def q(self, observations: Tensor, actions: Tensor) -> Tensor:
        """The value `[K, B]` of one action per observation."""
        if self.shape.layout.discrete:
            return pick(self(observations), actions)
        return self.q_of_many(self.encoder(observations), actions[:, :, None])[..., 0]

    def q_of_many(self, features: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        """The values `[K, B, n]` of continuous actions `[K, B, n, A]`, encoding each state once."""
        return self.q_of_each(features[:, :, None].expand(*actions.shape[:3], -1), actions, frozen)

    def q_of_each(self, features: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        """The same, for features `[K, B, n, F]` that differ from action to action."""
        inputs = torch.cat([features, actions], dim=-1).flatten(1, 2)
        return self.head(inputs, frozen).view(actions.shape[:3])


class Screened(nn.Module):
    """A discrete policy: a critic's values, at the actions that an imitator finds likely."""

    threshold: Tensor

    def __init__(self, critic: Net, imitator: Net, threshold: float) -> None:
        super().__init__()
        self.critic, self.imitator = critic, imitator
        self.shape, self.outputs = critic.shape, critic.outputs
        bias = critic.head.last.bias
        self.register_buffer("threshold", bias.new_full((len(bias), 1, 1), threshold))

    def forward(self, observations: Tensor) -> Tensor:
        return screen(self.critic(observations), self.imitator(observations), self.threshold)


class Incremental(nn.Module):
    """A continuous policy whose smooth network gives the move from the last action.

    That is the velocity form of a PID law. It has integral action, so that an error in the model
    that it learnt in leaves no steady offset on the plant. With no memory, every move is from the
    middle of the range.
    """

    max_move: Tensor

    def __init__(self, init: Init, shape: Architecture) -> None:
        super().__init__()
        self.shape, self.outputs = shape, shape.layout.action_size
        widths = [signals.shape(shape.layout)[1], *shape.hidden]
        self.hidden = nn.ModuleList(Linear(init, i, o) for i, o in pairwise(widths))
        self.last = init.constant((widths[-1], self.outputs), 0)
        self.direct = init.constant((widths[0], self.outputs), 0)
        self.bias = init.constant((1, self.outputs), 0)
        self.register_buffer("max_move", torch.full_like(self.bias.data, WHOLE_RANGE))

    def moves(self, observations: Tensor) -> Tensor:
        """`[K, B, A]`, before any limit."""
        x, layers = observations, cast(list[Linear], self.hidden)
        for layer in layers:
            x = functional.silu(torch.baddbmm(layer.bias, x, layer.weight))
        linear = torch.baddbmm(self.bias, observations, self.direct)
        unit = MOVE_UNIT if self.shape.layout.memory else 1
        return torch.baddbmm(linear, x, self.last, beta=unit, alpha=unit)

    def limited(self, last: Tensor, running: Tensor | None, moves: Tensor) -> Tensor:
        """The actions in [−1, 1]. The rate limit holds where the episode is `running`, if given."""
        if running is not None:
            most = torch.where(running, self.max_move, WHOLE_RANGE)
            moves = moves.clamp(-most, most)
        return functional.hardtanh(last + moves)

    def forward(self, observations: Tensor) -> Tensor:
        last, running = signals.last_action(self.shape.layout, observations)
        return self.limited(last, running, self.moves(observations))


PolicyNet = Net | Screened | Incremental


def screen(q: Tensor, logits: Tensor, threshold: Tensor | float) -> Tensor:
    """Q `[..., A]`, but −∞ where an action has under `threshold` of the likeliest's probability."""
    likelihood = (logits - logits.amax(dim=-1, keepdim=True)).exp()
    return q.masked_fill(likelihood < threshold, -torch.inf)


def pick(per_action: Tensor, actions: Tensor) -> Tensor:
    """The entries of `[..., A]` at the discrete actions `[...]`."""
    return per_action.gather(-1, actions[..., None])[..., 0]


def greedy(outputs: Tensor, shape: Architecture) -> Tensor:
    """The actions that a policy network's outputs stand for: ids, or values in [−1, 1]."""
    if shape.layout.discrete:
        # On a CPU, `max` is vectorised across samples and `argmax` is not.
        return outputs.max(dim=-1).indices
    return outputs if shape.incremental else outputs[..., : shape.layout.action_size].tanh()
