"""A copy of a user's table in which some labels differ and some rows are left out. Nothing else changes."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from dmlp_cli.data.tables.edits import plan
from dmlp_cli.data.tables.rewriting_parquet import rewrite_parquet
from dmlp_cli.data.tables.rewriting_text import rewrite_delimited, rewrite_json
from dmlp_cli.data.tables.rewriting_workbook import rewrite_workbook
from dmlp_cli.data.tables.table import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from dmlp_cli.data.tables.text import as_bytes_like, read_text
from dmlp_cli.settings import TableOptions


def rewrite_table(
    source: Path, options: TableOptions, labels: Mapping[int, str], out: Path, removed: Collection[int] = ()
) -> None:
    """`labels` has the label of some rows, changed or not, which count from 0 as `read_table` gives them."""
    edits, suffix = plan(source, options, labels, removed) if labels or removed else None, source.suffix.lower()
    if not (edits and (edits.changes or removed)):
        shutil.copyfile(source, out)
    elif suffix in PARQUET_SUFFIXES:
        rewrite_parquet(edits, out)
    elif suffix in WORKBOOK_SUFFIXES:
        rewrite_workbook(edits, out)
    else:
        rewrite = rewrite_json if suffix in JSON_SUFFIXES else rewrite_delimited
        out.write_bytes(as_bytes_like(rewrite(edits, read_text(source, options.encoding)), source, options.encoding))
