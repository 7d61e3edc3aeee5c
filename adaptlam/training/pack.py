"""The one training loop: K members, each a candidate and a seed, trained together."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from adaptlam import files
from adaptlam.data.mixing import concatenate
from adaptlam.data.pair import Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks.layers import Init
from adaptlam.networks.memory import as_tensor, room
from adaptlam.networks.moments import Mixture
from adaptlam.networks.nets import Architecture, PolicyNet
from adaptlam.networks.scaler import Scaler
from adaptlam.networks.torch_state import exact_convolutions, threads
from adaptlam.settings.groups import LearnerSettings
from adaptlam.training.algorithms.base import AlgorithmFactory, AlgorithmSetup, Batch
from adaptlam.training.algorithms.registry import algorithm_for
from adaptlam.training.features import place_of, with_features
from adaptlam.training.group import GraphMemory, Group, PolicyAverage, divide, member_bytes, view
from adaptlam.training.policies.policy import Actors, draws_by_rule
from adaptlam.training.sampler import DeviceData, Sampler, batches, blocks

# No true value exceeds max|r| / (1 − γ). Estimates overshoot it on their way, but not this far.
DIVERGENCE_FACTOR = 10
SMALL_PRODUCT = 2**23
# Past this much for each thread, a group loses more to the cache than it saves in Python.
CPU_GROUP_BYTES = 2**25
# The backward pass and the samples need room too.
GPU_GROUP_SHARE = 0.25


@dataclass(frozen=True)
class Member:
    """A candidate, as the data that it trains on and their weights, and a seed."""

    lam: float
    seed: int
    target_rows: np.ndarray | None = field(default=None, compare=False)
    """The only target rows it trains on, for holding the rest out."""
    source_rows: np.ndarray | None = field(default=None, compare=False)
    source: Transitions | None = field(default=None, compare=False)
    """What its method has made of the source. None is the pair's source."""
    actor_lam: float | None = None
    """The source's weight in the actor's losses. None is λ, and follows it when it is set."""

    @property
    def scaling_lam(self) -> float:
        """A dataset that only the actor uses must count too, or its actions may be out of reach."""
        if self.actor_lam is None or 0 < self.lam < 1:
            return self.lam
        return (self.lam + self.actor_lam) / 2


class Pack:
    """Minimises (1 − λ)·L_target + λ·L_source for every member at once."""

    def __init__(
        self,
        pair: Pair,
        members: Sequence[Member],
        settings: LearnerSettings,
        algorithm: AlgorithmFactory | None = None,
    ) -> None:
        """`algorithm` builds the networks and losses, in place of the one that `settings` names."""
        pair = with_features(pair, settings)
        self.pair, self.settings, self.device = pair, settings, torch.device(settings.device)
        self.seeds = [member.seed for member in members]
        self._actor_lams = [member.actor_lam for member in members]
        self.step = 0
        shape = Architecture(pair.layout, settings.hidden, settings.encoder, settings.layer_norm)
        lambdas = [member.lam for member in members]
        self._sources = [member.source or pair.source for member in members]
        mixture = Mixture(pair, lambdas, self._sources)
        self.scaler = Scaler(shape, len(members))
        for_scaling = Mixture(pair, [member.scaling_lam for member in members], self._sources)
        self.scaler.fit(for_scaling, settings.scale_rewards)
        if shape.learned and pair.encoders is not None:
            own = pair.encoders[[place_of(member.scaling_lam) for member in members]]
            self.scaler.encoder[:] = as_tensor(own, self.scaler.encoder.device)
        setup = AlgorithmSetup(
            Init(self.seeds),
            shape,
            settings,
            _best_constant(mixture, settings.gamma) / self.scaler.reward_scale[:, 0],
        )
        self.algorithm = (algorithm or algorithm_for(settings.algo, pair.layout))(setup)
        if settings.max_change:
            limits = torch.tensor(settings.max_change) / self.scaler.action_radius
            self.algorithm.policy_net().get_buffer("max_move")[:] = limits
        self._weights = nn.ModuleDict({"scaler": self.scaler, "algorithm": self.algorithm})
        self._mean_policy: PolicyNet | None = None
        self._averaged_from = settings.steps - round((settings.average_last or 0) * settings.steps)
        if self._averaged_from < settings.steps:
            self._mean_policy = copy.deepcopy(self.algorithm.policy_net()).requires_grad_(False)
            self._weights["mean_policy"] = self._mean_policy
        self._weights.to(self.device)
        self._graph_memory = GraphMemory() if self.device.type == "cuda" else None
        self._groups = self._divide(members)
        self.set_lambdas(lambdas)

    def _divide(self, members: Sequence[Member]) -> list[tuple[slice, Group]]:
        share, noise_size = self.settings.gpus_per_trial or 1, self.algorithm.noise_size
        target = DeviceData(self.pair.target, 0, self.scaler, share, self.pair.encoders)
        joined, source_rows = _joined_sources(self._sources, members)
        source = DeviceData(joined, 1, self.scaler, share, self.pair.encoders)

        def samplers(part: slice, size: int) -> list[Sampler]:
            shared, seeds = (size, noise_size, view(self.scaler, part)), self.seeds[part]
            return [
                Sampler(target, seeds, [member.target_rows for member in members[part]], *shared),
                Sampler(source, seeds, source_rows[part], *shared),
            ]

        parts = [slice(0, 1)]
        if len(self) > 1:
            sample = next(batches(samplers(slice(1), 1)[:1], range(1)))
            if self.device.type == "cuda":
                budget = GPU_GROUP_SHARE * room(self.device, share)
            else:
                budget = CPU_GROUP_BYTES * self._thread_count()
            parts = divide(len(self), int(budget / member_bytes(self.algorithm, sample)))
        half = self.settings.batch_size // 2
        return [(part, self._group(part, samplers(part, half))) for part in parts]

    def _group(self, part: slice, samplers: list[Sampler]) -> Group:
        algorithm, average = view(self.algorithm, part), None
        if self._mean_policy:
            mean = view(self._mean_policy, part)
            average = PolicyAverage(mean, algorithm.policy_net(), self._averaged_from)
        return Group(algorithm, samplers, average, self._graph_memory)

    def __len__(self) -> int:
        return len(self.seeds)

    def set_lambdas(self, lambdas: Sequence[float]) -> None:
        """Takes effect at the next step. λ is not part of a checkpoint."""
        if len(lambdas) != len(self) or not all(0 <= lam <= 1 for lam in lambdas):
            raise ValueError(f"Expected {len(self)} values of λ in [0, 1], got {lambdas}.")
        self.lambdas = [float(lam) for lam in lambdas]
        both = zip(self.lambdas, self._actor_lams, strict=True)
        for_actor = [lam if own is None else own for lam, own in both]
        for part, group in self._groups:
            group.weigh(self.lambdas[part], for_actor[part])

    def train(
        self,
        steps: int,
        advance: Callable[[int], object] | None = None,
        deadline: float | None = None,
    ) -> dict[str, np.ndarray]:
        """Take gradient steps, and return each loss `[K]` averaged over them.

        It takes fewer if `time.monotonic` passes `deadline`.
        """
        start = self.step
        with threads(self._thread_count()), exact_convolutions():
            # A group takes a block of steps in a row, while its weights are in the cache.
            for block in blocks(start, start + steps, deadline):
                for _, group in self._groups:
                    group.train(block)
                self.step = block.stop
                if advance:
                    advance(len(block))
        totals, steps = [group.take_losses() for _, group in self._groups], self.step - start
        return {name: np.concatenate([t[name] for t in totals]) / steps for name in totals[0]}

    def _thread_count(self) -> int:
        """Threads gain nothing on small layers, and on a busy machine they wait for each other."""
        largest = max(parameter.numel() for parameter in self.algorithm.parameters())
        small = largest * self.settings.batch_size // 2 < SMALL_PRODUCT
        image = self.pair.layout.observation_kind == "image" and not self.scaler.learned
        return 1 if small and not image else torch.get_num_threads()

    def batch(self) -> Batch:
        """The scaled minibatch of the coming step: the target's half, then the source's."""
        coming = range(self.step, self.step + 1)
        found = [next(batches(group.samplers, coming)) for _, group in self._groups]
        return Batch._make(map(torch.cat, zip(*found, strict=True)))

    @torch.no_grad()
    def divergence(self) -> list[str | None]:
        """For each member, why it counts as diverged, or None."""
        finite = [p.flatten(1).isfinite().all(dim=1) for p in self.algorithm.parameters()]
        size = torch.cat([group.value_size(self.step) for _, group in self._groups]).tolist()
        largest = Mixture(self.pair, self.lambdas, self._sources).largest(
            lambda data: max(data.rewards.max(), -data.rewards.min())
        )
        scale = self.scaler.reward_scale[:, 0].cpu().numpy()
        bound = np.maximum(largest[:, 0] / scale, 1) / (1 - self.settings.gamma)
        reasons: list[str | None] = []
        for k, whole in enumerate(torch.stack(finite).all(dim=0).tolist()):
            if not whole or not np.isfinite(size[k]):
                reasons.append("its weights or values are no longer finite")
            elif size[k] > DIVERGENCE_FACTOR * bound[k]:
                ratio = size[k] / bound[k]
                reasons.append(f"its values are {ratio:.3g} times the largest possible return")
            else:
                reasons.append(None)
        return reasons

    def values(self, frames: np.ndarray) -> np.ndarray:
        """V `[K, M]` at each frame, as `past.stacked` gives them, in the units of the rewards."""
        size = 2048 if self.pair.layout.observation_kind == "vector" else 256
        pieces = []
        with torch.no_grad():
            for start in range(0, len(frames), size):
                raw = as_tensor(frames[start : start + size], self.device)
                pieces.append(self.algorithm.value(self.scaler.observations(raw[None])))
            return (torch.cat(pieces, dim=1) * self.scaler.reward_scale).cpu().numpy()

    def actors(self) -> Actors:
        """The members' policies, averaged once that has begun. They share its weights."""
        mean = self._mean_policy if self.step > self._averaged_from else None
        drawn = draws_by_rule(self.settings.act, self.pair.layout)
        return Actors(self.scaler, mean or self.algorithm.policy_net(), drawn)

    def copy_input_scaling(self, other: Scaler) -> None:
        """Scale observations and actions as another pack of this size does."""
        self.scaler.load_state_dict(other.state_dict() | {"reward_scale": self.scaler.reward_scale})
        for _, group in self._groups:
            group.rescaled()

    def save(self, path: Path) -> None:
        files.write(path, self.state())

    def load(self, path: Path) -> None:
        self.restore(path.read_bytes())

    def state(self) -> bytes:
        tensors = {f"weights:{k}": v for k, v in self._weights.state_dict().items()}
        moments = [group.optimiser.moments() for _, group in self._groups]
        tensors |= {f"optimiser:{k}": torch.cat([m[k] for m in moments]) for k in moments[0]}
        tensors["step:"] = torch.tensor(self.step)
        return save(tensors, metadata={"format": "1"})

    def restore(self, state: bytes) -> None:
        """Go on from a checkpoint, keeping this pack's λ: a tuner may just have changed it."""
        parts: dict[str, dict[str, Tensor]] = {"weights": {}, "optimiser": {}, "step": {}}
        for key, tensor in load(state).items():
            part, name = key.split(":")
            parts[part][name] = tensor
        self._weights.load_state_dict(parts["weights"])
        self.step = int(parts["step"][""])
        for members, group in self._groups:
            for name, moment in group.optimiser.moments().items():
                moment.copy_(parts["optimiser"][name][members])
            group.optimiser.steps.fill_(self.step)
            group.rescaled()


def _joined_sources(
    sources: Sequence[Transitions], members: Sequence[Member]
) -> tuple[Transitions, list[np.ndarray | None]]:
    """The members' distinct sources as one dataset, and the rows of it that each draws from."""
    distinct = list(dict.fromkeys(sources))
    if len(distinct) == 1:
        return distinct[0], [member.source_rows for member in members]
    rows = np.split(np.arange(sum(map(len, distinct))), np.cumsum(list(map(len, distinct))))
    own = (rows[distinct.index(source)] for source in sources)
    return concatenate(distinct), [
        whole if member.source_rows is None else whole[member.source_rows]
        for whole, member in zip(own, members, strict=True)
    ]


def _best_constant(mixture: Mixture, gamma: float) -> Tensor:
    """Solves c = E[r + γ(1 − terminated)·c]. Starting there saves the steps spent reaching it."""
    reward = mixture.mean(lambda data: data.rewards.mean(dtype=np.float64))
    ending = mixture.mean(lambda data: data.terminated.mean())
    return torch.from_numpy(reward / (1 - gamma * (1 - ending)))[:, 0].float()
