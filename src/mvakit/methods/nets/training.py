"""The one training loop, for every architecture."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets.attacks import fgsm
from mvakit.methods.nets.losses import LOSSES
from mvakit.methods.nets.session import CPU

_WARM_UP_STEPS = 50
_PATIENCE_EVENTS = 500_000
_DIVERGED = 1000.0  # times the loss on the first batch
_BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class Plan:
    """The estimators' parameters of these names, with `auto` settled."""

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


@dataclass
class History:
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: int = 0  # the number of epochs behind the network that is kept


def train(
    network: nn.Module,
    data: TrainingSet,
    held: Bool,
    movable: Bool | None,
    plan: Plan,
    device: torch.device,
    rng: np.random.Generator,
) -> tuple[nn.Module, History]:
    """The network after its best epoch on the `held` events, or after its last without any.

    `movable` marks the values that adversarial training may shift.
    """
    sampler = _Sampler(data.w, np.flatnonzero(~held), plan.batch_size)
    descent = _Descent(network.to(device), plan, sampler.n_batches)
    patience = plan.n_iter_no_change or max(3, min(_PATIENCE_EVENTS // len(sampler.rows), 30))
    y = targets(data.y)
    arrays = [data.x, y, sampler.weights, *([] if movable is None else [movable])]
    validation = data.take(held)
    history, best_state, stale, mark = History(), None, 0, math.inf
    for epoch in range(1, plan.max_iter + 1):
        batches = ([as_tensor(a[rows], device) for a in arrays] for rows in sampler.epoch(rng))
        history.training.append(descent.epoch(batches))
        if len(validation):
            history.validation.append(_mean_loss(descent.kept, validation, plan.loss, device))
        *earlier, latest = history.validation or history.training
        descent.check(history.training[-1], latest, epoch)
        stale, mark = (0, latest) if latest < mark - plan.tol * abs(latest) else (stale + 1, mark)
        if latest < min(earlier, default=math.inf) or not len(validation):
            history.best, best_state = epoch, copy.deepcopy(descent.kept.state_dict())
        # A cosine schedule does its best work last, so it is cut short only on request.
        may_stop = plan.learning_rate != "cosine" or plan.n_iter_no_change
        if stale >= patience and len(validation) and may_stop:
            break
        if plan.learning_rate == "adaptive" and stale and stale % max(patience // 3, 1) == 0:
            descent.rate /= 2
    descent.kept.load_state_dict(best_state or {})
    descent.kept.zero_grad()
    return descent.kept.to(CPU).eval(), history


class _Sampler:
    """Draws events in proportion to √|w|, and leaves the rest of the weight to the loss.

    Where weights span decades, batches are then neither ruled by one heavy event nor empty of
    light ones. With weights of one size, an epoch is a plain shuffle.
    """

    def __init__(self, w: Float64, rows: Int64, batch_size: int) -> None:
        if not (total := w[rows].sum()) > 0:
            raise Error(
                f"Without the validation events the weights sum to {total:.6g}. "
                "Supply more events, or set early_stopping to false."
            )
        root = np.sqrt(np.abs(w))
        self.rows = rows
        self.edges = np.cumsum(root[rows])[:-1] / root[rows].mean()
        self.weights = (np.sign(w) * root * root[rows].sum() / total).astype(np.float32)
        # Batch normalisation needs two events in each.
        self.n_batches = max(1, min(-(-len(rows) // batch_size), len(rows) // 2))

    def epoch(self, rng: np.random.Generator) -> list[Int64]:
        drawn = np.searchsorted(self.edges, np.arange(len(self.rows)) + rng.random())
        return np.array_split(rng.permutation(self.rows[drawn]), self.n_batches)


class _Descent:
    """The optimiser with its schedule, and `kept`: the running average of the weights."""

    def __init__(self, network: nn.Module, plan: Plan, n_batches: int) -> None:
        self.network, self.plan, self.n_batches = network, plan, n_batches
        self.kept = copy.deepcopy(network) if plan.averaging else network
        self.rate, self.steps, self.first_loss = plan.learning_rate_init, 0, math.nan
        free = [p for p in network.parameters() if p.requires_grad]
        self.matrices = [p for p in free if p.ndim > 1]
        groups = [
            {"params": self.matrices, "weight_decay": plan.weight_decay},
            {"params": [p for p in free if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimiser: torch.optim.Optimizer
        if plan.solver == "adam":
            self.optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        else:
            groups[0]["weight_decay"] = 0.0
            self.optimiser = torch.optim.SGD(groups, momentum=plan.momentum)
        self.averaged = list(zip(_floats(self.kept), _floats(network), strict=True))

    def epoch(self, batches: Iterator[list[Tensor]]) -> float:
        self.network.train()
        return float(torch.stack([self._step(*batch) for batch in batches]).mean())

    def check(self, training: float, latest: float, epoch: int) -> None:
        if math.isfinite(latest) and abs(training) < _DIVERGED * max(abs(self.first_loss), 1):
            return
        plan = self.plan
        remedy = f"Lower learning_rate_init from {plan.learning_rate_init:g}"
        if training < 0:
            remedy = f"Negative weights leave {plan.loss} without a lower bound: set loss to 'auto'"
        raise Error(
            f"The training diverged: in epoch {epoch} the loss went from {self.first_loss:.3g} to "
            f"{training if math.isfinite(latest) else latest:.3g}. {remedy}, and look for extreme "
            "values among the features and weights."
        )

    def _step(self, x: Tensor, y: Tensor, w: Tensor, movable: Tensor | None = None) -> Tensor:
        self.steps += 1
        plan, rate = self.plan, self._scheduled()
        if movable is not None:
            shifted = fgsm(self.network.eval(), x, y, plan.adversarial * movable)
            x, y, w = torch.cat([x, shifted]), y.repeat(2), w.repeat(2)
            self.network.train()
        loss = (LOSSES[plan.loss](self.network(x), y) * w).mean()
        self.optimiser.zero_grad()
        (loss + self._penalty() if plan.alpha else loss).backward()
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        with torch.no_grad():
            if plan.solver == "sgd":  # its own weight_decay would pass through the momentum
                for matrix in self.matrices:
                    matrix.mul_(1 - rate * plan.weight_decay)
            if plan.averaging:
                share = min(1.0, max(1 / (plan.averaging * self.n_batches), 5 / self.steps))
                for mean, value in self.averaged:
                    mean.lerp_(value, share)
        if self.steps == 1:
            self.first_loss = loss.item()
        return loss.detach()

    def _penalty(self) -> Tensor:
        share = self.plan.l1_ratio
        terms = [(share * m.abs() + (1 - share) * m.square()).sum() for m in self.matrices]
        return self.plan.alpha * torch.stack(terms).sum()

    def _scheduled(self) -> float:
        total = self.plan.max_iter * self.n_batches
        rate = self.rate * min(1.0, self.steps / min(_WARM_UP_STEPS, total / 10))
        if self.plan.learning_rate == "cosine":
            rate *= 0.5 + 0.5 * math.cos(math.pi * (self.steps - 1) / total)
        return rate


def _floats(network: nn.Module) -> list[Tensor]:
    return [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]


def _mean_loss(network: nn.Module, data: TrainingSet, loss: str, device: torch.device) -> float:
    each = LOSSES[loss](outputs(network.eval(), data.x, device), as_tensor(targets(data.y)))
    return float(np.sum(each.numpy() * data.w) / data.w.sum())


@torch.no_grad()
def outputs(network: nn.Module, x: Float32, device: torch.device = CPU) -> Tensor:
    return torch.cat([network(as_tensor(x[rows], device)).to(CPU) for rows in blocks(x)])


def blocks(x: Array) -> list[slice]:
    """Few enough events at a time that a network's layers stay in cache."""
    step = min(max(_BLOCK_VALUES // x.shape[1], 1), 2048)
    return [slice(start, start + step) for start in range(0, len(x), step)]


def targets(y: Array) -> Array:
    return y.astype(np.float32 if y.dtype.kind == "f" else np.int64)


def as_tensor(array: Array, device: torch.device = CPU) -> Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)
