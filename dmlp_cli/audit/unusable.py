"""Blank and very dark pictures, judged beside the rest of their data set."""

import torch
from torch import Tensor

from dmlp_cli.audit import constants as c
from dmlp_cli.data.images.sketch import SIDE, full_range_of, pixels_of
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks


def find_blank_and_dark(sketches: Rows) -> tuple[Tensor, Tensor]:
    columns = []
    for part in chunks(sketches.shape[0], sketches.shape[1], CPU):
        pixels = pixels_of(own := sketches[part]).flatten(2).contiguous()
        light = pixels.amax(1).topk(round(c.BRIGHTEST_SHARE * SIDE**2), sorted=False).values.amin(1)
        columns.append(torch.stack([(pixels.amax(2) - pixels.amin(2)).amax(1), full_range_of(own), light]))
    spread, full_range, light = torch.cat(columns, 1)
    flat = min(c.FLAT_RANGE, c.SHARE_OF_USUAL_RANGE * float(spread.median()))
    blank = (spread <= flat) & (full_range <= c.NOISE_RANGE)
    return blank, ~blank & (light < min(c.DARK_BELOW, c.SHARE_OF_USUAL_LIGHT * float(light.median())))


def without_blank_classes(blank: Tensor, given: Tensor) -> Tensor:
    """Where most of a class is blank, as with empty pages or colour swatches, that is what the class looks like."""
    classes = given - given.min()
    counts = torch.bincount(classes, blank.float())
    return blank & ~((counts > 1) & (2 * counts > torch.bincount(classes)))[classes]
