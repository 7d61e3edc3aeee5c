"""The network shapes that the algorithms are made of."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from adaptlam.data.pair import Layout
from adaptlam.networks.encoders import make_encoder
from adaptlam.networks.layers import MLP, Init
from adaptlam.settings.fields import EncoderName


@dataclass(frozen=True)
class Architecture:
    layout: Layout
    hidden: tuple[int, ...]
    encoder: EncoderName
    layer_norm: bool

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


PolicyNet = Net | Screened


def screen(q: Tensor, logits: Tensor, threshold: Tensor | float) -> Tensor:
    """Q `[..., A]`, but −∞ where an action has under `threshold` of the likeliest's probability."""
    likelihood = (logits - logits.amax(dim=-1, keepdim=True)).exp()
    return q.masked_fill(likelihood < threshold, -torch.inf)


def pick(per_action: Tensor, actions: Tensor) -> Tensor:
    """The entries of `[..., A]` at the discrete actions `[...]`."""
    return per_action.gather(-1, actions[..., None])[..., 0]


def greedy(outputs: Tensor, layout: Layout) -> Tensor:
    """The actions that a policy network's outputs stand for: ids, or values in [−1, 1]."""
    # On a CPU, `max` is vectorised across samples and `argmax` is not.
    return (
        outputs.max(dim=-1).indices
        if layout.discrete
        else outputs[..., : layout.action_size].tanh()
    )
