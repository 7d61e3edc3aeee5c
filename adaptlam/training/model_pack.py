"""The model learner: clone the logged controller, then improve it through a model of the plant.

Its loss is (1 − λ)·L_target + λ·L_source. The first is lost return in the corrected models, and the
second in the sources' own.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from adaptlam import files
from adaptlam.data.pair import Pair
from adaptlam.dynamics.rehearsal import MAX_SHORTFALL, Rehearsal
from adaptlam.networks.adam import adam
from adaptlam.networks.torch_state import threads
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training import improvement
from adaptlam.training.optimiser import clip
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import Actors

# The share of the steps that clone, and the source's weight in them. The source shows the
# controller in more situations than the logs do, whatever its weight in improving.
CLONING, CLONING_LAMBDA = 0.3, 0.5
# In multiples of the learning rate.
CLONING_RATE, IMPROVING_RATE = 5, 4
# A rollout counts as one step for this many of its own, so that the time taken follows `steps`.
ROLLOUT_STEPS = 5
WARM_UP, MEMORY = 5, 0.95
# A gradient's size varies hugely from draw to draw, so in effect only its direction is used.
MAX_GRADIENT = 1e-3
# Training aims this share of the cost limit below it, as the verdict needs its interval within it.
COST_MARGIN = 0.3
CONTESTS = 16
# The log of the cost's price follows the relative excess by a PI law. An integral alone oscillates.
COST_GAIN, COST_RESET, MAX_LOG_PRICE = 2.0, 0.1, 5.0

NO_MODEL = "no model of the plant gave the clone the return of the logs, so it was not improved"
NO_GAIN = "whole episodes in the model showed no gain over the clone, so the clone was kept"


class ModelPack:
    """K members, with the interface of `Pack`."""

    def __init__(
        self,
        pair: Pair,
        members: Sequence[Member],
        settings: LearnerSettings,
        rehearsals: Mapping[Rehearsal, float],
    ) -> None:
        """`rehearsals` has one for each source, with its share."""
        self.pair, self.settings, self.step = pair, settings, 0
        self.seeds, self.lambdas = [m.seed for m in members], [m.lam for m in members]
        self._cloned = math.ceil(CLONING * settings.steps)
        cloning = {"algo": "bc", "steps": self._cloned, "actor_decay": "cosine", "average_last": 0}
        cloning["actor_learning_rate"] = CLONING_RATE * settings.learning_rate
        clones = [replace(member, lam=CLONING_LAMBDA) for member in members]
        self._pack = Pack(pair, clones, settings.model_copy(update=cloning))
        device, self._shares = self._pack.device, np.array([*rehearsals.values()])
        self._rehearsals = [rehearsal.to(device) for rehearsal in rehearsals]
        self._stride = math.ceil(max(r.steps for r in rehearsals) / ROLLOUT_STEPS)
        self._updates = max((settings.steps - self._cloned) // self._stride, 1)
        self._weights: list[Tensor] = [*self.actors().net.parameters()]
        self._means, self._squares, self._best = (
            [torch.zeros_like(weight) for weight in self._weights] for _ in range(3)
        )
        models = 1 + max(len(r.model.weights) for r in rehearsals)
        self._usable = torch.zeros(len(self), len(rehearsals), models, dtype=torch.bool)
        """For each member and source: the corrected models, and last the source's own."""
        self._excess, self._integral = (torch.zeros(len(self), device=device) for _ in range(2))
        self._gained = torch.zeros(len(self), dtype=torch.bool)

    def __len__(self) -> int:
        return len(self.seeds)

    def set_lambdas(self, lambdas: Sequence[float]) -> None:
        self.lambdas = [float(lam) for lam in lambdas]

    def train(
        self,
        steps: int,
        advance: Callable[[int], object] | None = None,
        deadline: float | None = None,
    ) -> dict[str, np.ndarray]:
        """As `Pack.train`. Its losses are those of the stages that these steps were in."""
        start, end, totals = self.step, self.step + steps, dict[str, np.ndarray]()
        if self.step < self._cloned:
            losses = self._pack.train(min(end, self._cloned) - start, None, deadline)
            self.step = self._pack.step
            totals = {name: loss * (self.step - start) for name, loss in losses.items()}
            if self.step == self._cloned:
                self._begin()
        while self._cloned <= self.step < end and not (totals and _passed(deadline)):
            number, within = divmod(self.step - self._cloned, self._stride)
            taken = min(self._stride - within, end - self.step)
            if not within and number < self._updates:
                totals["lost reward"] = totals.get("lost reward", 0) - taken * self._update(number)
            self.step += taken
        if self.step == self.settings.steps:
            self._contest()
            with torch.no_grad():
                torch._foreach_copy_(self._weights, self._best)
        if advance:
            advance(self.step - start)
        return {name: total / (self.step - start) for name, total in totals.items()}

    def _begin(self) -> None:
        """Keeps the clones, and finds the models in which each earns what the logs did."""
        with torch.no_grad(), self._on_device():
            torch._foreach_copy_(self._best, self._weights)
            for s, rehearsal in enumerate(self._rehearsals):
                earned = improvement.whole_episodes(self.actors(), rehearsal).rewards.mean(dim=2)
                least = rehearsal.logged_reward - MAX_SHORTFALL * rehearsal.reward_spread
                self._usable[:, s] = (earned > least).cpu()

    def _update(self, number: int) -> np.ndarray:
        """Gives each member's reward for a step, in its rollouts."""
        # The sources take turns in proportion to their shares, by a sequence that spreads evenly.
        source = int(np.searchsorted(self._shares.cumsum()[:-1], number * 0.618034 % 1, "right"))
        rehearsal, usable, actors = self._rehearsals[source], self._usable[:, source], self.actors()
        generators = [np.random.default_rng([seed, 0x1B, number]) for seed in self.seeds]
        drawn = improvement.draw(rehearsal, self.lambdas, usable.numpy(), generators)
        limit, decay = rehearsal.cost_limit, (1 + math.cos(math.pi * number / self._updates)) / 2
        with torch.enable_grad(), self._on_device():
            prices = (self._integral + COST_GAIN * self._excess).exp() / rehearsal.cost_spread
            found = improvement.gradient(
                actors, rehearsal, drawn, None if limit is None else prices
            )
            slopes = torch.autograd.grad(found.loss, self._weights)
        with torch.no_grad(), self._on_device():
            gradients = [slope.nan_to_num(0, 0, 0).contiguous() for slope in slopes]
            clip(gradients, MAX_GRADIENT)
            rate = IMPROVING_RATE * self.settings.learning_rate * min((number + 1) / WARM_UP, decay)
            moments, count = (self._means, self._squares), torch.tensor(number + 1.0).float()
            adam(self._weights, gradients, *moments, count, rate, MEMORY)
            if limit is not None:
                size = max(abs(limit), 1e-3 * rehearsal.cost_spread)
                self._excess.lerp_(((found.cost - _aim(limit)) / size).clamp(-1, 1).float(), 0.5)
                self._integral.add_(COST_RESET * self._excess).clamp_(-MAX_LOG_PRICE, MAX_LOG_PRICE)
        # The cost still swings about its aim, so the last policy need not be the one to keep.
        if limit is not None and decay < 0.5 and not number % max(self._updates // CONTESTS, 1):
            self._contest()
        return found.reward.cpu().numpy()

    @torch.no_grad()
    def _contest(self) -> None:
        """Keeps the policy if it beats the best so far, which at first is the clone.

        Short rollouts can reward what whole episodes do not, so those have the last word.
        """
        source = int(self._shares.argmax())
        rehearsal, usable, found = self._rehearsals[source], self._usable[:, source].clone(), []
        # The source's own model judges only where no corrected one can.
        usable[:, -1] &= ~usable[:, :-1].any(dim=1)
        latest = [weight.clone() for weight in self._weights]
        for weights in (self._best, latest):
            torch._foreach_copy_(self._weights, weights)
            with self._on_device():
                each = improvement.whole_episodes(self.actors(), rehearsal)
            found.append([(x.mean(dim=2).cpu() * usable).sum(1) / usable.sum(1) for x in each])
        (best_reward, best_cost), (reward, cost) = found
        wins = reward > best_reward
        if rehearsal.cost_limit is not None:
            aim = _aim(rehearsal.cost_limit)
            wins = (cost <= aim) & wins | (best_cost > aim) & (cost < best_cost)
        for best, weight in zip(self._best, latest, strict=True):
            best[wins] = weight[wins]
        self._gained |= wins

    def _on_device(self) -> AbstractContextManager[object]:
        """Threads gain nothing on steps this small."""
        return self._pack.device if self._pack.device.type == "cuda" else threads(1)

    def remarks(self) -> list[str | None]:
        """For each member that has ended as its clone, why."""
        if self.step < self.settings.steps:
            return [None] * len(self)
        both = zip(self._usable.flatten(1).any(dim=1).tolist(), self._gained.tolist(), strict=True)
        return [None if gained else NO_GAIN if usable else NO_MODEL for usable, gained in both]

    def divergence(self) -> list[str | None]:
        finite = torch.stack([w.flatten(1).isfinite().all(dim=1) for w in self._weights]).all(dim=0)
        return [None if whole else "its weights are no longer finite" for whole in finite.tolist()]

    def actors(self) -> Actors:
        return self._pack.actors()

    def save(self, path: Path) -> None:
        files.write(path, self.state())

    def load(self, path: Path) -> None:
        self.restore(path.read_bytes())

    def state(self) -> bytes:
        own = {f"improving:{k}": tensor for k, tensor in enumerate(self._tensors())}
        return save(load(self._pack.state()) | own | {"improving:step": torch.tensor(self.step)})

    def restore(self, state: bytes) -> None:
        stored = load(state)
        self.step = int(stored.pop("improving:step"))
        for k, tensor in enumerate(self._tensors()):
            tensor.copy_(stored.pop(f"improving:{k}"))
        self._pack.restore(save(stored))

    def _tensors(self) -> list[Tensor]:
        own = self._usable, self._excess, self._integral, self._gained
        return [*self._means, *self._squares, *self._best, *own]


def _aim(limit: float) -> float:
    return limit - COST_MARGIN * abs(limit)


def _passed(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline
