"""Discrete batch-constrained Q-learning (Fujimoto et al., 2019)."""

from torch import Tensor

from adaptlam.networks.nets import Net, Screened, greedy, pick, screen
from adaptlam.training.algorithms import losses
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch

# Keeps the logits of actions that a state never shows from falling without end.
LOGIT_DECAY = 0.01


class BCQ(Algorithm):
    """Double DQN among the actions that an imitator of the data finds likely."""

    actor_parts = ("imitator",)
    actor_losses = ("imitation",)

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.critic, self.target = self.critic_and_target(setup)
        self.imitator = Net(setup.init, setup.shape, self.layout.action_size)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.imitator(batch.observations)
        surprise = -pick(logits.log_softmax(dim=-1), batch.actions)
        return {
            "td": losses.td(self.critic.q(batch.observations, batch.actions), self.backup(batch)),
            "imitation": surprise + LOGIT_DECAY * logits.square().mean(dim=-1),
        }

    def value(self, observations: Tensor) -> Tensor:
        q = screen(
            self.critic(observations), self.imitator(observations), self.settings.bcq_threshold
        )
        return self.target.q(observations, greedy(q, self.target.shape))

    def policy_net(self) -> Screened:
        return Screened(self.critic, self.imitator, self.settings.bcq_threshold)
