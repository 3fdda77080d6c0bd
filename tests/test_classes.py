import pytest

from dmlp_cli.data.classes import MOST_CLASSES, Classes
from dmlp_cli.errors import DmlpError


def test_names_come_back_exactly():
    labels = ["NA", "None", "007", "T-shirt/top", "靴", "", "-1"]
    classes = Classes(labels)
    assert len(classes) == 6
    assert classes.spell(classes.codes(labels)) == labels


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("cat", "Cat"), ("3", "3.0"), ("3.0", "3"), ("007", "7"), ("café", "cafe\u0301"), ("a b", "a  b"), ("a", "A")],
)
def test_another_tables_spelling_joins_the_same_class(ours, theirs):
    classes = Classes([ours, "other"], [theirs])
    assert classes.spell(classes.codes([theirs])) == [ours]
    assert classes.respelled == {theirs: ours}


@pytest.mark.parametrize("labels", [["A", "a"], ["007", "7"], ["3", "3.5"]])
def test_distinct_names_stay_apart(labels):
    assert Classes(labels, labels).names == labels


def test_the_commonest_spelling_is_kept():
    assert Classes(["Cat", "cat", "cat"], ["CAT"] * 5).names == ["cat"]


def test_too_many_classes():
    with pytest.raises(DmlpError, match="the limit is 50,000"):
        Classes(map(str, range(MOST_CLASSES + 1)))
