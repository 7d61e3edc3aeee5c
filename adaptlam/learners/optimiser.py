"""One optimisation step that keeps the members of a pack apart."""

import torch
from torch import Tensor

from adaptlam.learners.algorithm import Algorithm


class Optimiser:
    """Adam is elementwise, so its state is per member already; clipping is made so here."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._spec = algorithm.spec
        self._named = {n: p for n, p in algorithm.named_parameters() if p.requires_grad}
        self._adam = torch.optim.Adam(self._named.values(), self._spec.learning_rate, fused=True)
        self._networks: dict[str, list[Tensor]] = {}
        for name, parameter in self._named.items():
            self._networks.setdefault(name.split(".")[0], []).append(parameter)
        self._targets: list[Tensor] = [p for t, _ in algorithm.followers for p in t.parameters()]
        self._online: list[Tensor] = [p for _, o in algorithm.followers for p in o.parameters()]

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        with torch.no_grad():
            if self._spec.grad_clip:
                for network in self._networks.values():
                    clip([p.grad for p in network if p.grad is not None], self._spec.grad_clip)
            self._adam.step()
            if self._targets:
                torch._foreach_lerp_(self._targets, self._online, self._spec.target_rate)

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, parameter in self._named.items()
            for key, value in self._adam.state.get(parameter, {}).items()
        }

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        self._adam.state.clear()
        for path, value in tensors.items():
            name, key = path.split("/")
            parameter = self._named[name]
            self._adam.state[parameter][key] = value.to(parameter.device, copy=True)


def clip(gradients: list[Tensor], limit: float) -> None:
    """Scale each member's slice of `gradients` `[K, ...]` to a joint norm of at most `limit`."""
    norms = torch.stack([g.flatten(1).norm(dim=1) for g in gradients]).norm(dim=0)
    factor = (limit / (norms + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factor.view(-1, *[1] * (gradient.ndim - 1)))
