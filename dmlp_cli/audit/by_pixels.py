"""Compare pictures by their sketches, whether mirrored, resized, brightened or slightly cropped."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.audit.by_features import evened_out
from dmlp_cli.audit.registration import LUMA, difference
from dmlp_cli.data.images.sketch import SIDE, pixels_of
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks

FREQUENCIES, FEATURE_AXES = 8, 96
# Whitening stops short of the weakest frequencies, which a crop changes most.
DAMPING = 0.5
# A pair is laid over each other if it is this much closer than the last neighbour, and its odd frequencies are alike.
STANDS_OUT, LEAST_ODD, ALWAYS_ABOVE = 0.8, 0.35, 0.9
CHANCE_ROWS, SUREST_SHARE = 64, 0.002
PAIRS_AT_ONCE = 256

_centres = (torch.arange(SIDE) + 0.5) / SIDE
# It fades the edges, which a crop changes most.
WINDOW = (math.pi * _centres).sin()
COSINES = (math.pi * _centres * torch.arange(FREQUENCIES)[:, None]).cos() * WINDOW
EMPHASIS = torch.arange(FREQUENCIES).float().hypot(torch.arange(FREQUENCIES)[:, None].float()).sqrt()


class ByPixels:
    """Mirroring leaves a picture's even frequencies as they are, so it is searched for by those."""

    rows_per_cell, furthest, most_share = 1024, 0.025, 0.2

    def __init__(self, sketches: Rows, features: Rows | None, rows: Tensor) -> None:
        """`rows` are those that the measure adapts to. Features help to find crops, and only pixels confirm them."""
        self._sketches = sketches
        spectra = torch.cat([_spectrum(sketches[part]) for part in chunks(sketches.shape[0], sketches.shape[1], CPU)])
        self.points, self._odd = (
            evened_out(spectra[..., start::2].flatten(1), rows, FREQUENCIES**2, DAMPING) for start in (0, 1)
        )
        if features is not None:
            self.points = torch.cat([self.points, evened_out(features, rows, FEATURE_AXES)], 1).mul_(0.5**0.5)
        some = rows[:: max(1, len(rows) // CHANCE_ROWS)][:CHANCE_ROWS]
        closest = (self.points[some] @ self.points[some].T).fill_diagonal_(-2).argmax(1)
        self.surest = SUREST_SHARE * float(self.distance(some, some[closest]).median())

    def is_candidate(self, first: Tensor, second: Tensor, similarity: Tensor) -> Tensor:
        first, near = first.expand_as(second), 1 - similarity < STANDS_OUT * (1 - similarity[:, -1:])
        odd = torch.zeros_like(similarity).masked_scatter_(near, self._odd_cosine(first[near], second[near]))
        # A picture that is its own mirror image has no odd frequencies to go by.
        return (odd.abs() > LEAST_ODD) | (similarity > ALWAYS_ABOVE)

    def distance(self, first: Tensor, second: Tensor, similarity: Tensor | None = None) -> Tensor:
        pairs, places = (first.minimum(second) * len(self.points) + first.maximum(second)).unique(return_inverse=True)
        found = [torch.zeros(0)]
        for part in pairs.split(PAIRS_AT_ONCE) if len(pairs) else ():
            first, second = part // len(self.points), part % len(self.points)
            one, other = (pixels_of(self._sketches[rows]) for rows in (first, second))
            is_mirrored = (self._odd_cosine(first, second) < 0).view(-1, 1, 1, 1)
            found.append(difference(one, torch.where(is_mirrored, other.flip(3), other)))
        return torch.cat(found)[places]

    def _odd_cosine(self, first: Tensor, second: Tensor) -> Tensor:
        parts = zip(first.split(1 << 14), second.split(1 << 14), strict=True)
        return torch.cat([(self._odd[one] * self._odd[other]).sum(1, dtype=torch.float32) for one, other in parts])


def _spectrum(sketches: Tensor) -> Tensor:
    """(rows, down, across): the lowest frequencies of the brightness, at unit length."""
    grey = pixels_of(sketches).permute(0, 2, 3, 1) @ LUMA
    grey -= (grey @ WINDOW @ WINDOW / WINDOW.sum() ** 2).view(-1, 1, 1)
    return normalize(COSINES @ grey @ COSINES.T * EMPHASIS, dim=(1, 2))  # type: ignore[arg-type]
