"""The actor's term of OTDF (Lyu et al., 2025): stay near the actions that the target's logs take.

A conditional variational autoencoder learns those actions. The paper fits it before the policy, and
here it learns beside it, with the policy's own widths.
"""

import torch
from torch import Tensor, nn

from adaptlam.networks.encoders import make_encoder
from adaptlam.networks.layers import MLP
from adaptlam.training.algorithms.base import AlgorithmSetup

# As in the paper: codes drawn for a density, the variance about each one's action, the KL's weight.
DRAWS, VARIANCE, KL_WEIGHT = 10, 0.1, 0.5
LOG_STD_RANGE = -4, 4


class Behaviour(nn.Module):
    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__()
        shape, actions = setup.shape, setup.shape.layout.action_size
        self.seeing = make_encoder(setup.init, shape.layout, shape.encoder)
        self.code_size, seen = 2 * actions, self.seeing.size
        self.noise_size = DRAWS * self.code_size
        self.encoder = MLP(setup.init, seen + actions, shape.hidden, 2 * self.code_size, False)
        self.decoder = MLP(setup.init, seen + self.code_size, shape.hidden, actions, False)

    def loss(self, observations: Tensor, actions: Tensor, noise: Tensor) -> Tensor:
        """`[K, B]`, for learning the `actions`. `noise` is `[K, B, noise_size]`."""
        seen, one_draw = self.seeing(observations), noise[..., : self.code_size]
        decoded, mean, log_std = self._decoded(seen, actions, one_draw, frozen=False)
        divergence = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
        return (decoded[:, :, 0] - actions).square().mean(-1) + KL_WEIGHT * divergence.mean(-1)

    def log_density(self, observations: Tensor, actions: Tensor, noise: Tensor) -> Tensor:
        """`[K, B]`, up to a constant. Only the `actions` get a gradient."""
        decoded = self._decoded(self.seeing(observations).detach(), actions, noise, frozen=True)[0]
        return (-(decoded - actions[:, :, None]).square().sum(-1) / (2 * VARIANCE)).logsumexp(-1)

    def _decoded(
        self, seen: Tensor, actions: Tensor, noise: Tensor, frozen: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The actions `[K, B, draws, A]` of codes drawn for these, and the codes' distribution."""
        mean, log_std = self.encoder(torch.cat([seen, actions], -1), frozen).chunk(2, -1)
        log_std, draws = log_std.clamp(*LOG_STD_RANGE), noise.unflatten(-1, (-1, self.code_size))
        codes = mean[:, :, None] + log_std.exp()[:, :, None] * draws
        inputs = torch.cat([seen[:, :, None].expand(*codes.shape[:3], -1), codes], -1)
        decoded = self.decoder(inputs.flatten(1, 2), frozen).tanh()
        return decoded.unflatten(1, codes.shape[1:3]), mean, log_std
