"""The model learner: clone the logged controller, then improve it through a model of the plant.

Its loss is (1 − λ)·L_target + λ·L_source, where the first is lost return in the corrected models,
and the second in the sources' own.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from adaptlam import files
from adaptlam.data.pair import Pair
from adaptlam.dynamics.rehearsal import Rehearsal
from adaptlam.networks.adam import adam
from adaptlam.networks.torch_state import threads
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training import improvement
from adaptlam.training.optimiser import clip
from adaptlam.training.pack import Member, Pack
from adaptlam.training.policies.policy import Actors

# The share of the steps that clone, their rate in learning rates, and the source's weight in them.
CLONING, CLONING_RATE, CLONING_LAMBDA = 0.3, 5, 0.5
# An update counts as one step for this many steps of its rollouts, so that time follows `steps`.
ROLLOUT_STEPS_PER_STEP = 5
RATE, MEMORY = 2, 0.95


class ModelPack:
    def __init__(self, pair, members, settings, rehearsals):
        self.pair, self.settings, self.step = pair, settings, 0
        self.seeds, self.lambdas = [m.seed for m in members], [m.lam for m in members]
        self._cloned = max(round(CLONING * settings.steps), 1)
        rate = CLONING_RATE * settings.learning_rate
        cloning = {"algo": "bc", "steps": self._cloned, "actor_learning_rate": rate, "actor_decay": "cosine", "average_last": 0}
        self._pack = Pack(pair, [replace(m, lam=CLONING_LAMBDA) for m in members], settings.model_copy(update=cloning))
        self.rehearsal = rehearsals[0]

    def actors(self):
        return self._pack.actors()

    def clone(self):
        self._pack.train(self._cloned)

    def improve(self, log=None):
        r, actors = self.rehearsal, self.actors()
        count = (self.settings.steps - self._cloned) * ROLLOUT_STEPS_PER_STEP // r.steps
        weights = list(actors.net.parameters())
        means, squares = ([torch.zeros_like(w) for w in weights] for _ in range(2))
        members = [np.arange(len(r.model.weights))] * len(self.seeds)
        for k in range(count):
            d = improvement.draw(r, self.lambdas, members, [np.random.default_rng([s, k]) for s in self.seeds])
            g = improvement.gradient(actors, r, d, None)
            grads = [x.contiguous() for x in torch.autograd.grad(g.loss, weights)]
            clip(grads, 1e-3)
            rate = RATE * self.settings.learning_rate * (1 + math.cos(math.pi * k / count)) / 2 * min(1, (k+1)/5)
            with torch.no_grad():
                adam(weights, grads, means, squares, torch.tensor(k + 1.0), rate, MEMORY)
            if log is not None:
                log.append(g.reward.numpy())
