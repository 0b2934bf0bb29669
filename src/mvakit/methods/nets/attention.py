"""A transformer over the objects of all collections together, with pair features, in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mvakit.methods.nets.object_layers import Slots, by_length, relu_layers, without_gaps
from mvakit.methods.nets.pair_features import PT_RANGE, Kinematics, SpaceAndTime

MASKED = -1e4  # an attention logit whose exponential is zero
_PAIRS_IN_A_GROUP = 100_000  # so that a group's activations stay in a CPU's cache


class PairNetwork(nn.Module):
    """From each pair of objects to a term of the attention logits, and to sums for each object.

    An object gets two sums over its partners, one of them weighted by their share of pt, or a mean
    if they have none. They resemble energy correlators, which attention alone needs many more
    events to learn.

    `values` are (n_events, n_objects, n): the coordinates, and 1 if the object has them, else 0.
    """

    centre: Tensor
    factor: Tensor

    def __init__(
        self, n_coordinates: int, pair_width: int, n_heads: int, width: int, mean_count: float
    ) -> None:
        super().__init__()
        self.geometry = Kinematics() if n_coordinates == 3 else SpaceAndTime()
        self.mean_count = mean_count
        self.hidden = nn.Linear(self.geometry.n_features, pair_width)
        self.to_logits = nn.Linear(pair_width, n_heads, bias=False)
        self.to_objects = nn.Linear(2 * pair_width, width, bias=False)
        nn.init.kaiming_normal_(self.hidden.weight)
        self.register_buffer("centre", torch.zeros(self.geometry.n_features))
        self.register_buffer("factor", torch.ones(self.geometry.n_features))

    def fit_scaling(self, values: Tensor) -> None:
        coordinates, known = values[:, :, :-1], values[:, :, -1] > 0
        if not known.any():
            return
        self.geometry.fit_units(coordinates, known)
        found = self.geometry(coordinates).transpose(0, 1)[:, known[:, :, None] & known[:, None]]
        self.centre, self.factor = found.mean(1), 1 / found.std(1, correction=0).clamp(min=0.1)

    def first_layer(self) -> Tensor:
        """The hidden layer's weights, with its input scaling folded in, and then its biases."""
        weight = self.hidden.weight * self.factor
        return torch.column_stack([weight, self.hidden.bias - weight @ self.centre])

    def forward(self, values: Tensor) -> tuple[Tensor, Tensor]:
        n_events, n_objects, _ = values.shape
        coordinates, known = values[:, :, :-1], values[:, :, -1]
        # A last input gives the bias. All are 0 unless both objects have coordinates.
        both = (known[:, :, None] * known[:, None])[:, None]
        features = torch.cat([self.geometry(coordinates) * both, both], dim=1).flatten(2)
        hidden = torch.bmm(self.first_layer().expand(n_events, -1, -1), features).relu_()
        logits = torch.bmm(self.to_logits.weight.expand(n_events, -1, -1), hidden)
        sizes = self.geometry.importance(coordinates) * known
        share = sizes / sizes.sum(1, keepdim=True).clamp(min=PT_RANGE[0])
        partners = torch.stack([share, known / self.mean_count], dim=2)
        sums = (hidden.view(n_events, -1, n_objects) @ partners).view(n_events, -1, n_objects, 2)
        return (
            logits.view(n_events, -1, n_objects, n_objects),
            self.to_objects(sums.transpose(1, 2).flatten(2)),
        )


class AttentionBlock(nn.Module):
    """Self-attention and then two dense layers, each added to its own normalised input."""

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        self.n_heads, self.scale = n_heads, (width // n_heads) ** -0.5
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.dense = nn.Sequential(
            nn.LayerNorm(width), relu_layers([width, 2 * width]), nn.Linear(2 * width, width)
        )

    def forward(self, objects: Tensor, logits: Tensor) -> Tensor:
        """`objects` is (n_events * n_objects, width), `logits` (n_events * n_heads, n_objects²)."""
        n_objects, width = logits.shape[1], objects.shape[1]
        heads = self.project(objects).view(-1, n_objects, 3, self.n_heads, width // self.n_heads)
        query, key, value = heads.permute(2, 0, 3, 4, 1).flatten(1, 2)
        attention = torch.baddbmm(logits, query.transpose(1, 2), key, alpha=self.scale).softmax(2)
        mixed = (value @ attention.transpose(1, 2)).view(-1, width, n_objects).transpose(1, 2)
        objects = objects + self.merge(mixed.reshape(-1, width))
        return objects + self.dense(objects)


class Transformer(nn.Module):
    """Lets the objects of all collections attend to each other, and sums each collection."""

    mean_counts: Tensor

    def __init__(
        self, collections: Sequence[Slots], width: int, depth: int, n_heads: int, pair_width: int
    ) -> None:
        super().__init__()
        self.collections, self.width, self.n_heads = list(collections), width, n_heads
        n_coordinates = max(slots.n_coordinates for slots in collections)
        # Each collection has inputs of its own, and one more that marks its objects.
        self.sizes = [
            sum(slots.n_features for slots in collections),
            len(collections),
            n_coordinates + 1,
        ]
        self.embedding = nn.Sequential(
            relu_layers([sum(self.sizes[:2]), 2 * width]), nn.Linear(2 * width, width)
        )
        with_pairs = [slots.mean_count for slots in collections if slots.n_coordinates]
        self.pairs = (
            PairNetwork(n_coordinates, pair_width, n_heads, width, sum(with_pairs))
            if with_pairs
            else None
        )
        self.blocks = nn.ModuleList(AttentionBlock(width, n_heads) for _ in range(depth))
        self.last = nn.Sequential(nn.LayerNorm(width), relu_layers([width, 2 * width]))
        self.register_buffer("mean_counts", torch.tensor([s.mean_count for s in collections]))

    def fit_scaling(self, x: Tensor) -> None:
        if self.pairs:
            self.pairs.fit_scaling(without_gaps(*self._joined(x))[0].split(self.sizes, 2)[2])

    def placement(self, number: int) -> tuple[Tensor, Tensor]:
        """The matrix and the offset that put a collection's values among those of `_joined`."""
        slots, (n_features, _, n_for_pairs) = self.collections[number], self.sizes
        first, first_pair = sum(s.n_features for s in self.collections[:number]), -n_for_pairs
        places = [*range(first, first + slots.n_features), *range(first_pair, -1)][: slots.n_values]
        offset = torch.zeros(sum(self.sizes))
        offset[n_features + number], offset[-1] = 1, float(slots.n_coordinates > 0)
        return torch.eye(sum(self.sizes))[places], offset

    def forward(self, x: Tensor) -> Tensor:
        values, present = self._joined(x)
        n_pairs = int(present.sum(1).square().sum())
        n_groups = 1 if x.is_cuda else 1 + n_pairs // _PAIRS_IN_A_GROUP
        return by_length(self._summarise, values, present, n_groups)

    def _joined(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """All slots in one list, of (n_events, n_slots, sum(sizes)), and which hold an object."""
        joined, masks = [], []
        for number, slots in enumerate(self.collections):
            values, present = slots.of(x)
            matrix, offset = (part.to(x.device) for part in self.placement(number))
            joined.append(values @ matrix + offset)
            masks.append(present)
        return torch.cat(joined, dim=1), torch.cat(masks, dim=1)

    def _summarise(self, values: Tensor, present: Tensor) -> Tensor:
        n_events, n_objects = present.shape
        _, membership, coordinates = values.split(self.sizes, 2)
        objects = self.embedding(values[:, :, : -self.sizes[2]].flatten(0, 1))
        logits = (MASKED * ~present)[:, None, None].expand(-1, self.n_heads, n_objects, -1)
        if self.pairs:
            pair_logits, neighbours = self.pairs(coordinates)
            logits, objects = logits + pair_logits, objects + neighbours.flatten(0, 1)
        logits = logits.flatten(0, 1)
        for block in self.blocks:
            objects = block(objects, logits)
        results = self.last(objects).view(n_events, n_objects, -1)
        return ((membership / self.mean_counts).transpose(1, 2) @ results).flatten(1)
