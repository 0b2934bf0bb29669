"""PyTorch modules that read collections of objects: their common frame, Deep Sets and an RNN."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mvakit.methods.nets.layers import as_dense
from mvakit.predictors.dense import Dense


class Slots(NamedTuple):
    """Where one collection lies among a module's inputs. A slot of padding is all NaN."""

    start: int
    n_slots: int
    n_features: int
    n_coordinates: int  # those of `pairs`, which follow the features in each slot
    mean_count: float  # of objects in an event. Sums over objects are divided by it

    @property
    def n_values(self) -> int:
        return self.n_features + self.n_coordinates

    @property
    def stop(self) -> int:
        return self.start + self.n_slots * self.n_values

    def of(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The values (n_events, n_slots, n_values), and which slots hold an object."""
        values = x[:, self.start : self.stop].reshape(len(x), self.n_slots, self.n_values)
        return values, ~values[:, :, 0].isnan()


class CollectionNetwork(nn.Module):
    """Dense layers on the encoders' summaries of the collections, and on the event features."""

    def __init__(self, encoders: Sequence[nn.Module], first_scalar: int, head: nn.Module) -> None:
        super().__init__()
        self.encoders, self.first_scalar, self.head = nn.ModuleList(encoders), first_scalar, head

    def forward(self, x: Tensor) -> Tensor:
        summaries = [encoder(x) for encoder in self.encoders]
        return self.head(torch.cat([*summaries, x[:, self.first_scalar :]], dim=1))


def relu_layers(sizes: Sequence[int]) -> nn.Sequential:
    """Dense layers, each followed by a ReLU. `sizes` counts the inputs and each layer's units."""
    stack = nn.Sequential()
    for n_inputs, n_units in pairwise(sizes):
        linear = nn.Linear(n_inputs, n_units)
        nn.init.kaiming_normal_(linear.weight)
        stack.extend([linear, nn.ReLU(inplace=True)])
    return stack


class SumOfObjects(nn.Module):
    """The sum of one network's outputs over the objects. Padding never enters the arithmetic."""

    def __init__(self, slots: Slots, sizes: Sequence[int]) -> None:
        super().__init__()
        self.slots, self.layers = slots, relu_layers([slots.n_features, *sizes])

    def forward(self, x: Tensor) -> Tensor:
        values, present = self.slots.of(x)
        event, slot = present.nonzero(as_tuple=True)
        results = self.layers(values[event, slot])
        return _SumByEvent.apply(results, event, present.sum(1)) / self.slots.mean_count

    def as_dense(self) -> Dense:
        """The network of one object, with the division of the sum folded into its last layer."""
        dense, count = as_dense(self.layers, "relu"), self.slots.mean_count
        weights = (*dense.weights[:-1], dense.weights[-1] / count)
        biases = (*dense.biases[:-1], dense.biases[-1] / count)
        return Dense(weights, biases, (*dense.activations[:-1], "relu"))


class _SumByEvent(torch.autograd.Function):
    """Sums runs of rows. On a CPU this is several times faster than `index_add`."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, *inputs: Tensor) -> Tensor:
        rows, event, counts = inputs
        ctx.save_for_backward(event)
        index = torch.arange(len(rows), device=rows.device)
        return nn.functional.embedding_bag(
            index, rows.detach(), counts.cumsum(0) - counts, mode="sum"
        )

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (event,) = ctx.saved_tensors  # type: ignore[attr-defined]
        return gradients[0].index_select(0, event), None, None


class Recurrent(nn.Module):
    """Reads the objects in order. Gives its last state, and the sum of all its states."""

    def __init__(self, slots: Slots, cell: str, width: int, depth: int) -> None:
        super().__init__()
        self.slots, self.embedding = slots, relu_layers([slots.n_features, width])
        self.cells = (nn.GRU if cell == "gru" else nn.LSTM)(width, width, depth, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        values, present = without_gaps(*self.slots.of(x))
        self.cells.flatten_parameters()  # a copy on a GPU loses the layout that cuDNN needs
        states, _ = self.cells(self.embedding(values))
        is_last = present & ~nn.functional.pad(present[:, 1:], (0, 1))
        readout = torch.stack([is_last.float(), present / self.slots.mean_count], dim=1)
        return (readout @ states).flatten(1)


def without_gaps(values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Move the objects to the front, in order, and drop slots that no event needs. NaN gives 0."""
    n_needed = max(int(present.sum(1).max()), 1)
    order = (~present).byte().argsort(dim=1, stable=True)[:, :n_needed]
    return values.take_along_dim(order[:, :, None], 1).nan_to_num(0.0), present.gather(1, order)


def by_length(
    function: Callable[[Tensor, Tensor], Tensor], values: Tensor, present: Tensor, n_groups: int
) -> Tensor:
    """Call `function(values, present)` on groups of events with similar numbers of objects.

    Each group is padded only to its own longest list. The batch itself stays a random one, which
    matters because the number of objects often depends on the class.
    """
    order = present.sum(1).argsort(stable=True)
    results = [
        function(*without_gaps(values[rows], present[rows])) for rows in order.chunk(n_groups)
    ]
    return torch.cat(results)[order.argsort()]
