"""Small data sets in the layouts that other tools write, and dmlp's reading of them."""

from pathlib import Path

from dmlp_cli.data.images.listing import list_images
from dmlp_cli.data.images.sources import open_images
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.progress import Silent
from dmlp_cli.settings import TableOptions
from tests.helpers import dmlp, read_rows

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"


def touch(*files):
    for file in files:
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).touch()


def listed(table=None, **options):
    options = TableOptions(**options)
    return list_images(open_images(Path("data")), table and read_table(Path(table), options), Silent(), options)


def encode(*arguments):
    return dmlp("features", *arguments, "--encoder", "pixels", "--json")


def purified(*arguments):
    dmlp("purify", *arguments).ok()
    return {row["id"]: row for row in read_rows("purified/labels.csv")}
