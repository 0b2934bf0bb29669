"""The training loop that all networks share."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.attacks import fgsm
from mvakit.methods.nets.losses import LOSSES
from mvakit.methods.nets.optimisers import optimisers_for
from mvakit.methods.nets.torch_state import CPU

_WARM_UP_STEPS = 50
_PATIENCE_EVENTS = 500_000  # by default, stop after about this many events without improvement
_DIVERGENCE_FACTOR = 1000.0  # a loss this many times that of the first batch has diverged
_BLOCK_VALUES = 1 << 17
_MAX_SNAPSHOTS = 4


@dataclass(frozen=True)
class TrainingParams:
    """The estimator's parameters of the same names, with each `auto` replaced by its value."""

    loss: str
    batch_size: int
    max_iter: int
    learning_rate_init: float
    learning_rate: str = "cosine"
    solver: str = "adam"
    momentum: float = 0.9
    alpha: float = 0.0
    l1_ratio: float = 0.0
    weight_decay: float = 0.0
    averaging: float = 0.0
    adversarial: float = 0.0
    n_iter_no_change: int | None = None
    tol: float = 1e-4


class Snapshot(NamedTuple):
    """The network after one epoch."""

    state: dict[str, Tensor]
    summed_rate: float  # each epoch's mean learning rate, summed up to this one


@dataclass
class History:
    """The mean loss in each epoch, and a few snapshots, the last of which is the network kept."""

    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: int = 0  # the epoch whose weights are kept, counted from 1
    snapshots: list[Snapshot] = field(default_factory=list)

    @property
    def overtrained(self) -> bool:
        """Whether the loss on its own events ended far below that on the validation events."""
        return bool(self.validation) and self.training[-1] < 0.9 * min(self.validation)

    def keep(self, epoch: int, network: nn.Module, summed_rate: float) -> None:
        """Make this the best epoch. Of too many snapshots, drop the one in the smallest gap."""
        self.best = epoch
        self.snapshots.append(Snapshot(copy.deepcopy(network.state_dict()), summed_rate))
        if len(self.snapshots) > _MAX_SNAPSHOTS:
            sums = np.array([0.0, *(snapshot.summed_rate for snapshot in self.snapshots)])
            del self.snapshots[int(np.argmin(sums[2:] - sums[:-2]))]


def train(
    network: nn.Module,
    data: TrainingSet,
    is_validation: Bool,
    perturbable: Bool | None,
    params: TrainingParams,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[nn.Module, History]:
    """Train the network, and return it as it was after the epoch of least validation loss.

    Without validation events the last epoch is kept. `perturbable` has the shape of `data.x`, and
    marks the values that adversarial training may shift. Training draws on `data.symmetries`.
    """
    sampler = _BatchSampler(data.w, np.flatnonzero(~is_validation), params.batch_size)
    trainer = _Trainer(network.to(device), params, sampler.n_batches)
    patience = params.n_iter_no_change or max(3, min(_PATIENCE_EVENTS // len(sampler.rows), 30))
    y = targets(data.y)
    arrays = [data.x, y, sampler.weights, *([] if perturbable is None else [perturbable])]
    validation = data.take(is_validation)
    history = History()
    n_stalled, loss_to_beat = 0, math.inf
    for epoch in range(1, params.max_iter + 1):
        batches = (
            [as_tensor(a.take(rows, axis=0), device) for a in arrays] for rows in sampler.epoch(rng)
        )
        if data.symmetries is not None:
            batches = (_rearranged(batch, data.symmetries, rng) for batch in batches)
        history.training.append(trainer.epoch(batches))
        if len(validation):
            history.validation.append(_mean_loss(trainer.result, validation, params.loss, device))
        *earlier, latest = history.validation or history.training
        trainer.refuse_divergence(history.training[-1], latest, epoch)
        if latest < loss_to_beat - params.tol * abs(latest):
            n_stalled, loss_to_beat = 0, latest
        else:
            n_stalled += 1
        if latest < min(earlier, default=math.inf) or not len(validation):
            history.keep(epoch, trainer.result, trainer.summed_rate)
        # A cosine schedule gains most at its end, so it stops early only on request.
        may_stop = params.learning_rate != "cosine" or params.n_iter_no_change
        if n_stalled >= patience and len(validation) and may_stop:
            break
        if (
            params.learning_rate == "adaptive"
            and n_stalled
            and n_stalled % max(patience // 3, 1) == 0
        ):
            trainer.rate /= 2
    for state, _ in history.snapshots:
        state.update({name: v.to(CPU) for name, v in state.items() if isinstance(v, Tensor)})
    trainer.result.load_state_dict(history.snapshots[-1].state)
    trainer.result.zero_grad()
    return trainer.result.to(CPU).eval(), history


def _rearranged(batch: list[Tensor], symmetries: Int64, rng: np.random.Generator) -> list[Tensor]:
    """Each event under one of the symmetries. A column without a source becomes 0."""
    x, *others = batch
    sources = as_tensor(symmetries[rng.integers(len(symmetries), size=len(x))], x.device)
    width = sources.shape[1]  # later inputs only flag missing scalars
    moved = x.gather(1, sources.clamp(min=0)) * (sources >= 0)
    return [torch.cat([moved, x[:, width:]], dim=1), *others]


class _BatchSampler:
    """Draws events in proportion to √|w|. The loss then weights them by sign(w) √|w|.

    If weights span orders of magnitude, a batch is then neither dominated by one heavy event nor
    without light ones. If all weights have the same size, an epoch is a plain shuffle.
    """

    def __init__(self, w: Float64, rows: Int64, batch_size: int) -> None:
        if not (total := w[rows].sum()) > 0:
            raise Error(
                f"Without the validation events the weights sum to {total:.6g}. "
                "Supply more events, or set early_stopping to false."
            )
        root_weight = np.sqrt(np.abs(w))
        self.rows = rows
        self.edges = np.cumsum(root_weight[rows])[:-1] / root_weight[rows].mean()
        self.weights = (np.sign(w) * root_weight * root_weight[rows].sum() / total).astype(
            np.float32
        )
        # Batch normalisation needs two events in each batch.
        self.n_batches = max(1, min(-(-len(rows) // batch_size), len(rows) // 2))

    def epoch(self, rng: np.random.Generator) -> list[Int64]:
        drawn = np.searchsorted(self.edges, np.arange(len(self.rows)) + rng.random())
        return np.array_split(rng.permutation(self.rows[drawn]), self.n_batches)


class _Trainer:
    """Takes the optimiser's steps, following the schedule of the learning rate.

    `result` is the network to keep: with `averaging`, a running mean of the trained one.
    """

    def __init__(self, network: nn.Module, params: TrainingParams, n_batches: int) -> None:
        self.network, self.params, self.n_batches = network, params, n_batches
        self.result = copy.deepcopy(network) if params.averaging else network
        self.rate, self.steps, self.first_loss = params.learning_rate_init, 0, math.nan
        self.summed_rate = 0.0
        self.trainable: list[Tensor] = [p for p in network.parameters() if p.requires_grad]
        self.matrices = [p for p in self.trainable if p.ndim > 1]
        self.optimisers = optimisers_for(
            self.trainable, params.solver, params.weight_decay, params.momentum
        )
        self.averaged = list(zip(_float_tensors(self.result), _float_tensors(network), strict=True))

    def epoch(self, batches: Iterator[list[Tensor]]) -> float:
        self.network.train()
        return float(torch.stack([self._step(*batch) for batch in batches]).mean())

    def refuse_divergence(self, training: float, latest: float, epoch: int) -> None:
        if math.isfinite(latest) and abs(training) < _DIVERGENCE_FACTOR * max(
            abs(self.first_loss), 1
        ):
            return
        params = self.params
        remedy = f"Lower learning_rate_init from {params.learning_rate_init:g}"
        if training < 0:
            remedy = (
                f"Negative weights leave {params.loss} without a lower bound: set loss to 'auto'"
            )
        raise Error(
            f"The training diverged: in epoch {epoch} the loss went from {self.first_loss:.3g} to "
            f"{training if math.isfinite(latest) else latest:.3g}. {remedy}, and look for extreme "
            "values among the features and weights."
        )

    def _step(self, x: Tensor, y: Tensor, w: Tensor, perturbable: Tensor | None = None) -> Tensor:
        self.steps += 1
        params, rate = self.params, self._scheduled_rate()
        self.summed_rate += rate / self.n_batches
        if perturbable is not None:
            shifted = fgsm(self.network.eval(), x, y, params.adversarial * perturbable)
            x, y, w = torch.cat([x, shifted]), torch.cat([y, y]), w.repeat(2)
            self.network.train()
        loss = (LOSSES[params.loss](self.network(x), y) * w).mean()
        for parameter in self.trainable:
            parameter.grad = None
        (loss + self._penalty() if params.alpha else loss).backward()
        with torch.no_grad():
            for optimiser in self.optimisers:
                optimiser.step(rate)
            if params.averaging:
                new_fraction = min(
                    1.0, max(1 / (params.averaging * self.n_batches), 5 / self.steps)
                )
                for mean, value in self.averaged:
                    mean.lerp_(value, new_fraction)
        if self.steps == 1:
            self.first_loss = loss.item()
        return loss.detach()

    def _penalty(self) -> Tensor:
        l1 = self.params.l1_ratio
        terms = [(l1 * m.abs() + (1 - l1) * m.square()).sum() for m in self.matrices]
        return self.params.alpha * torch.stack(terms).sum()

    def _scheduled_rate(self) -> float:
        total = self.params.max_iter * self.n_batches
        rate = self.rate * min(1.0, self.steps / min(_WARM_UP_STEPS, total / 10))
        if self.params.learning_rate == "cosine":
            rate *= 0.5 + 0.5 * math.cos(math.pi * (self.steps - 1) / total)
        return rate


def _float_tensors(network: nn.Module) -> list[Tensor]:
    return [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]


def _mean_loss(network: nn.Module, data: TrainingSet, loss: str, device: torch.device) -> float:
    losses = LOSSES[loss](outputs(network.eval(), data.x, device), as_tensor(targets(data.y)))
    return float(np.sum(losses.numpy() * data.w) / data.w.sum())


@torch.no_grad()
def outputs(network: nn.Module, x: Float32, device: torch.device = CPU) -> Tensor:
    return torch.cat([network(as_tensor(x[rows], device)).to(CPU) for rows in blocks(x)])


def blocks(x: Array) -> list[slice]:
    """Slices of the events, small enough that a network's activations stay in the cache."""
    step = min(max(_BLOCK_VALUES // x.shape[1], 1), 2048)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def targets(y: Array) -> Array:
    return y.astype(np.float32 if y.dtype.kind == "f" else np.int64)


def as_tensor(array: Array, device: torch.device = CPU) -> Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)
