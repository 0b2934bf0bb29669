"""Each input's share of a network's raw output, propagated back layer by layer with Captum."""

import copy
import warnings

import torch
from captum.attr import LRP, DeepLift
from captum.attr._utils.lrp_rules import EpsilonRule, IdentityRule
from torch import Tensor, nn

from mvakit.arrays import Array, Float32
from mvakit.methods.nets.layers import Maxout
from mvakit.methods.nets.training import as_tensor, blocks, outputs

_PASSIVE = (nn.Identity, nn.modules.dropout._DropoutNd)
_ELEMENTWISE = (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU, nn.Softplus)


def propagate(
    network: nn.Module, x: Float32, rule: str, column: Array | None = None
) -> tuple[Array, Array]:
    """The relevances for one output of each event, its largest by default, and the baseline.

    `rescale` follows differences from the reference event, whose scaled inputs are all 0, and the
    baseline is that event's output. `epsilon` follows the activations themselves, and the
    baseline is what the biases take.
    """
    raw = outputs(network, x)
    target = raw.argmax(1) if column is None else as_tensor(column).long()
    explain = _rescale if rule == "rescale" else _epsilon
    with warnings.catch_warnings(action="ignore"):  # Captum announces its hooks
        parts = [
            explain(_copied(network), as_tensor(x[rows]).clone().requires_grad_(), target[rows])
            for rows in blocks(x)
        ]
    values = torch.cat(parts).detach().double()
    if rule == "rescale":
        baseline = outputs(network, 0 * x[:1])[0, target].double()
    else:
        baseline = raw.gather(1, target[:, None])[:, 0] - values.sum(1)
    return values.numpy(), baseline.numpy()


def _copied(network: nn.Module) -> nn.Module:
    """Captum attaches hooks, and needs every layer's input left as it was."""
    network = copy.deepcopy(network).eval()
    for layer in network.modules():
        if hasattr(layer, "inplace"):
            layer.inplace = False  # type: ignore[assignment]
    return network


def _rescale(network: nn.Module, x: Tensor, target: Tensor) -> Tensor:
    return DeepLift(network).attribute(x, torch.zeros_like(x), target=target)


class _Through(nn.Module):
    """A layer that hands each unit's relevance on unchanged.

    Captum ignores the rule of a `ReLU` or `Tanh` that it recognises, and attaches its hooks in the
    wrong order to a layer that returns its input itself. So the layer is hidden, and copied.
    """

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.function = layer.forward

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x).clone()


def _epsilon(network: nn.Module, x: Tensor, target: Tensor) -> Tensor:
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, _PASSIVE + _ELEMENTWISE):
                setattr(parent, name, _Through(layer))
        if isinstance(parent, Maxout):  # as one layer, whose larger input takes everything
            del parent.excess
            parent.excess = torch.relu  # type: ignore[assignment]
    for layer in network.modules():
        if not list(layer.children()):
            layer.rule = IdentityRule() if isinstance(layer, _Through) else EpsilonRule()
    return LRP(network).attribute(x, target=target)
