"""Learning the image encoders, and encoding every frame with them.

An encoder learns to tell, from a frame, the logged action and the rewards soon after. It is then
frozen, so a pack trains on short vectors. There is one for the target alone, one for a mix and one
for the source alone, so that a dataset with no weight teaches a policy nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor
from torch.nn import functional

from adaptlam.data.pair import Layout, Pair
from adaptlam.data.transitions import Transitions
from adaptlam.networks import attention, whitening
from adaptlam.networks.memory import as_tensor
from adaptlam.networks.torch_state import exact_convolutions
from adaptlam.settings.groups import LearnerSettings

MAX_STEPS, BATCH = 1000, 48
# Small data is seen this many times at most.
MAX_PASSES = 8
# The λ of each encoder. The mix's goes on from the source's, for this share of its steps.
LAMBDAS, MIXED_STEPS = (0.0, 0.5, 1.0), 0.15
RATE, HEAD_RATE = 1e-2, 3e-3
HIDDEN, DROPOUT = 64, 0.2
REWARD_DECAY, MOTION_WEIGHT = 0.7, 0.3
MAX_FRAMES, PIECE = 6000, 128
# Added to the variance of a pooled map and of its components, so that what hardly varies in the
# data is not magnified in a new scene.
MAP_FLOOR, COMPONENT_FLOOR = 0.01, 0.1


def place_of(lam: float) -> int:
    """Which of `LAMBDAS` has the encoder for this λ."""
    return 0 if lam == 0 else 2 if lam == 1 else 1


def lacks_features(pair: Pair, settings: LearnerSettings) -> bool:
    """Whether these settings train on features that the pair has yet to be given."""
    image = pair.layout.observation_kind == "image"
    return image and settings.encoder == "learned" and pair.encoders is None


def with_features(pair: Pair, settings: LearnerSettings) -> Pair:
    if not lacks_features(pair, settings):
        return pair
    weights = fit(pair, settings)
    target, source = (
        encoded(data, weights, settings.device) for data in (pair.target, pair.source)
    )
    return replace(pair, target=target, source=source, encoders=weights)


def fit(pair: Pair, settings: LearnerSettings) -> np.ndarray:
    """For each of `LAMBDAS`, the flat weights that `attention.encode` takes."""
    target, source = pair.target, pair.source
    with exact_convolutions():
        alone, other = (_Learner(pair.layout, settings) for _ in range(2))
        of_target = alone.train([target], _steps(target))
        of_source = other.train([source], _steps(source))
        mixed = other.train([target, source], math.ceil(MIXED_STEPS * _steps(target, source)))
    return torch.stack([of_target, mixed, of_source]).cpu().numpy()


def _steps(*parts: Transitions) -> int:
    return min(MAX_STEPS, math.ceil(MAX_PASSES * sum(map(len, parts)) / BATCH))


def encoded(data: Transitions, weights: np.ndarray, device: str) -> Transitions:
    flats = as_tensor(weights, torch.device(device))
    found = np.empty((len(data.frames), len(flats), attention.SIZE), np.float32)
    with exact_convolutions():
        for start in range(0, len(found), PIECE):
            piece = as_tensor(data.frames[start : start + PIECE], flats.device)
            for k, flat in enumerate(flats):
                found[start : start + PIECE, k] = attention.encode(piece, flat).cpu().numpy()
    return replace(data, features=found)


class _Examples:
    """Frames, their successors, and what the encoder learns to predict from them."""

    def __init__(self, parts: Sequence[Transitions], device: torch.device) -> None:
        self._parts, self._device = parts, device
        actions = np.concatenate([data.actions for data in parts])
        soon = np.concatenate([_rewards_soon(data) for data in parts])
        self._actions = as_tensor(actions if actions.ndim == 1 else _standard(actions), device)
        self._soon = as_tensor(_standard(soon), device)
        self._starts = np.cumsum([0, *map(len, parts[:-1])])

    def draw(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As many rows of each part."""
        rows = [rng.integers(len(data), size=BATCH // len(self._parts)) for data in self._parts]
        drawn = list(zip(self._parts, rows, strict=True))
        now = np.concatenate([data.frames[data.frame_index[own]] for data, own in drawn])
        then = np.concatenate([data.frames[data.next_frame_index[own]] for data, own in drawn])
        joined = as_tensor((rows + self._starts[:, None]).ravel(), self._device)
        frames, changed = (as_tensor(x, self._device) for x in (now, now != then))
        moved = functional.adaptive_max_pool2d(changed[..., 0].float(), attention.GRID)
        return frames, moved, self._actions[joined], self._soon[joined]


def _rewards_soon(data: Transitions) -> np.ndarray:
    """Discounted sums of the rewards' signs, to the end of each episode."""
    signs = np.sign(data.rewards - np.median(data.rewards))
    episodes = np.split(signs, np.flatnonzero(np.diff(data.episode_ids)) + 1)
    return np.concatenate([lfilter([1], [1, -REWARD_DECAY], own[::-1])[::-1] for own in episodes])


def _standard(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return ((values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)).astype(np.float32)


def _initial(
    shapes: dict[str, tuple[int, ...]], rng: np.random.Generator, device: torch.device
) -> dict[str, Tensor]:
    found = {}
    for name, shape in shapes.items():
        matrix = f"{name}_bias" in shapes
        values = rng.uniform(-1, 1, shape) * matrix / math.sqrt(math.prod(shape[1:]))
        found[name] = as_tensor(values.astype(np.float32), device).requires_grad_()
    return found


class _Learner:
    def __init__(self, layout: Layout, settings: LearnerSettings) -> None:
        self._layout, self._device = layout, torch.device(settings.device)
        self._rng = np.random.default_rng([settings.seed, 0xFEA7])
        self._shapes, outputs = attention.shapes(layout.observation_shape), layout.action_size + 1
        trained = {k: v for k, v in self._shapes.items() if not k.startswith(("local", "scene"))}
        head = {"hidden": (HIDDEN, attention.POOLED), "hidden_bias": (HIDDEN,)}
        head |= {"out": (outputs, HIDDEN), "out_bias": (outputs,)}
        self._w, self._head = (_initial(part, self._rng, self._device) for part in (trained, head))

    def train(self, parts: Sequence[Transitions], steps: int) -> Tensor:
        """Go on learning, from datasets of equal weight, and return the flat weights."""
        w, head, rng, examples = self._w, self._head, self._rng, _Examples(parts, self._device)
        groups = [{"params": [*x.values()], "lr": lr} for x, lr in ((w, RATE), (head, HEAD_RATE))]
        adam = torch.optim.Adam(groups, fused=True)
        decay = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min(1, 2 * (1 - step / steps)))
        # CUDA's kernel sizes the bias's gradient from the weight, so there must be one.
        mean, variance, ones = (
            w["first_bias"].new_full((attention.CHANNELS,), x) for x in (0, 1, 1)
        )
        for step in range(steps):
            frames, moved, actions, soon = examples.draw(rng)
            # The bias comes after the normalisation, and the two are folded together at the end.
            first = attention.first_layer(frames, w["first"])
            first = functional.batch_norm(
                first, mean, variance, ones, w["first_bias"], True, max(1 / (step + 1), 0.05)
            )
            pooled, where = attention.pool(first, w)
            kept = as_tensor(rng.random(pooled.shape, np.float32) > DROPOUT, self._device)
            loss = _prediction_loss(pooled, kept, head, actions, soon, self._layout)
            # The agent is among the pixels that change, which tells the network where to look.
            on_motion = (where * moved).sum(dim=(1, 2)) + (moved.amax(dim=(1, 2)) == 0)
            adam.zero_grad()
            (loss - MOTION_WEIGHT * (on_motion + 1e-4).log().mean()).backward()
            adam.step()
            decay.step()
        found, scale = {name: x.detach() for name, x in w.items()}, (variance + 1e-5).rsqrt()
        found["first"] = found["first"] * scale[:, None, None, None]
        found["first_bias"] = found["first_bias"] - mean * scale
        found |= _projections(parts, found)
        return torch.cat([found[name].flatten() for name in self._shapes])


def _prediction_loss(
    pooled: Tensor,
    kept: Tensor,
    head: attention.Weights,
    actions: Tensor,
    soon: Tensor,
    layout: Layout,
) -> Tensor:
    x = functional.batch_norm(pooled, None, None, training=True, eps=1e-3) * kept / (1 - DROPOUT)
    x = functional.linear(x, head["hidden"], head["hidden_bias"]).relu()
    out = functional.linear(x, head["out"], head["out_bias"])
    for_actions = functional.cross_entropy if layout.discrete else functional.mse_loss
    return for_actions(out[:, 1:], actions) + 0.5 * functional.mse_loss(out[:, 0], soon)


def _projections(parts: Sequence[Transitions], w: attention.Weights) -> dict[str, Tensor]:
    pooled, small = [], []
    for data in parts:
        chosen = data.frames[:: math.ceil(len(data.frames) * len(parts) / MAX_FRAMES)]
        for piece in as_tensor(chosen, w["first"].device).split(PIECE):
            first = attention.first_layer(piece, w["first"], w["first_bias"])
            pooled.append(attention.pool(first, w)[0])
            small.append(whitening.thumbnails(piece))
    maps = torch.cat(pooled)
    scale = (maps.var(dim=0, correction=0) + MAP_FLOOR).rsqrt()
    # The maps are whitened only half-way, so that their main components still stand out.
    local, local_bias = _components(maps * scale, attention.LOCAL, COMPONENT_FLOOR, 0.25)
    scene, scene_bias = _components(torch.cat(small), attention.SCENE, whitening.FLOOR, 0.5)
    return {
        "local": local * scale,
        "local_bias": local_bias,
        "scene": scene,
        "scene_bias": scene_bias,
    }


def _components(x: Tensor, count: int, floor: float, power: float) -> tuple[Tensor, Tensor]:
    """The matrix and bias that give the first principal components, with a mean square near 1.

    Each is divided by its variance to this `power`.
    """
    mean = x.mean(dim=0)
    variances, axes = torch.linalg.eigh(((x - mean).T @ (x - mean) / len(x)).double())
    variances, axes = variances.flip(0)[:count].clamp(min=0) + floor, axes.flip(1)[:, :count]
    gains = variances**-power
    gains /= (variances * gains**2).mean().sqrt()
    matrix = functional.pad((axes * gains).T.float(), (0, 0, 0, count - len(gains)))
    return matrix, -matrix @ mean
