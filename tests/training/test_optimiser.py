"""The actor's own rate, its decay and its delay, against PyTorch's optimiser and scheduler."""

import copy

import pytest
import torch

from tests.training.rig import Learner, same, weights

CASES = [
    ("iql", {"actor_decay": "cosine"}, ("actor", "log_std")),
    ("cql", {"actor_learning_rate": 1e-2}, ("actor", "log_temperature")),
    ("td3bc", {"policy_delay": 3, "actor_decay": "cosine"}, ("actor",)),
]


@pytest.mark.parametrize(("algo", "options", "parts"), CASES)
def test_the_actor_has_an_adam_of_its_own(algo, options, parts):
    pack = Learner(algo, False).pack((0.5, 0), grad_clip=None, **options)
    twin, settings = copy.deepcopy(pack.algorithm), pack.settings
    named = [(name.split(".")[0] in parts, p) for name, p in twin.named_parameters()]
    actor = torch.optim.Adam([p for own, p in named if own], settings.actor_learning_rate or 1e-3)
    rest = torch.optim.Adam([p for own, p in named if not own], 1e-3)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(actor, settings.steps)
    actor.step()
    for step in range(1, 16):
        twin.zero_grad()
        sum(twin.losses(pack.batch()).values()).mean().backward()
        rest.step()
        if step % settings.policy_delay == 0:
            actor.step()
            for target, online in twin.target_networks:
                for old, new in zip(target.parameters(), online.parameters(), strict=True):
                    old.data.lerp_(new.data, settings.target_rate)
        if settings.actor_decay == "cosine":
            decay.step()
        pack.train(1)
    same(pack.algorithm.state_dict(), twin.state_dict(), 2e-5)


def test_decay_and_delay_go_on_from_a_checkpoint(tmp_path):
    learner, options = Learner("td3bc", False), CASES[2][1]
    learner.pack((0.5, 0), steps=5, **options).save(tmp_path / "pack")
    resumed = learner.pack((0.5, 0), **options)
    resumed.load(tmp_path / "pack")
    resumed.train(9)
    same(weights(resumed), weights(learner.pack((0.5, 0), steps=14, **options)))
