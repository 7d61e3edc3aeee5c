"""Behaviour cloning: the floor that every other learner must beat."""

from dataclasses import replace

from torch import Tensor
from torch.nn import functional

from adaptlam.networks import signals
from adaptlam.networks.nets import Incremental, Net, PolicyNet, pick
from adaptlam.training.algorithms.base import Algorithm, AlgorithmSetup, Batch

# In halves of an action's range. A larger miss counts in proportion, and not squared, so that a
# controller's rare large moves do not hide its many small ones.
SMALL_MISS = 0.01


class BC(Algorithm):
    actor_parts = ("actor",)

    def __init__(self, setup: AlgorithmSetup) -> None:
        super().__init__(setup)
        self.actor: PolicyNet
        if self.layout.observation_kind == "vector" and not self.layout.discrete:
            self.actor = Incremental(setup.init, replace(setup.shape, incremental=True))
        else:
            self.actor = Net(setup.init, setup.shape, self.layout.action_size)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        seen, taken = batch.observations, batch.actions
        if self.layout.discrete:
            return {"imitation": -pick(self.actor(seen).log_softmax(dim=-1), taken)}
        if isinstance(self.actor, Incremental):
            wanted = signals.last_action(self.layout, seen)[0] + self.actor.moves(seen)
            # An action at its limit shows only that the controller asked for at least that much.
            misses = (wanted - taken) * ((taken.abs() < 1) | (wanted * taken < 1))
        else:
            misses = self.actor(seen).tanh() - taken
        loss = functional.smooth_l1_loss(misses, 0 * taken, reduction="none", beta=SMALL_MISS)
        return {"imitation": loss.mean(dim=-1)}

    def value(self, observations: Tensor) -> Tensor:
        """It learns none. This is NaN only if the actor has diverged."""
        return 0 * self.actor(observations).sum(dim=-1)

    def policy_net(self) -> PolicyNet:
        return self.actor
