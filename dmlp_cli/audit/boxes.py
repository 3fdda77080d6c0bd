"""Boxes that were drawn twice."""

import torch
from torch import Tensor

from dmlp_cli.audit.constants import SAME_BOX


def drawn_twice(edges: Tensor, scenes: Tensor) -> Tensor:
    """Whether each box nearly equals an earlier one of its scene. `edges` are (boxes, 4): left, top, right, bottom."""
    order = edges[:, 0].argsort(stable=True)
    order = order[scenes[order].argsort(stable=True)]
    found, places, step = torch.zeros(len(order), dtype=torch.bool), torch.arange(len(order)), 0
    # In this order a box need only meet those after it whose left edge is still near its own.
    while len(places := places[places + (step := step + 1) < len(order)]):
        first, second = order[places], order[places + step]
        own, other = edges[first], edges[second]
        is_near = (scenes[first] == scenes[second]) & (
            other[:, 0] - own[:, 0] <= (1 - SAME_BOX) * (own[:, 2] - own[:, 0])
        )
        shared = _area(torch.cat([own[:, :2].maximum(other[:, :2]), own[:, 2:].minimum(other[:, 2:])], 1))
        is_same = is_near & (shared > SAME_BOX * (_area(own) + _area(other) - shared))
        found[first.maximum(second)[is_same]] = True
        places = places[is_near]
    return found


def _area(edges: Tensor) -> Tensor:
    return (edges[:, 2:] - edges[:, :2]).clamp(min=0).prod(1)
