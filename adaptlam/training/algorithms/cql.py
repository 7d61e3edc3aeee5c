"""Conservative Q-learning (Kumar et al., 2020)."""

import math

import torch
from torch import Tensor

from adaptlam.networks.nets import Net, greedy, pick
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch

START_TEMPERATURE = 0.1


class DiscreteCQL(Algorithm):
    """Double DQN with the conservative penalty."""

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.critic, self.target = self.critic_and_target(setup)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        y = self.backup(batch)
        every_q = self.critic(batch.observations)
        q = pick(every_q, batch.actions)
        return {
            "td": losses.td(q, y),
            "conservative": self.settings.cql_alpha * losses.conservative(every_q, q),
        }

    def value(self, observations: Tensor) -> Tensor:
        return self.target.q(observations, greedy(self.critic(observations), self.critic.shape))

    def policy_net(self) -> Net:
        return self.critic


class ContinuousCQL(Algorithm):
    """Soft actor-critic with twin critics, a tuned temperature and the conservative penalty."""

    actor_parts = ("actor", "log_temperature")
    actor_losses = ("actor", "temperature")

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        size = self.layout.action_size
        self.noise_size = 3 * self.settings.cql_samples * size
        self.critic_1, self.target_1 = self.critic_and_target(setup)
        self.critic_2, self.target_2 = self.critic_and_target(setup)
        self.actor = Net(setup.init, setup.shape, 2 * size)
        self.log_temperature = setup.init.constant((1,), math.log(START_TEMPERATURE))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        size = self.layout.action_size
        noise = batch.noise.unflatten(-1, (3, self.settings.cql_samples, size)).unbind(2)
        drawn, log_prob = self._sample(batch.observations, noise[0])
        with torch.no_grad():
            next_drawn, next_log_prob = self._sample(batch.next_observations, noise[1])
            y = self.backup(batch, self._target_q(batch.next_observations, next_drawn[:, :, 0]))
            uniform = (noise[2] / math.sqrt(2)).erf()
            uniform_log_prob = torch.full_like(log_prob, -size * math.log(2))
            # Rows are independent draws, so the first of each few stands for them in the penalty.
            stride = min(self.settings.cql_stride, batch.actions.shape[1])
            sampled = torch.cat([x[:, ::stride] for x in (drawn, next_drawn, uniform)], dim=2)
            log_density = torch.cat([log_prob, next_log_prob, uniform_log_prob], dim=2)[:, ::stride]
            actions = torch.cat([batch.actions.unflatten(1, (-1, stride)), sampled], dim=2)

        td, penalty, actor_q = [], [], []
        for critic in (self.critic_1, self.critic_2):
            features = critic.encoder(batch.observations)
            rows = features.unflatten(1, (-1, stride))
            first = rows[:, :, :1].expand(*sampled.shape[:3], -1)
            q = critic.q_of_each(torch.cat([rows, first], dim=2), actions)
            td.append(losses.td(q[..., :stride].flatten(1), y))
            penalty.append(losses.conservative_sampled(q[..., stride:], log_density, q[..., 0]))
            actor_q.append(critic.q_of_many(features.detach(), drawn[:, :, :1], frozen=True))
        lesser_q, own_log_prob = torch.minimum(*actor_q)[..., 0], log_prob[..., 0]
        both = (penalty[0] + penalty[1]).repeat_interleave(stride, dim=1)
        return {
            "td": td[0] + td[1],
            "conservative": self.settings.cql_alpha * both,
            "actor": losses.soft_actor(lesser_q, own_log_prob, self.log_temperature.exp()),
            "temperature": losses.temperature(self.log_temperature, own_log_prob, -size),
        }

    def _sample(self, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.actor(observations)[:, :, None].chunk(2, dim=-1)
        return losses.squashed_sample(mean, log_std.clamp(*losses.LOG_STD_RANGE), noise)

    def _target_q(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.target_1.q(observations, actions).minimum(
            self.target_2.q(observations, actions)
        )

    def value(self, observations: Tensor) -> Tensor:
        return self._target_q(observations, greedy(self.actor(observations), self.actor.shape))

    def policy_net(self) -> Net:
        return self.actor
