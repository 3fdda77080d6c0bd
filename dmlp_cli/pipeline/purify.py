"""`dmlp purify`: repair the labels, and find copies, leaks and junk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from dmlp_cli.cleaning.adapted import with_scores
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.fitting import Method, Preset
from dmlp_cli.cleaning.inputs import Inputs
from dmlp_cli.cleaning.job import build_job
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.result import solve
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.records import as_text
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.paths import PathLike, optional_path, path_list
from dmlp_cli.progress import Reporter
from dmlp_cli.review.pages import report_of
from dmlp_cli.settings import PaperSettings, TableOptions


def purify(
    features: PathLike = "feats.safetensors",
    *,
    val: PathLike | Sequence[PathLike] | None = None,
    labels: PathLike | None = None,
    votes: PathLike | None = None,
    val_features: PathLike | None = None,
    unlabelled: Sequence[str] = (),
    new_classes: Sequence[str] = (),
    group_column: str | None = None,
    skip_duplicates: bool = False,
    forget: Sequence[str] = (),
    adapt: bool = False,
    preset: Preset = "auto",
    paper: PaperSettings = PaperSettings(),
    out: PathLike = "purified",
    images: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    check_order: bool = True,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> Purified:
    """Purify the labels of a features file, with the verdicts in `val` and in `out`, and write the folder `out`."""
    labels, votes, val_features, images = map(optional_path, (labels, votes, val_features, images))
    request = Request(
        Path(features),
        labels,
        path_list(val),
        votes,
        val_features,
        images,
        unlabelled,
        new_classes,
        tables,
        check_order,
        [forget] if isinstance(forget, str) else forget,
        group_column,
        skip_duplicates,
    )
    method = Method(preset, paper, seed, choose_device(device), adapt)
    with writing.sole_writer(Path(out)):
        workspace = Workspace.open(Path(out), request, overwrite, reporter)
        job = workspace.job(method, reporter)
        if adapt:
            from dmlp_cli.training.adaptation import tuned_scores  # slow to import

            job = with_scores(job, tuned_scores(job, method, Path(out), reporter))
        result = solve(job, method, reporter)
        workspace.write(result, report_of(result, reporter), reporter)
    return result.purified


def purify_arrays(
    features: ArrayLike | Tensor,
    labels: Sequence[object] | ArrayLike,
    trusted: dict[int, object] | None = None,
    *,
    unlabelled: Sequence[object] = (),
    new_classes: Sequence[object] = (),
    groups: Sequence[object] | ArrayLike | None = None,
    skip_duplicates: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> Purified:
    """Purify in memory. `trusted` maps randomly drawn row numbers to their verified labels; None means unlabelled."""
    matrix = Matrix.of_array(features if isinstance(features, Tensor) else np.asarray(features), "features")
    names = [as_text(label) for label in np.asarray(labels, dtype=object).tolist()]
    if len(names) != matrix.shape[0]:
        raise DmlpError(f"features has {matrix.shape[0]:,} rows and labels has {len(names):,}.")
    verdicts = {int(row): Verdict(as_text(np.asarray(label).item()), True) for row, label in (trusted or {}).items()}
    if wrong := [row for row, verdict in verdicts.items() if not (0 <= row < len(names) and verdict.label)]:
        raise DmlpError(f"trusted[{wrong[0]}] must be a label for one of the rows 0 to {len(names) - 1}.")
    columns = (
        {} if groups is None else {"groups": [as_text(each) for each in np.asarray(groups, dtype=object).tolist()]}
    )
    if columns and len(columns["groups"]) != len(names):
        raise DmlpError(f"labels has {len(names):,} rows and groups has {len(columns['groups']):,}.")
    data = FeatureSet(matrix, Listing(list(map(str, range(len(names)))), names, None, columns), matrix.fingerprint())
    reporter = Reporter()
    inputs = Inputs(data, verdicts, [*map(as_text, new_classes)]).without_labels([*map(as_text, unlabelled)], reporter)
    job = build_job(inputs, Findings.of(data, next(iter(columns), None), skip_duplicates), reporter)
    return solve(job, Method(seed=seed, device=choose_device(device)), reporter).purified
