"""Small shifts of the inputs, chosen to mislead a network or at random.

`reach` is how far each value may move: 0 for a missing value and for the flag that marks one.
"""

import torch
from torch import Tensor, nn

from mvakit.methods.nets.losses import wrongness

_PGD_STEPS = 8


def fgsm(network: nn.Module, x: Tensor, y: Tensor, reach: Tensor) -> Tensor:
    """One full step along the sign of the gradient (Goodfellow et al., arXiv:1412.6572)."""
    x = x.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(wrongness(network(x), y).sum(), x)
    return x.detach() + reach * gradient.sign()


def pgd(network: nn.Module, x: Tensor, y: Tensor, reach: Tensor) -> Tensor:
    """Several shorter steps, each brought back within reach (Madry et al., arXiv:1706.06083)."""
    moved = x
    for _ in range(_PGD_STEPS):
        moved = fgsm(network, moved, y, 2 * reach / _PGD_STEPS).clamp(x - reach, x + reach)
    return moved


def random(network: nn.Module, x: Tensor, y: Tensor, reach: Tensor) -> Tensor:
    """As far as `fgsm`, in a random direction."""
    return x + reach * (2 * torch.randint_like(x, 2) - 1)


ATTACKS = {"random": random, "fgsm": fgsm, "pgd": pgd}
