"""Implicit Q-learning (Kostrikov et al., 2021), for discrete and continuous actions."""

import torch
from torch import Tensor

from adaptlam.networks.nets import Net, pick
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch
from adaptlam.training.algorithms.behaviour import Behaviour


class IQL(Algorithm):
    actor_parts = ("actor", "log_std")
    actor_losses = ("actor",)
    target_losses = ("behaviour",)

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.critic_1, self.target_1 = self.critic_and_target(setup)
        self.critic_2, self.target_2 = self.critic_and_target(setup)
        self.state_value = Net(setup.init, setup.shape, 1)
        self.state_value.start_at(setup.start_value)
        self.actor = Net(setup.init, setup.shape, self.layout.action_size)
        if not self.layout.discrete:
            self.log_std = setup.init.constant((1, self.layout.action_size), 0.0)
        self.behaviour = Behaviour(setup) if self.settings.behaviour_penalty else None
        self.noise_size = self.behaviour.noise_size if self.behaviour else 0

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        taken = batch.observations, batch.actions
        with torch.no_grad():
            target_q = self.target_1.q(*taken).minimum(self.target_2.q(*taken))
        y, value = self.backup(batch), self.value(batch.observations)
        outputs, sharpness = self.actor(batch.observations), self._inverse_temperature()
        found = {
            "td": losses.td(self.critic_1.q(*taken), y) + losses.td(self.critic_2.q(*taken), y),
            "value": losses.expectile(target_q, value, self.settings.expectile),
            "actor": losses.advantage_weighted(
                self._log_prob(outputs, batch.actions), target_q - value, sharpness
            ),
        }
        if self.behaviour:
            density = self.behaviour.log_density(batch.observations, outputs.tanh(), batch.noise)
            found["actor"] = found["actor"] - self.settings.behaviour_penalty * density
            found["behaviour"] = self.behaviour.loss(*taken, batch.noise)
        return found

    def _inverse_temperature(self) -> Tensor | float:
        """Early advantages are mostly noise, and weighting by them wastes most of each batch."""
        full, rising = (
            self.settings.inverse_temperature,
            self.settings.warm_up * self.settings.steps,
        )
        return full * (self.steps_taken / rising).clamp(max=1) if rising else full

    def _log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        if self.layout.discrete:
            return pick(outputs.log_softmax(dim=-1), actions)
        return losses.gaussian_log_prob(
            actions, outputs.tanh(), self.log_std.clamp(*losses.LOG_STD_RANGE)
        )

    def value(self, observations: Tensor) -> Tensor:
        return self.state_value(observations)[..., 0]

    def policy_net(self) -> Net:
        return self.actor
