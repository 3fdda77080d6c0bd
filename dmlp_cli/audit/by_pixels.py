"""Near-duplicates and turned copies by thumbnails: search, screen by spectrum, and confirm by registration."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.audit.constants import MOST_DIFFERENCE, PIXEL_GAP, REFERENCE, SAME_PIXELS, SCREEN, SPECTRUM_DAMPING
from dmlp_cli.audit.registration import LUMA, difference
from dmlp_cli.audit.search import search
from dmlp_cli.audit.sets import connect
from dmlp_cli.data.images.sketch import SIDE, pixels_of
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks

_places = torch.arange(SIDE**2).view(SIDE, SIDE)
# (8, pixels): each turn and flip as an order of the pixels. The first two, upright and mirrored, are near-duplicates.
ORIENTATIONS = torch.stack([p.flip(axes).flatten() for p in (_places, _places.T) for axes in ([], [1], [0], [0, 1])])
FREQUENCIES = SIDE // 3
_angles, _orders = math.pi * (torch.arange(SIDE) + 0.5) / SIDE, torch.arange(FREQUENCIES)
# The window fades the edges, which a crop changes most.
WINDOW = _angles.sin()
COSINES = (_angles * _orders[:, None]).cos() * WINDOW
EMPHASIS = (_orders**2 + _orders[:, None] ** 2) ** 0.25
# (frequencies, 4): a flip negates the odd frequencies along its axis.
SIGNS = torch.stack([(-1.0) ** (a * _orders + b * _orders[:, None]).flatten() for b in (0, 1) for a in (0, 1)], 1)


def related_by_pixels(sketches: Rows, rows: Tensor, suggested: Tensor | None) -> tuple[Tensor, Tensor]:
    """Leaders of near-duplicates and of groups, as places in the shuffled `rows`. Features give the `suggested`."""
    spectra = torch.cat([_spectra(sketches[part]) for part in chunks(sketches.shape[0], sketches.shape[1], CPU)])
    neighbours = search(_invariant(spectra), rows, SPECTRUM_DAMPING)[1].rows
    neighbours = neighbours if suggested is None else torch.cat([neighbours, suggested[:, :REFERENCE]], 1)
    first, second, reference = _screened(spectra[rows], neighbours)

    def registered(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        one, other = rows[one], rows[other]
        found, turns = torch.empty(len(one)), torch.empty_like(one)
        for part in chunks(len(one), 4 * sketches.shape[1], CPU):
            turns[part] = _cosines(spectra[one[part]], spectra[other[part], None])[:, 0].argmax(1)
            turned = pixels_of(sketches[other[part]]).flatten(2).take_along_dim(ORIENTATIONS[turns[part], None], 2)
            found[part] = difference(pixels_of(sketches[one[part]]), turned.unflatten(2, (SIDE, SIDE)))
        return found, turns

    distance, turns = registered(first, second)
    first, second, distance, turns = (each[distance < MOST_DIFFERENCE] for each in (first, second, distance, turns))
    involved, at = torch.stack([first, second]).unique(return_inverse=True)
    own, reach = torch.arange(len(rows)), registered(involved, reference[involved])[0][at].amin(0)
    # How far apart unrelated pictures are: the nearest in a small sample, which seldom holds a near-duplicate.
    some = spectra[rows[:64]].flatten(1)
    usual = registered(own[:64], (some @ some.T).fill_diagonal_(-2).argmax(1))[0].median()
    is_same = distance < (PIXEL_GAP * reach).clamp(min=SAME_PIXELS * usual)
    is_upright = is_same & (turns < 2)
    return connect(own, first[is_upright], second[is_upright]), connect(own, first[is_same], second[is_same])


def _screened(spectra: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs that are worth registering, each once, and a neighbour of each row to measure them against."""
    pairs, references = [], []
    for part in chunks(len(spectra), neighbours.shape[1] * FREQUENCIES**2, CPU):
        near = neighbours[part].sort(1).values
        distance = 1 - _cosines(spectra[part], spectra[near]).amax(2)
        distance[:, 1:].masked_fill_(near[:, 1:] == near[:, :-1], 2)
        reach, column = distance.kthvalue(min(REFERENCE, len(spectra) - 1), keepdim=True)
        at, close = (distance < (SCREEN * reach).clamp(min=SAME_PIXELS)).nonzero(as_tuple=True)
        pairs.append(torch.stack([at + part.start, near[at, close]]).sort(0).values)
        references.append(near.gather(1, column)[:, 0])
    low, high = torch.cat(pairs, 1)
    codes = (low * len(spectra) + high).unique()
    return codes // len(spectra), codes % len(spectra), torch.cat(references)


def _spectra(sketches: Tensor) -> Tensor:
    """(rows, down, across): the lowest frequencies of the brightness, at unit length."""
    grey = pixels_of(sketches).permute(0, 2, 3, 1) @ LUMA
    grey -= (grey @ WINDOW @ WINDOW / WINDOW.sum() ** 2).view(-1, 1, 1)
    return normalize((COSINES @ grey @ COSINES.T * EMPHASIS).flatten(1)).view(-1, FREQUENCIES, FREQUENCIES)


def _invariant(spectra: Tensor) -> Tensor:
    """A descriptor that is the same in all eight orientations."""
    unsigned = torch.where((SIGNS < 0).any(1).view_as(EMPHASIS), spectra.abs(), spectra)
    return (unsigned + unsigned.mT).triu_().add_((unsigned - unsigned.mT).abs_().tril_()).flatten(1)


def _cosines(spectra: Tensor, others: Tensor) -> Tensor:
    """(rows, others of each, 8): between each spectrum and each orientation of the others."""
    signed = spectra.flatten(1)[:, :, None] * SIGNS
    transposed = signed.unflatten(1, EMPHASIS.shape).transpose(1, 2).flatten(1, 2)
    return others.flatten(2) @ torch.cat([signed, transposed], 2)
