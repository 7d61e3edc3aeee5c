"""The written-out backward pass, against autograd on ordinary layers."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from adaptlam.networks import perceptron
from adaptlam.networks.layers import MLP, Init


def plain(mlp, x):
    for layer in mlp.hidden:
        x = x @ layer.weight + layer.bias
        x = (functional.layer_norm(x, x.shape[-1:]) if mlp.layer_norm else x).relu()
    return x @ mlp.last.weight + mlp.last.bias


def case(outputs, layer_norm, hidden=(8, 6)):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, 11, 3, generator=generator, requires_grad=True)
    mlp = MLP(Init([0, 1]), 3, hidden, outputs, layer_norm)
    return mlp, x, torch.randn(2, 11, outputs, generator=generator)


@pytest.mark.parametrize("tile_rows", [4, 512])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize(("hidden", "outputs"), [((8,), 4), ((8, 6, 5), 1)])
def test_outputs_and_gradients(hidden, outputs, layer_norm, tile_rows, monkeypatch):
    monkeypatch.setattr(perceptron, "TILE_BYTES", 0)
    monkeypatch.setattr(perceptron, "MIN_TILE_ROWS", tile_rows)
    mlp, x, pull = case(outputs, layer_norm, hidden)
    ours, theirs, inputs = mlp(x), plain(mlp, x), [x, *mlp.parameters()]
    assert_close(ours, theirs)
    assert_close(torch.autograd.grad(ours, inputs, pull), torch.autograd.grad(theirs, inputs, pull))
    with torch.no_grad():
        assert_close(mlp(x), theirs)


def test_frozen_weights_pass_the_gradient_on_and_take_none():
    mlp, x, pull = case(1, True)
    mlp(x, frozen=True).backward(pull)
    assert_close(x.grad, torch.autograd.grad(plain(mlp, x), x, pull)[0])
    assert all(parameter.grad is None for parameter in mlp.parameters())


@pytest.mark.parametrize("layer_norm", [False, True])
def test_bf16_rounds_the_hidden_layers_but_not_a_large_output(layer_norm):
    mlp, x, pull = case(1, layer_norm)
    with torch.no_grad():
        mlp.last.bias += 1000.3
    with torch.autocast("cpu", torch.bfloat16):
        ours = mlp(x)
    theirs, inputs = plain(mlp, x), [x, *mlp.parameters()]
    assert 0 < (ours - theirs).abs().max() < 0.03
    found, exact = (torch.autograd.grad(y, inputs, pull) for y in (ours, theirs))
    assert all((a - b).norm() < 0.1 * b.norm() for a, b in zip(found, exact, strict=True))
