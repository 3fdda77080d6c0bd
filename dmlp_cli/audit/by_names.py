"""Variants by their file names, where the features bear the names out."""

from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.audit.sets import first_with_same
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks, random_order

REFERENCE_ROWS = 1024


def borne_out(features: Rows, names: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Of these rows, those that are nearer to the first with their name than to a sample of others, and those firsts.

    None is, unless most are: a name such as `download`, or a numbering that starts again, matches some by chance.
    """
    first, sample = first_with_same(names)[rows], random_order(len(names))[:REFERENCE_ROWS].sort().values
    centre, is_near = (others := features[sample].float()).mean(0), rows < 0
    others = normalize(others - centre)
    for part in chunks(len(rows), len(others) + features.shape[1], CPU):
        own, theirs = (normalize(features[each[part]].float() - centre) for each in (rows, first))
        rivals = (own @ others.T).masked_fill_(names[rows[part], None] == names[sample], -1)
        is_near[part] = (own * theirs).sum(1) > rivals.amax(1)
    is_near &= 2 * is_near.sum() > len(rows)
    return rows[is_near], first[is_near]
