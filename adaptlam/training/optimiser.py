"""One optimisation step that keeps the members of a pack apart."""

import math

import torch
from torch import Tensor

from adaptlam.networks.adam import adam
from adaptlam.training.algorithms.base import Algorithm


class Optimiser:
    """Adam is elementwise, so its state is per member already; clipping is made so here.

    It calls the fused kernel itself: `torch.optim` takes seconds to import, and its bookkeeping
    costs as much as a small network's forward pass.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self._settings = algorithm.settings
        named = {n: p for n, p in algorithm.named_parameters() if p.requires_grad}
        self._names, self._parameters = list(named), list[Tensor](named.values())
        self._means = [torch.zeros_like(p) for p in self._parameters]
        self._squares = [torch.zeros_like(p) for p in self._parameters]
        self.steps = self._parameters[0].new_zeros(())
        self._networks: dict[str, list[int]] = {}
        for index, name in enumerate(named):
            self._networks.setdefault(name.split(".")[0], []).append(index)
        self._delay = algorithm.policy_delay
        # An actor that learns as the rest does shares their call of the kernel.
        own_rate = self._settings.actor_learning_rate or self._settings.actor_decay != "none"
        apart = algorithm.actor_parts if own_rate or self._delay > 1 else ()
        self._actor = [index for part in apart for index in self._networks.get(part, ())]
        self._shared = [index for index in range(len(named)) if index not in self._actor]
        self._targets: list[Tensor] = [
            p for t, _ in algorithm.target_networks for p in t.parameters()
        ]
        self._online: list[Tensor] = [
            p for _, o in algorithm.target_networks for p in o.parameters()
        ]

    def moves_actor(self, step: int) -> bool:
        """Whether the actor and the target networks move at this step, counted from 0."""
        return (step + 1) % self._delay == 0

    @torch.no_grad()
    def step(self, loss: Tensor, with_actor: bool = True) -> None:
        """Descend the sum of the members' losses, in which each has the gradient it has alone."""
        settings, moving = self._settings, self._shared + self._actor * with_actor
        # A scalar: given `grad_outputs`, autograd spends seconds importing SymPy in every worker.
        found = torch.autograd.grad(
            loss, [self._parameters[index] for index in moving], materialize_grads=True
        )
        # The kernel reads raw memory.
        gradients = {index: g.contiguous() for index, g in zip(moving, found, strict=True)}
        if settings.grad_clip:
            for network in self._networks.values():
                if network[0] in gradients:
                    clip([gradients[index] for index in network], settings.grad_clip)
        self.steps += 1
        if self._shared:
            self._descend(self._shared, gradients, self.steps, settings.learning_rate)
        if with_actor and self._actor:
            self._descend(self._actor, gradients, self.steps / self._delay, self._actor_rate())
        if with_actor and self._targets:
            torch._foreach_lerp_(self._targets, self._online, settings.target_rate)

    def _descend(
        self, indices: list[int], gradients: dict[int, Tensor], count: Tensor, rate: float | Tensor
    ) -> None:
        parts = self._parameters, gradients, self._means, self._squares
        weights, slopes, means, squares = ([part[index] for index in indices] for part in parts)
        adam(weights, slopes, means, squares, count, rate)

    def _actor_rate(self) -> float | Tensor:
        """A rate that moves is computed on the device, or a CUDA graph would keep its first."""
        rate = self._settings.actor_learning_rate or self._settings.learning_rate
        if self._settings.actor_decay == "none":
            return rate
        done = ((self.steps - 1) / self._settings.steps).clamp(max=1)
        return rate * (1 + (math.pi * done).cos()) / 2

    def moments(self) -> dict[str, Tensor]:
        """The live tensors `[K, ...]`."""
        return {
            f"{name}/{kind}": moment
            for kind, moments in (("exp_avg", self._means), ("exp_avg_sq", self._squares))
            for name, moment in zip(self._names, moments, strict=True)
        }


def clip(gradients: list[Tensor], limit: float) -> None:
    """Scale each member's slice of `gradients` `[K, ...]` to a joint norm of at most `limit`."""
    norms = torch.stack([g.flatten(1).norm(dim=1) for g in gradients]).norm(dim=0)
    factor = (limit / (norms + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factor.view(-1, *[1] * (gradient.ndim - 1)))
