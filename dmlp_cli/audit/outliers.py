"""Rows that are like no class. A classifier must put every row somewhere, often confidently. Distance does not."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.audit.constants import CENTRES, DEPTH, FEATURE_DAMPING, LEAST_DEPTH, LEAST_WEIGHT, MOST_RANGES
from dmlp_cli.audit.search import SAMPLE_ROWS, search
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks, random_order


@dataclass(frozen=True)
class Typicality:
    classes: Tensor
    """(centres,): the class of each centre. A broad class has several."""
    centres: Tensor
    """(centres, width), at unit length."""
    usual: Tensor
    """(centres,): the mean cosine between a centre and its rows."""
    cut: Tensor
    """A row is an outlier below this share of the usual cosine."""

    @classmethod
    def fit(cls, features: Rows, labels: Tensor, weights: Tensor) -> Typicality:
        order, found = random_order(len(labels)), []
        for rows in order[labels[order].argsort(stable=True)].split(labels.unique(return_counts=True)[1].tolist()):
            count = max(1, round(CENTRES * min(1, len(labels) / SAMPLE_ROWS) ** 0.5 * len(rows) / len(labels)))
            rows = rows[: count * SAMPLE_ROWS // CENTRES].sort().values
            means = _k_means(unit_length(features[rows]), weights[rows], count)
            found.append((labels[rows[:1]].expand(len(means)), means))
        classes, means = map(torch.cat, zip(*found, strict=True))
        uncut = cls(classes, normalize(means), means.norm(dim=1).clamp(min=1e-3), torch.zeros(()))
        low, middle, high = uncut(features[order[:SAMPLE_ROWS].sort().values])[0].quantile(torch.arange(1, 4) / 4)
        depth = (DEPTH * (high - low).sqrt()).minimum(MOST_RANGES * (high - low)).clamp(min=LEAST_DEPTH)
        return cls(classes, uncut.centres, uncut.usual, middle - depth)

    def __call__(self, features: Rows) -> tuple[Tensor, Tensor]:
        """About 1 for a usual row, and near 0 for one that is unlike every class. And the class it is most like."""
        parts = chunks(features.shape[0], max(self.centres.shape), CPU)
        cosine, at = map(
            torch.cat, zip(*((unit_length(features[p]) @ self.centres.T).max(1) for p in parts), strict=True)
        )
        return cosine / self.usual[at], self.classes[at]

    def is_outlier(self, features: Rows) -> Tensor:
        return self(features)[0] < self.cut


def find_outliers(
    features: Rows, given: Tensor, labels: Tensor, neighbours: Tensor | None
) -> tuple[Tensor, Tensor, Typicality]:
    """Whether each row is an outlier, how typical it is of its class, and the measure of both."""
    if neighbours is None:
        order = random_order(len(labels))
        neighbours = order[search(features, order, FEATURE_DAMPING)[1].rows][order.argsort()]
    counts = (neighbours != torch.arange(len(labels))[:, None]) & (given[neighbours] >= 0)
    agreement = ((given[neighbours] == labels[:, None]) & counts).sum(1) / counts.sum(1).clamp(min=1)
    # Outliers can outnumber a small class, so a class is known by the rows whose neighbours' given labels agree.
    typicality = Typicality.fit(features, labels, agreement.square() * (given == labels) + LEAST_WEIGHT)
    own, likest = typicality(features)
    return own < typicality.cut, own * (likest == labels), typicality


def _k_means(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """Weighted means on the sphere. A cluster under half its share of the weight may be outliers, and is dropped."""
    means = points[torch.multinomial(weights, count, generator=torch.Generator().manual_seed(0))]
    for _ in range(count):
        members = torch.eye(len(means))[(points @ normalize(means).T).argmax(1)].T * weights
        members = members[members.sum(1) >= weights.sum() / count / 2]
        means = normalize(members, p=1) @ points
    return means


def unit_length(rows: Tensor) -> Tensor:
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return normalize(rows / rows.abs().amax(1, keepdim=True).clamp(min=torch.finfo(rows.dtype).tiny)).float()
