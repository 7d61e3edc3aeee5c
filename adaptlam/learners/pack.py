"""The one training loop: K members, each a (λ, seed), in one forward and backward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from adaptlam import files
from adaptlam.data.pair import Pair
from adaptlam.learners.algorithm import AlgorithmFactory, Batch, Blueprint
from adaptlam.learners.cql import make_cql
from adaptlam.learners.feed import Feed, as_tensor
from adaptlam.learners.iql import IQL
from adaptlam.learners.layers import Init
from adaptlam.learners.moments import Mixture
from adaptlam.learners.nets import Architecture
from adaptlam.learners.optimiser import Optimiser
from adaptlam.learners.policy import Actors
from adaptlam.learners.scaler import Scaler
from adaptlam.spec import Spec

ALGORITHMS: dict[str, AlgorithmFactory] = {"cql": make_cql, "iql": IQL}
# No true value exceeds max|r| / (1 − γ). Estimates overshoot it on their way, but not this far.
DIVERGENCE_FACTOR = 10
SMALL_PRODUCT = 2**23


@dataclass(frozen=True)
class Member:
    lam: float
    seed: int
    target_rows: np.ndarray | None = field(default=None, compare=False)
    """The only target rows it trains on, for holding the rest out."""
    source_rows: np.ndarray | None = field(default=None, compare=False)


class Pack:
    """Minimises (1 − λ)·L_target + λ·L_source for every member at once."""

    def __init__(
        self,
        pair: Pair,
        members: Sequence[Member],
        spec: Spec,
        algorithm: AlgorithmFactory | None = None,
    ) -> None:
        self.pair, self.spec, self.device = pair, spec, torch.device(spec.device)
        self.seeds = [member.seed for member in members]
        self.step = 0
        shape = Architecture(pair.layout, spec.hidden, spec.encoder, spec.layer_norm)
        lambdas = [member.lam for member in members]
        mixture = Mixture(pair, lambdas)
        self.scaler = Scaler(shape, len(members))
        self.scaler.fit(mixture, spec.scale_rewards)
        plan = Blueprint(
            Init(self.seeds),
            shape,
            spec,
            _best_constant(mixture, spec.gamma) / self.scaler.reward_scale[:, 0],
        )
        self.algorithm = (algorithm or ALGORITHMS[spec.algo])(plan)
        self._weights = nn.ModuleDict({"scaler": self.scaler, "algorithm": self.algorithm})
        self._weights.to(self.device)
        self._optimiser = Optimiser(self.algorithm)
        self._half = spec.batch_size // 2
        shared = self._half, self.algorithm.noise_size, self.scaler
        self._feeds = (
            Feed(pair.target, 0, self.seeds, [m.target_rows for m in members], *shared),
            Feed(pair.source, 1, self.seeds, [m.source_rows for m in members], *shared),
        )
        self.set_lambdas(lambdas)

    def __len__(self) -> int:
        return len(self.seeds)

    def set_lambdas(self, lambdas: Sequence[float]) -> None:
        """Takes effect at the next step. λ is not part of a checkpoint."""
        if len(lambdas) != len(self) or not all(0 <= lam <= 1 for lam in lambdas):
            raise ValueError(f"Expected {len(self)} values of λ in [0, 1], got {lambdas}.")
        self.lambdas = [float(lam) for lam in lambdas]
        shares = np.array([[1 - lam, lam] for lam in self.lambdas], dtype=np.float32)
        # A half that no member weights adds nothing to any gradient, so it is not computed.
        in_use = [bool(share.any()) for share in shares.T]
        self._feeds_in_use = [feed for feed, used in zip(self._feeds, in_use, strict=True) if used]
        per_sample = np.repeat(shares[:, in_use] / self._half, self._half, axis=1)
        self._sample_weights = as_tensor(per_sample, self.device)

    def train(
        self, steps: int, on_step: Callable[[], object] | None = None
    ) -> dict[str, np.ndarray]:
        """Take gradient steps, and return each loss `[K]` averaged over them."""
        totals: dict[str, Tensor] = {}
        with self._threads():
            for _ in range(steps):
                losses = self.algorithm.losses(self.batch())
                weighted = (torch.stack(list(losses.values())) * self._sample_weights).sum(dim=-1)
                # A sum, so that each member's gradient is the one it would have alone.
                self._optimiser.step(weighted.sum())
                for name, loss in zip(losses, weighted.detach(), strict=True):
                    totals[name] = totals.get(name, 0) + loss
                self.step += 1
                if on_step:
                    on_step()
        return {name: (total / steps).cpu().numpy() for name, total in totals.items()}

    @contextmanager
    def _threads(self) -> Iterator[None]:
        """Threads gain nothing on small layers, and on a busy machine they wait for each other."""
        before = torch.get_num_threads()
        largest = max(parameter.numel() for parameter in self.algorithm.parameters())
        if self.pair.layout.observation_kind != "image" and largest * self._half < SMALL_PRODUCT:
            torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def batch(self) -> Batch:
        """The scaled minibatch of the coming step: the target's half, then the source's."""
        halves = [feed.batch(self.step) for feed in self._feeds_in_use]
        return Batch(*(torch.cat(parts, dim=1) for parts in zip(*halves, strict=True)))

    @torch.no_grad()
    def divergence(self) -> list[str | None]:
        """For each member, why it counts as diverged, or None."""
        finite = [p.flatten(1).isfinite().all(dim=1) for p in self.algorithm.parameters()]
        values = self.algorithm.value(self.batch().observations).abs()
        size = (values * self._sample_weights).sum(dim=1).tolist()
        largest = Mixture(self.pair, self.lambdas).largest(lambda d: np.abs(d.rewards).max())
        scale = self.scaler.reward_scale[:, 0].cpu().numpy()
        bound = np.maximum(largest[:, 0] / scale, 1) / (1 - self.spec.gamma)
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
        """V `[K, M]` at each frame, in the units of the rewards."""
        size = 2048 if self.pair.layout.observation_kind == "vector" else 256
        pieces = []
        with torch.no_grad():
            for start in range(0, len(frames), size):
                raw = as_tensor(frames[start : start + size], self.device)
                pieces.append(self.algorithm.value(self.scaler.observations(raw[None])))
            return (torch.cat(pieces, dim=1) * self.scaler.reward_scale).cpu().numpy()

    def actors(self) -> Actors:
        """The members' current greedy policies. They share the pack's weights."""
        return Actors(self.scaler, self.algorithm.policy_net())

    def see_like(self, other: Scaler) -> None:
        """Scale observations and actions as another pack of this size does."""
        self.scaler.load_state_dict(other.state_dict() | {"reward_scale": self.scaler.reward_scale})
        for feed in self._feeds:
            feed.rescaled()

    def save(self, path: Path) -> None:
        tensors = {f"weights:{k}": v for k, v in self._weights.state_dict().items()}
        tensors |= {f"optimiser:{k}": v for k, v in self._optimiser.state().items()}
        tensors["step:"] = torch.tensor(self.step)
        files.write(path, save(tensors, metadata={"format": "1"}))

    def load(self, path: Path) -> None:
        """Go on from a checkpoint, keeping this pack's λ: a tuner may just have changed it."""
        parts: dict[str, dict[str, Tensor]] = {"weights": {}, "optimiser": {}, "step": {}}
        for key, tensor in load_file(path).items():
            part, name = key.split(":")
            parts[part][name] = tensor
        self._weights.load_state_dict(parts["weights"])
        self._optimiser.load_state(parts["optimiser"])
        self.step = int(parts["step"][""])
        for feed in self._feeds:
            feed.rescaled()


def _best_constant(mixture: Mixture, gamma: float) -> Tensor:
    """Solves c = E[r + γ(1 − terminated)·c]. Starting there saves the steps spent reaching it."""
    reward = mixture.mean(lambda data: data.rewards.mean(dtype=np.float64))
    ending = mixture.mean(lambda data: data.terminated.mean())
    return torch.from_numpy(reward / (1 - gamma * (1 - ending)))[:, 0].float()
