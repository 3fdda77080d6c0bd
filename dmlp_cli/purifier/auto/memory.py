"""Whether a job fits, decided before any work is done."""

import torch

from dmlp_cli.errors import DmlpError, gigabytes
from dmlp_cli.hardware import free_memory
from dmlp_cli.purifier.auto.chains import CHAINS
from dmlp_cli.purifier.auto.classifier import BATCH
from dmlp_cli.purifier.auto.shard import MOST_FOLDS, shard_count
from dmlp_cli.purifier.problem import Problem
from dmlp_cli.purifier.whitening import MAX_WIDTH, SEARCH_WIDTH, WHITENING_ROWS
from dmlp_cli.tensors import CPU

BYTES_PER_ROW = 1000


def choose_storage(problem: Problem, device: torch.device) -> torch.device:
    """Where a whitened shard goes. Refuses a job that cannot fit."""
    (rows, width), classes, trusted = problem.features.shape, problem.classes, len(problem.trusted)
    shard_rows, kept_width = rows // shard_count(rows, classes) + trusted, min(width, MAX_WIDTH)
    stored = 2 * shard_rows * kept_width
    whitening = 16 * min(rows, WHITENING_ROWS) * width + 40 * min(rows, width) ** 2
    for_each_fold = 12 * min(rows, BATCH) + 28 * kept_width
    per_class = (CHAINS if trusted else 1) * (24 * classes + MOST_FOLDS * for_each_fold + 20 * trusted)
    working = whitening + classes * per_class + shard_rows * (BYTES_PER_ROW + 6 * min(width, SEARCH_WIDTH))
    storage = device if working + stored < 0.8 * free_memory(device) else CPU
    needs = {device: working}
    needs[storage] = needs.get(storage, 0) + stored
    for place, needed in needs.items():
        if needed > (free := free_memory(place)):
            raise DmlpError(
                f"{rows:,} rows of width {width:,} in {classes:,} classes need about {gigabytes(needed)} of "
                f"{place.type.upper()} memory, and {gigabytes(free)} is free. Use a larger machine or fewer classes."
            )
    return storage
