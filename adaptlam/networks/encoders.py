"""Encoders: scaled observations `[K, B, ...]` to features `[K, B, size]`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from adaptlam.data.pair import Layout
from adaptlam.errors import InputError
from adaptlam.networks import attention, signals, whitening
from adaptlam.networks.layers import Conv, Init
from adaptlam.settings.fields import EncoderName

NATURE_SMALLEST_SIDE = 36


class Encoder(nn.Module):
    """Vectors are their own features."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, observations: Tensor) -> Tensor:
        return observations


class ImageEncoder(Encoder):
    def forward(self, observations: Tensor) -> Tensor:
        # Members go one by one: on a CPU a grouped convolution is slower
        # (experiments/convolutions.py).
        maps = [self.convolve(x.permute(0, 3, 1, 2), k) for k, x in enumerate(observations)]
        return torch.stack([x.permute(0, 2, 3, 1).flatten(1) for x in maps])

    def convolve(self, x: Tensor, member: int) -> Tensor:
        raise NotImplementedError


class Nature(ImageEncoder):
    """The three convolutions of DQN (Mnih et al., 2015)."""

    def __init__(self, init: Init, height: int, width: int, channels: int) -> None:
        layers = []
        for outputs, kernel, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            layers.append(Conv(init, channels, outputs, kernel, stride))
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
            channels = outputs
        super().__init__(height * width * channels)
        self.layers = nn.ModuleList(layers)

    def convolve(self, x: Tensor, member: int) -> Tensor:
        for layer in self.layers:
            x = layer(x, member).relu_()
        return x


class _ImpalaStage(nn.Module):
    def __init__(self, init: Init, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = Conv(init, inputs, outputs, 3, padding=1)
        self.first = nn.ModuleList(Conv(init, outputs, outputs, 3, padding=1) for _ in range(2))
        self.second = nn.ModuleList(Conv(init, outputs, outputs, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor, member: int) -> Tensor:
        x = functional.max_pool2d(self.entry(x, member), 3, stride=2, padding=1)
        for first, second in zip(self.first, self.second, strict=True):
            x = x + second(first(x.relu(), member).relu_(), member)
        return x


class Impala(ImageEncoder):
    """Three stages of a convolution, a max-pool and two residual blocks (Espeholt et al., 2018)."""

    def __init__(self, init: Init, height: int, width: int, channels: int) -> None:
        stages = []
        for outputs in (16, 32, 32):
            stages.append(_ImpalaStage(init, channels, outputs))
            height, width, channels = (height + 1) // 2, (width + 1) // 2, outputs
        super().__init__(height * width * channels)
        self.stages = nn.ModuleList(stages)

    def convolve(self, x: Tensor, member: int) -> Tensor:
        for stage in self.stages:
            x = stage(x, member)
        return x.relu()


def check_encoder(layout: Layout, name: EncoderName) -> None:
    if layout.observation_kind != "image" or name != "nature":
        return
    height, width, _ = layout.observation_shape
    if min(height, width) < NATURE_SMALLEST_SIDE:
        raise InputError(
            f"The images are {height}×{width}, and the nature encoder needs "
            f"{NATURE_SMALLEST_SIDE} pixels a side. Pass --encoder impala."
        )


def make_encoder(init: Init, layout: Layout, name: EncoderName) -> Encoder:
    if layout.observation_kind == "state":
        return Encoder(layout.states)
    if layout.observation_kind == "vector":
        return Encoder(signals.shape(layout)[1])
    # With these two, the scaler has done the work.
    if name == "learned":
        return Encoder(attention.SIZE)
    if name == "whitened":
        return Encoder(whitening.thumbnail_size(layout.observation_shape))
    check_encoder(layout, name)
    return {"nature": Nature, "impala": Impala}[name](init, *layout.observation_shape)
