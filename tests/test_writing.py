import errno
import os
from pathlib import Path

import pytest
import torch

from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from tests.helpers import snapshot

OUT = Path("out")


def text(content):
    return lambda path: path.write_text(content)


def full_disk(path):
    path.write_text("half")
    raise OSError(errno.ENOSPC, "No space left on device")


def test_own_files_are_replaced_and_others_stay():
    writing.write_files(OUT, {"a": text("old")}, False)
    (OUT / "notes").write_text("mine")
    writing.write_files(OUT, {"a": text("new")}, False)
    assert [(OUT / name).read_text() for name in ("a", "notes")] == ["new", "mine"]


@pytest.mark.parametrize(("name", "cause"), [("a", "has been edited"), ("b", "was not written by dmlp")])
def test_a_persons_file_needs_overwrite(name, cause):
    writing.write_files(OUT, {"a": text("old")}, False)
    (OUT / name).write_text("mine")
    with pytest.raises(DmlpError, match=cause):
        writing.write_files(OUT, {name: text("new")}, False)
    assert (OUT / name).read_text() == "mine"
    writing.write_files(OUT, {name: text("new")}, True)
    assert (OUT / name).read_text() == "new"


def test_a_failed_write_replaces_nothing():
    writing.write_files(OUT, {"a": text("old"), "b": text("old")}, False)
    before = snapshot(OUT)
    with pytest.raises(DmlpError, match="No space left"):
        writing.write_files(OUT, {"a": text("new"), "b": full_disk}, False)
    assert snapshot(OUT) == before


def test_a_failed_first_write_leaves_no_folder():
    with pytest.raises(DmlpError, match="No space left"):
        writing.write_files(OUT / "deep" / "er", {"a": full_disk}, False)
    assert os.listdir() == []


def test_an_unwritable_folder_is_refused_before_any_work(monkeypatch):
    def denied(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(Path, "mkdir", denied)
    with pytest.raises(DmlpError, match="Cannot write out: Permission denied"):
        writing.check_replaceable(OUT, ["a"], False)


def test_tensor_files_get_the_usual_permissions():
    writing.write_file(Path("t.safetensors"), lambda path: formats.save_tensors(path, {"t": torch.ones(1)}, {}))
    Path("plain").touch()
    assert os.stat("t.safetensors").st_mode == os.stat("plain").st_mode
