from pathlib import Path
from unicodedata import normalize

import pytest

from dmlp_cli.data.images.listing import list_images
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from tests.helpers import write_table

FILES = ["0007.png", "cats/1.jpg", "dogs/1.jpg", normalize("NFD", "été.png"), "noël.png", 'a, "b".png', "v1.2.JPG"]


def table_of(*rows):
    return read_table(write_table("labels.csv", rows))


def folder_of(*files):
    for file in files:
        Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", file).touch()
    return Path("photos")


@pytest.mark.parametrize(
    ("spelling", "row"),
    [
        ("0007", 0),
        ("./0007.png", 0),
        ("cats\\1.jpg", 1),
        (".\\dogs\\1", 2),
        ("C:\\data\\photos\\dogs\\1.jpg", 2),
        ("été.png", 3),
        (normalize("NFD", "noël"), 4),
        ('a, "b".png', 5),
        ("v1.2", 6),
        ("v1.2.jpg", 6),
        ("birds/1.jpg", None),
        ("0007.jpg", None),
    ],
)
def test_spellings(spelling, row):
    assert IdIndex(FILES, folder_name="photos").locate(table_of((spelling, "cat"))) == [row]


def test_an_ambiguous_id_names_both_files():
    with pytest.raises(DmlpError, match="row 2.*'cats/1.jpg' or 'dogs/1.jpg'"):
        IdIndex(FILES).locate(table_of(("1.jpg", "cat")))


def test_an_exact_id_wins():
    assert IdIndex(["a/1.jpg", "1.jpg"]).locate(table_of(("1.jpg", "cat"))) == [1]


def test_a_repeated_id_is_one_row_with_votes():
    table = table_of(("1.png", "cat"), ("2.png", "cat"), ("1", "dog"), ("3.png", "cat"), ("1.png", "dog"), ("2", ""))
    listing = list_images(Folder(folder_of("1.png", "2.png", "3.png")), table, Reporter())
    assert (listing.ids, listing.labels) == (["1.png", "2.png", "3.png"], ["dog", "cat", "cat"])
    assert [vote[:2] for vote in listing.votes] == [(0, "cat"), (0, "dog"), (0, "dog"), (1, "cat")]


def test_clutter_is_neither_image_nor_class():
    clutter = [".DS_Store", "cat/._1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/cat/1.jpg", "cat/notes.txt"]
    listing = list_images(Folder(folder_of("cat/1.jpg", "dog/deep/2.JPEG", *clutter)), None, Reporter())
    assert (listing.ids, listing.labels) == (["cat/1.jpg", "dog/deep/2.JPEG"], ["cat", "dog"])
