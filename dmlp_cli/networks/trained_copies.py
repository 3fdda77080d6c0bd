"""Which test images are copies of ones that a model was trained on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.audit.related import find_related
from dmlp_cli.audit.unusable import find_blank_and_dark
from dmlp_cli.data.stored.feature_file import features_header, open_features
from dmlp_cli.data.stored.matrix import Matrix, open_matrix
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.data.stored.verdict_file import VerdictFile
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.provenance import purified_folder
from dmlp_cli.networks.trained_on import hash_rows, is_trained_on
from dmlp_cli.progress import Silent
from dmlp_cli.purifier.problem import Rows


@dataclass(frozen=True)
class _Stacked:
    first: Rows
    second: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape[0] + self.second.shape[0], self.first.shape[1]

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor:
        rows = torch.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        values, is_first = torch.empty(len(rows), self.shape[1]), rows < self.first.shape[0]
        values[is_first] = self.first[rows[is_first]].float()
        values[~is_first] = self.second[rows[~is_first] - self.first.shape[0]].float()
        return values


def find_trained_copies(
    model: Path, training: dict[str, Any], features: Matrix | None, sketches: Matrix | None
) -> dict[int, str] | None:
    """The training id for each test row that has one. None if the training features are not at hand.

    A model folder holds nothing that shows what its training images look like, so they are read from that file.
    """
    with suppress(DmlpError):
        folder = purified_folder(model, training)
        purified = read_purified(folder)
        path = purified.features_file
        own = open_features(path, None, Silent()) if features_header(path) else None
        matrix, ids = (own.matrix, own.listing.ids) if own else (open_matrix(path), purified.ids)
        trained = is_trained_on(model, hash_rows(matrix)).nonzero()[:, 0]
        distinct = {entry.id for entry in VerdictFile(folder).entries.values() if entry.verdict.is_distinct}
        if not len(trained) or len(ids) != matrix.shape[0]:
            return None
        both = features and _Stacked(matrix.keeping(trained), features)
        if sketches and own and own.sketches:
            groups = find_related(both, _Stacked(own.sketches.keeping(trained), sketches)).duplicates[len(trained) :]
            groups[find_blank_and_dark(sketches)[0]] = len(trained)
        elif both:
            groups = find_related(both, None).duplicates[len(trained) :]
        else:
            return None
        rows = (groups < len(trained)).nonzero()[:, 0]
        pairs = zip(rows.tolist(), trained[groups[rows]].tolist(), strict=True)
        return {row: ids[first] for row, first in pairs if ids[first] not in distinct}
    return None
