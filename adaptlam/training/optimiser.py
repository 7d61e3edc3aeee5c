"""One optimisation step that keeps the members of a pack apart."""

import torch
from torch import Tensor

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
        self._targets: list[Tensor] = [
            p for t, _ in algorithm.target_networks for p in t.parameters()
        ]
        self._online: list[Tensor] = [
            p for _, o in algorithm.target_networks for p in o.parameters()
        ]

    @torch.no_grad()
    def step(self, loss: Tensor) -> None:
        """Descend the sum of the members' losses, in which each has the gradient it has alone."""
        # A scalar: given `grad_outputs`, autograd spends seconds importing SymPy in every worker.
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        # The kernel reads raw memory.
        gradients = [gradient.contiguous() for gradient in found]
        if self._settings.grad_clip:
            for network in self._networks.values():
                clip([gradients[index] for index in network], self._settings.grad_clip)
        self.steps += 1
        torch._fused_adam_(
            self._parameters,
            gradients,
            self._means,
            self._squares,
            [],
            [self.steps] * len(gradients),
            lr=self._settings.learning_rate,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
        )
        if self._targets:
            torch._foreach_lerp_(self._targets, self._online, self._settings.target_rate)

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
