"""What the host lends an exporter: the corrected rows, and safe ways to write them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dmlp_cli.data.images.sources import Boxes, Images, Shards
from dmlp_cli.data.own_table import write_own_table
from dmlp_cli.data.stored import class_folders, writing
from dmlp_cli.data.stored.originals import Files, InShards
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.progress import Reporter


class ExportRow(NamedTuple):
    id: str
    label: str
    given_label: str
    confidence: float
    action: str
    file: str
    """Its image, relative to the image folder. The id, if that is unknown."""
    split: str = ""
    """Blank if the data set has none."""
    is_held_out: bool = False
    is_edited: bool = False
    """Whether a person has set its label in labels.csv."""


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
    _purified: Purified
    _source: Images | None

    @property
    def has_image_files(self) -> bool:
        """False if the images lie inside shards, or are boxes. `write_class_folders` then makes files of them."""
        return not isinstance(self._source, Shards | Boxes)

    def write_own_table(self, labels: Mapping[str, str]) -> None:
        """Copy the user's label table into `out`, with these labels, by id, in place of its own."""
        write_own_table(self._purified, self.images, labels, self.out, self._overwrite, self.reporter)

    def write_files(self, writers: Mapping[str, writing.Writer]) -> None:
        """Each function writes the file of its name, at the path that it is given. All appear in `out`, or none."""
        writing.write_files(self.out, writers, self._overwrite)

    def write_class_folders(self, part_of: Callable[[ExportRow], str]) -> list[str]:
        """Copy or link each row's image into `out/PART/CLASS/`, and return where. It takes `needs_images`."""
        entries = [
            class_folders.Entry(row.id, f"{self.images}/{row.file}", part_of(row), row.label) for row in self.rows
        ]
        store = InShards(self._source, f"{self.images}/") if isinstance(self._source, Shards | Boxes) else Files()
        return class_folders.write_class_folders(
            self.out, entries, self._originals, store, self._link, self._overwrite, self.reporter
        )
