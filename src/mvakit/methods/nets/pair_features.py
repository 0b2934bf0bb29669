"""The features of each pair of objects, from their kinematics or their places and times.

`coordinates` are (n_events, n_objects, n), and features (n_events, n_features, n_objects,
n_objects). `known` is (n_events, n_objects), and says which objects have coordinates.
"""

import math

import torch
from torch import Tensor, nn

MIN_SQUARED_DISTANCE = 1e-5  # keeps the logarithms finite for an object paired with itself
PT_RANGE, MAX_ETA = (1e-6, 1e6), 20.0  # pt is in units of its median
# In units of the median distance, and of the median difference in time.
MIN_SQUARED_STEP, MAX_STEP = 1e-3, 1e6


class Kinematics(nn.Module):
    """ln ΔR, ln kt, ln z and ln m² of massless objects (Qu, Li and Qian, arXiv:2202.03772)."""

    n_features = 4
    typical_pt: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("typical_pt", torch.ones(()))

    def fit_units(self, coordinates: Tensor, known: Tensor) -> None:
        self.typical_pt = coordinates[:, :, 0][known].abs().median().clamp(min=1e-30)

    def importance(self, coordinates: Tensor) -> Tensor:
        """How much each object counts as a partner."""
        return (coordinates[:, :, 0] / self.typical_pt).clamp(*PT_RANGE)

    def forward(self, coordinates: Tensor) -> Tensor:
        _, eta, phi = coordinates.unbind(2)
        pt, eta = self.importance(coordinates), eta.clamp(-MAX_ETA, MAX_ETA)
        d_eta, d_phi = eta[:, :, None] - eta[:, None], phi[:, :, None] - phi[:, None]
        d_phi = d_phi - math.tau * (d_phi / math.tau).round()
        log_distance = 0.5 * (d_eta.square() + d_phi.square() + MIN_SQUARED_DISTANCE).log()
        log_pt = pt.log()
        log_softer = torch.minimum(log_pt[:, :, None], log_pt[:, None])
        log_share = log_softer - (pt[:, :, None] + pt[:, None]).log()
        # This is 2 (cosh Δη − cos Δφ), without its loss of precision at small angles.
        opening = 4 * ((d_eta / 2).sinh().square() + (d_phi / 2).sin().square())
        log_mass = log_pt[:, :, None] + log_pt[:, None] + (opening + MIN_SQUARED_DISTANCE).log()
        return torch.stack([log_distance, log_softer + log_distance, log_share, log_mass], dim=1)


class SpaceAndTime(nn.Module):
    """ln r², ln Δt², the lag s = Δt / √(r² + Δt²), and each component of s Δx / r.

    The last three point along the motion from the earlier hit to the later one. No feature changes
    with the units, the origin or the start of the clock. They are our own choice.
    """

    n_features = 6
    units: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("units", torch.ones(4))

    def fit_units(self, coordinates: Tensor, known: Tensor) -> None:
        steps = (coordinates[:, :, None] - coordinates[:, None])[known[:, :, None] & known[:, None]]
        length, time = _typical(steps[:, :3].double().norm(dim=1)), _typical(steps[:, 3].abs())
        self.units = torch.tensor([length, length, length, time])

    def importance(self, coordinates: Tensor) -> Tensor:
        return torch.ones_like(coordinates[:, :, 0])

    def forward(self, coordinates: Tensor) -> Tensor:
        places = (coordinates / self.units).clamp(-MAX_STEP, MAX_STEP).transpose(1, 2)
        in_space, in_time = (places[:, :, :, None] - places[:, :, None]).split([3, 1], 1)
        r_squared = in_space.square().sum(1, keepdim=True) + MIN_SQUARED_STEP
        t_squared = in_time.square() + MIN_SQUARED_STEP
        lag = in_time / (r_squared + t_squared).sqrt()
        motion = in_space * (lag / r_squared.sqrt())
        return torch.cat([r_squared.log(), t_squared.log(), lag, motion], dim=1)


def _typical(sizes: Tensor) -> float:
    sizes = sizes[sizes > 0]
    return float(sizes.median()) if len(sizes) else 1.0
