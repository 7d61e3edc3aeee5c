"""Should a pack's convolutions be looped over members, or run as one grouped convolution?

Times a forward and backward pass of each encoder's layers on one thread, in ms per member.
"""

import json
import time
from pathlib import Path

import torch
from torch.nn import functional

MEMBERS, BATCH, REPEATS = 4, 64, 5
# Input channels, output channels, kernel, stride and input side.
LAYERS = {
    "nature": [(3, 32, 8, 4, 64), (32, 64, 4, 2, 15), (64, 64, 3, 1, 6)],
    "impala": [(3, 16, 3, 1, 64), (16, 16, 3, 1, 32), (16, 32, 3, 1, 32), (32, 32, 3, 1, 16)],
}


def seconds(layer, groups):
    inputs, outputs, kernel, stride, side = layer
    last = torch.channels_last
    x = torch.randn(BATCH, groups * inputs, side, side).to(memory_format=last)
    weight = torch.randn(groups * outputs, inputs, kernel, kernel).to(memory_format=last)
    x.requires_grad_(inputs > 3)
    weight.requires_grad_()
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        y = functional.conv2d(x, weight, stride=stride, groups=groups)
        y.backward(y.detach())
        times.append(time.process_time() - started)
    return min(times) / groups


def main():
    torch.set_num_threads(1)
    results = {
        name: {
            way: round(1000 * sum(seconds(layer, groups) for layer in layers), 1)
            for way, groups in (("looped_ms", 1), ("grouped_ms", MEMBERS))
        }
        for name, layers in LAYERS.items()
    }
    print(results)
    path = Path(__file__).parent / "results" / "convolutions.json"
    path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
