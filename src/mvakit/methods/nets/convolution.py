"""Convolutional networks in PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log2, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mvakit.arrays import Int64
from mvakit.errors import Error

_SMALLEST_SIDE = 4  # depth="auto" halves an image until no side is longer
_MAX_WIDTH_FACTOR = 8  # no stage has more than this times the first stage's channels
# One step of `scale` about doubles the multiplications: depth × width² × pixels is 1.92.
_DEPTH_GROWTH, _WIDTH_GROWTH, _AREA_GROWTH = 1.2, 1.1, 1.15**2


@dataclass(frozen=True)
class ImageLayout:
    """Which columns of the events hold an image, and how its values are arranged."""

    name: str
    start: int
    channels: int
    sides: tuple[int, ...]
    channels_last: bool

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.channels * prod(self.sides))

    @property
    def pixel_columns(self) -> Int64:
        """The column of each value, with the shape (channels, *sides)."""
        columns = np.arange(self.columns.start, self.columns.stop)
        if self.channels_last:
            return np.moveaxis(columns.reshape(*self.sides, self.channels), -1, 0)
        return columns.reshape(self.channels, *self.sides)


class ImageUnpacker(nn.Module):
    """Reshapes flat rows of events into the arguments of `body`, and calls it.

    Each image becomes a tensor of the shape (n_events, n_channels, *sides). Any scalars follow as
    one tensor of the shape (n_events, n_scalars).
    """

    scalars: Tensor

    def __init__(self, body: nn.Module, images: Sequence[ImageLayout], n_inputs: int) -> None:
        super().__init__()
        self.body, self.images = body, tuple(images)
        is_scalar = torch.ones(n_inputs, dtype=torch.bool)
        for image in images:
            is_scalar[image.columns] = False
        self.register_buffer("scalars", is_scalar.nonzero()[:, 0])
        self.two_logits = False

    def arguments(self, x: Tensor) -> list[Tensor]:
        parts = [
            x[:, image.columns].unflatten(1, (*image.sides, image.channels)).movedim(-1, 1)
            if image.channels_last
            else x[:, image.columns].unflatten(1, (image.channels, *image.sides))
            for image in self.images
        ]
        return [*parts, x.index_select(1, self.scalars)] if len(self.scalars) else parts

    def forward(self, x: Tensor) -> Tensor:
        raw = self.body(*self.arguments(x))
        raw = raw[:, None] if raw.ndim == 1 else raw
        return raw[:, 1:] - raw[:, :1] if self.two_logits else raw

    def check_custom_module(self, n_inputs: int, n_outputs: int, classifies: bool) -> None:
        """Try a user's module on three events, so that a mistake shows before training.

        This also notes whether the module returns two logits for two classes.
        """
        arguments = self.arguments(torch.zeros(3, n_inputs))
        shapes = " and ".join(str(("events", *a.shape[1:])).replace("'", "") for a in arguments)
        try:
            with torch.no_grad():
                raw = self.body.eval()(*arguments)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise Error(f"The module cannot take inputs of the shape {shapes}: {error}") from error
        if not any(parameter.requires_grad for parameter in self.body.parameters()):
            raise Error("The module has no parameters to train.")
        returned = tuple(raw.shape) if isinstance(raw, Tensor) else type(raw).__name__
        self.two_logits = classifies and n_outputs == 1 and returned == (3, 2)
        if not (
            returned == (3, n_outputs) or self.two_logits or (n_outputs, returned) == (1, (3,))
        ):
            raise Error(
                f"For 3 events the module returns {returned}, but a tensor of the shape "
                f"{(3, n_outputs)} is needed, without a final sigmoid or softmax."
            )


class Add(nn.Module):
    """Addition as a module, so that Captum can divide relevance between the two terms."""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b


class Residual(nn.Module):
    """Two convolutions whose result is added to their input (He et al., arXiv:1512.03385)."""

    def __init__(self, channels: int, n_dimensions: int, separable: bool = False) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            self.branch.extend(_convolution(channels, channels, n_dimensions, separable))
            self.branch.extend([_batch_norm(channels, n_dimensions), nn.ReLU()])
        self.add = Add()

    def forward(self, x: Tensor) -> Tensor:
        return self.add(x, self.branch(x))


class Resample(nn.Module):
    """Changes the sides of an image. A new pixel is the mean of the area that it covers."""

    def __init__(self, sides: Sequence[int], new_sides: Sequence[int]) -> None:
        super().__init__()
        for axis in reversed(range(len(sides))):
            edges = torch.linspace(0, sides[axis], new_sides[axis] + 1)
            covered = (edges - torch.arange(sides[axis])[:, None]).clamp(0, 1).diff()
            self.register_buffer(f"axis_{axis}", covered / covered.sum(0))

    def forward(self, x: Tensor) -> Tensor:
        for matrix in self.buffers():
            x = (x @ matrix).movedim(-1, 2)  # which makes the axis before it the last
        return x


class ConvolutionalNetwork(nn.Module):
    """One convolutional tower for each image, and a dense head on their outputs and the scalars."""

    def __init__(self, towers: Sequence[nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.towers, self.head = nn.ModuleList(towers), head

    def forward(self, *inputs: Tensor) -> Tensor:
        features = [
            tower(image).flatten(1) for tower, image in zip(self.towers, inputs, strict=False)
        ]
        return self.head(torch.cat([*features, *inputs[len(features) :]], 1))


@dataclass(frozen=True)
class TowerPlan:
    """The sizes of the stages through which one image passes."""

    image: ImageLayout
    sides: tuple[int, ...]  # to which the image is resampled
    widths: tuple[int, ...]  # the channels of each stage
    blocks: tuple[int, ...]  # the residual blocks of each stage
    separable: bool
    pooling: str

    @property
    def n_outputs(self) -> int:
        return self.widths[-1] * prod(-(-side // 2 ** len(self.widths)) for side in self.sides)

    @property
    def n_weights(self) -> int:
        """Roughly the number of weights."""
        taps = 1 if self.separable else 3 ** len(self.sides)
        stages = zip(self.widths, self.blocks, strict=True)
        return sum(taps * (1 + 2 * n_blocks) * width**2 for width, n_blocks in stages)


def plan_tower(
    image: ImageLayout,
    width: int,
    depth: int | str,
    residual_blocks: int,
    scale: float,
    separable: bool,
    pooling: str,
) -> TowerPlan:
    """Apply compound scaling (Tan and Le, arXiv:1905.11946) to the options of these names."""
    if isinstance(depth, str):
        depth = max(1, ceil(log2(max(image.sides) / _SMALLEST_SIDE)))
    elif depth > (max_depth := max(1, ceil(log2(max(image.sides))))):
        raise Error(
            f"depth is {depth}, but {image.name!r} has the sides {image.sides}, which can be "
            f"halved only {max_depth} times. Lower depth, or leave it at 'auto'."
        )
    width = max(1, round(width * _WIDTH_GROWTH**scale))
    widths = tuple(width * min(2**stage, _MAX_WIDTH_FACTOR) for stage in range(depth))
    n_blocks = round(depth * residual_blocks * _DEPTH_GROWTH**scale)
    blocks = tuple((n_blocks + stage) // depth for stage in range(depth))
    stretch = _AREA_GROWTH ** (scale / len(image.sides))
    sides = tuple(max(1, round(side * stretch)) for side in image.sides)
    return TowerPlan(image, sides, widths, blocks, separable, pooling)


def tower(plan: TowerPlan) -> nn.Module:
    n_dimensions, channels, sides = len(plan.sides), plan.image.channels, plan.sides
    pool = getattr(nn, f"{'Max' if plan.pooling == 'max' else 'Avg'}Pool{n_dimensions}d")
    stack = nn.Sequential()
    if sides != plan.image.sides:
        stack.append(Resample(plan.image.sides, sides))
    for stage, (width, n_blocks) in enumerate(zip(plan.widths, plan.blocks, strict=True)):
        # An image has so few channels that its own convolution is cheap as it is.
        stack.extend(_convolution(channels, width, n_dimensions, plan.separable and stage > 0))
        # Pooling comes first, so that normalisation and activation see fewer values.
        stack.append(pool(tuple(min(side, 2) for side in sides), ceil_mode=True))
        stack.extend([_batch_norm(width, n_dimensions), nn.ReLU()])
        stack.extend(Residual(width, n_dimensions, plan.separable) for _ in range(n_blocks))
        channels, sides = width, tuple(-(-side // 2) for side in sides)
    if n_dimensions == 2:
        stack.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return stack


@torch.no_grad()
def count_multiplications(network: nn.Module, n_inputs: int) -> int:
    """Those that the convolutions and the dense layers do for one event."""
    counts: list[int] = []

    def count(layer: Any, _: Any, result: Tensor) -> None:
        counts.append(result.numel() * layer.weight[0].numel())

    kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
    hooks = [m.register_forward_hook(count) for m in network.modules() if isinstance(m, kinds)]
    network.eval()(torch.zeros(2, n_inputs))
    for hook in hooks:
        hook.remove()
    return sum(counts) // 2


def _convolution(inputs: int, outputs: int, n_dimensions: int, separable: bool) -> list[nn.Module]:
    """A separable one mixes the channels in each pixel, and then filters each by itself.

    This order is that of Haase and Amthor, arXiv:2003.13549.
    """
    kind = getattr(nn, f"Conv{n_dimensions}d")
    if not separable:
        layer = kind(inputs, outputs, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(layer.weight)
        return [layer]
    mixing = kind(inputs, outputs, 1, bias=False)
    return [mixing, kind(outputs, outputs, 3, padding=1, groups=outputs, bias=False)]


def _batch_norm(channels: int, n_dimensions: int) -> nn.Module:
    return getattr(nn, f"BatchNorm{n_dimensions}d")(channels)
