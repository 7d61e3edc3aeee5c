"""TD3 with behaviour cloning (Fujimoto and Gu, 2021)."""

import torch
from torch import Tensor, nn

from adaptlam.networks.nets import Net
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch

SMOOTHING, MAX_SMOOTHING = 0.2, 0.5
SMALLEST_START_SIZE = 0.1
# Adam moves a parameter by about its learning rate, and the size of Q changes faster than that.
SIZE_PACE = 10


class TD3BC(Algorithm):
    """The mean |Q| that scales the actor's loss is learned.

    A batch's own mean would let a dataset with no weight move the actor.
    """

    actor_parts = ("actor",)
    actor_losses = ("actor", "size")

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.noise_size, self.policy_delay = self.layout.action_size, self.settings.policy_delay
        self.critic_1, self.target_1 = self.critic_and_target(setup)
        self.critic_2, self.target_2 = self.critic_and_target(setup)
        self.actor = Net(setup.init, setup.shape, self.layout.action_size)
        self.target_actor = self.target_network(self.actor)
        start = setup.start_value.abs().clamp(min=SMALLEST_START_SIZE)
        self.log_size = nn.Parameter(start.log()[:, None] / SIZE_PACE)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            blur = (SMOOTHING * batch.noise).clamp(-MAX_SMOOTHING, MAX_SMOOTHING)
            y = self.backup(batch, self.value(batch.next_observations, blur))
        features = self.critic_1.encoder(batch.observations)
        chosen = self.actor(batch.observations).tanh()
        q_1 = self.critic_1.q_of_many(features, batch.actions[:, :, None])[..., 0]
        q_2 = self.critic_2.q(batch.observations, batch.actions)
        q = self.critic_1.q_of_many(features.detach(), chosen[:, :, None], frozen=True)[..., 0]
        log_size = SIZE_PACE * self.log_size
        gain = self.settings.td3bc_alpha * q / log_size.detach().exp()
        return {
            "td": losses.td(q_1, y) + losses.td(q_2, y),
            "actor": (chosen - batch.actions).square().mean(dim=-1) - gain,
            "size": losses.mean_size(log_size, q),
        }

    def value(self, observations: Tensor, blur: Tensor | float = 0.0) -> Tensor:
        taken = observations, (self.target_actor(observations).tanh() + blur).clamp(-1, 1)
        return self.target_1.q(*taken).minimum(self.target_2.q(*taken))

    def policy_net(self) -> Net:
        return self.actor
