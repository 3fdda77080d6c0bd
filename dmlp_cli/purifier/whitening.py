"""An affine map that makes features uncorrelated, so that plain gradient steps converge fast."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

MAX_WIDTH = 1024
WHITENING_ROWS = 1 << 14
SEARCH_WIDTH, FEW_DIMENSIONS = 384, 32
# Directions this much weaker than the mean one hold rounding error or a duplicated column.
WEAKEST_DIRECTION = 1e-4
# An encoder's weak columns say little of the class, so columns keep their sizes. Only a wild one is scaled down.
WIDEST_COLUMN = 5.0
# Rows further than this many median distances from the centre are pulled in to it.
FURTHEST_ROW = 4.0
# The length of a row of larger values would overflow float32.
LARGEST = 1e15


@dataclass(frozen=True)
class Whitening:
    centre: Tensor
    scale: Tensor
    radius: Tensor
    projection: Tensor
    """(raw width, width), from standardised features to principal axes of variance 1."""
    variance: Tensor
    """(width,), of each axis before whitening, as a multiple of the mean."""

    @classmethod
    def fit(cls, sample: Tensor, widest: float = WIDEST_COLUMN) -> Whitening:
        """Columns are scaled down to `widest` median spreads."""
        sample = sample if sample.dtype == torch.float64 else sample.float()
        # Clamp each column first, so that one wild row sets neither its centre nor its scale.
        probe = sample[:2048]
        tail = len(probe) // 200 + 1
        low, high = -(-probe).topk(tail, dim=0).values[-1], probe.topk(tail, dim=0).values[-1]
        tame = torch.where(high > low, sample.clamp(low, high), sample)
        centre = tame.mean(0)
        spread = (tame - centre).abs_().mean(0)
        varies = sample.amax(0) > sample.amin(0)
        floor = widest * spread[varies].median() if varies.any() else 1.0
        scale = torch.where(varies, max(1, widest) / spread.clamp(min=floor), 0.0)

        standard = ((sample - centre) * scale).float().clamp_(-LARGEST, LARGEST)
        radius = FURTHEST_ROW * standard.norm(dim=1).median().clamp(min=1.0)
        standard = _pull_in(standard, radius)
        # With fewer rows than columns, the rows' Gram matrix has the same spectrum and is smaller.
        is_wide = len(standard) < standard.shape[1]
        gram = standard @ standard.T if is_wide else standard.T @ standard
        variance, axes = torch.linalg.eigh(gram.double() / len(standard))
        mean = (variance.sum() / standard.shape[1]).clamp(min=1e-12)
        keep = max(1, min(MAX_WIDTH, int((variance > WEAKEST_DIRECTION * mean).sum())))
        variance, axes = variance[-keep:].clamp(min=WEAKEST_DIRECTION * mean), axes[:, -keep:]
        axes = normalize(standard.T.double() @ axes, dim=0) if is_wide else axes
        return cls(centre, scale, radius, (axes / variance.sqrt()).float(), (variance / variance.mean()).float())

    def strongest(self, axes: int) -> Whitening:
        return replace(self, projection=self.projection[:, -axes:], variance=self.variance[-axes:])

    def __call__(self, features: Tensor, dtype: torch.dtype) -> Tensor:
        centred = features.to(self.centre.device).to(self.centre.dtype) - self.centre
        standard = centred.mul_(self.scale).float().clamp_(-LARGEST, LARGEST)
        return _pull_in(standard, self.radius).to(dtype) @ self.projection.to(dtype)

    def for_search(self, whitened: Tensor) -> Tensor:
        """Unit-length and half-whitened, which finds better neighbours than raw or fully whitened features do."""
        emphasis = (self.variance[-SEARCH_WIDTH:] ** 0.25).to(whitened.dtype)
        points = whitened[:, -len(emphasis) :] * emphasis
        # With a few dimensions, a row's length matters too, and a constant one keeps it.
        return normalize(pad(points, (0, 1), value=2.0) if len(emphasis) < FEW_DIMENSIONS else points)

    def on_raw(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Weights over whitened features and a bias column, as weight and bias over the raw features."""
        raw, bias = (weights[:, :-1] @ self.projection.T).double() * self.scale, weights[:, -1]
        return raw.to(self.centre.dtype), (bias - raw @ self.centre.double()).to(self.centre.dtype)


def _pull_in(rows: Tensor, radius: Tensor) -> Tensor:
    return rows.mul_((radius / rows.norm(dim=1, keepdim=True)).clamp_(max=1))
