"""What the host lends an exporter: the corrected rows, and safe ways to write them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dmlp_cli.data.stored import class_folders, writing
from dmlp_cli.progress import Reporter


class ExportRow(NamedTuple):
    id: str
    label: str
    given_label: str
    confidence: float
    action: str
    file: str
    """Its image, relative to the image folder. The id, if that is unknown."""


@dataclass(frozen=True)
class ExportTask:
    rows: list[ExportRow]
    """Those with a label, in the data set's order."""
    classes: list[str]
    images: Path | None
    """The image folder, if it is known."""
    out: Path
    reporter: Reporter
    _originals: Mapping[str, str]
    _link: bool
    _overwrite: bool

    def write_files(self, writers: Mapping[str, writing.Writer]) -> None:
        """Each function writes the file of its name, at the path that it is given. All appear in `out`, or none."""
        writing.write_files(self.out, writers, self._overwrite)

    def write_class_folders(self, part_of: Callable[[ExportRow], str]) -> None:
        """Copy or link each row's image into `out/PART/CLASS/`. It takes a spec with `needs_images`."""
        entries = [
            class_folders.Entry(row.id, f"{self.images}/{row.file}", part_of(row), row.label) for row in self.rows
        ]
        class_folders.write_class_folders(
            self.out, entries, self._originals, self._link, self._overwrite, self.reporter
        )
