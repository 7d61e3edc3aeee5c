"""What an algorithm gives the pack. It knows nothing of λ or of where samples come from."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from adaptlam.networks.layers import Init
from adaptlam.networks.nets import Architecture, Critic, Net, PolicyNet
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms import losses

N = TypeVar("N", bound=Net)


class Batch(NamedTuple):
    """Scaled samples, each `[K, B, ...]`. Continuous actions lie in [−1, 1]."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    terminated: Tensor
    noise: Tensor
    """`noise_size` standard normal draws per sample: the only randomness an algorithm may use."""
    weights: Tensor = torch.ones(())
    """The rows' own, by which the pack multiplies the loss `td`."""


@dataclass(frozen=True)
class AlgorithmSetup:
    """What an algorithm is built from."""

    init: Init
    shape: Architecture
    settings: LearnerSettings
    start_value: Tensor
    """`[K]`: the constant that best fits each member's Bellman equation."""


class Algorithm(nn.Module):
    """K members of one algorithm. Every parameter has the members as its first axis."""

    noise_size = 0
    actor_parts: tuple[str, ...] = ()
    """The attributes that learn at the actor's rate."""
    actor_losses: tuple[str, ...] = ()
    """The losses that the pack weights by the actor's λ."""
    target_losses: tuple[str, ...] = ()
    """Those that it takes on the target's rows alone."""
    steps_taken = torch.zeros(())
    """The pack keeps this up, on the device, so that a CUDA graph sees it change."""
    policy_delay = 1
    """The actor's parts and the target networks move once in this many steps."""

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__()
        self.settings = setup.settings
        self.layout = setup.shape.layout
        self.target_networks: list[tuple[Net, Net]] = []

    def target_network(self, online: N) -> N:
        """A target network, which the pack moves toward `online` after each step."""
        target = copy.deepcopy(online).requires_grad_(False)
        self.target_networks.append((target, online))
        return target

    def critic_and_target(self, setup: AlgorithmSetup) -> tuple[Critic, Critic]:
        critic = Critic(setup.init, setup.shape)
        critic.start_at(setup.start_value)
        return critic, self.target_network(critic)

    @torch.no_grad()
    def backup(self, batch: Batch, next_values: Tensor | None = None) -> Tensor:
        """r + γ(1 − terminated)·V(s') `[K, B]`, with the algorithm's own V unless given."""
        if next_values is None:
            next_values = self.value(batch.next_observations)
        return losses.backup(batch.rewards, batch.terminated, next_values, self.settings.gamma)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Named losses `[K, B]`. The pack weights them by λ and minimises their sum."""
        raise NotImplementedError

    def value(self, observations: Tensor) -> Tensor:
        """V(s) `[K, B]`, as the algorithm's Bellman backup uses it."""
        raise NotImplementedError

    def policy_net(self) -> PolicyNet:
        """Its largest output is the discrete action; tanh of its first outputs the continuous."""
        raise NotImplementedError


AlgorithmFactory = Callable[[AlgorithmSetup], Algorithm]
