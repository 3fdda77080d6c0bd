"""The features that a purified folder was made from."""

from dataclasses import replace
from pathlib import Path

from dmlp_cli.data.stored.feature_file import fingerprint_of
from dmlp_cli.data.stored.matrix import Matrix, open_matrix
from dmlp_cli.data.stored.purified import LABELS, Purified
from dmlp_cli.errors import DmlpError


def purified_features(source: Purified, folder: Path, moved_to: Path | None = None) -> Matrix:
    """With a row for each one of labels.csv."""
    path = moved_to or source.features_file
    if not path.is_file() or fingerprint_of(matrix := open_matrix(path)) != source.summary["inputs"]["features"]:
        raise DmlpError(
            f"The features that were purified are no longer in {path}. Pass their file with --features, "
            "or run dmlp purify again."
        )
    if source.stored_rows is not None and (source.stored_rows < 0).any():
        raise DmlpError(f"The rows of {folder / LABELS} no longer follow the features. Restore their ids and order.")
    return replace(matrix, kept=source.stored_rows)
