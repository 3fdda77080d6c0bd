"""No command replaces or removes a file that it still has open or mapped."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import dmlp_cli as api
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.matrix import open_matrix
from dmlp_cli.errors import DmlpError
from dmlp_cli.review import server
from tests import training
from tests.helpers import dmlp, make_images, read_rows, write_table
from tests.pretend_windows import needs_proc, pretend_windows
from tests.training import space as space

pytestmark = needs_proc
FEATS = Path("feats.safetensors")


@pytest.fixture
def refused():
    with pretend_windows() as files:
        yield files


def encode():
    return api.features("images", encoder="pixels", image_size=4)


@pytest.fixture
def case():
    """Encoded, and since then grown by one image."""
    case = make_images(Path(), class_folders=True)
    encode()
    shutil.copy(case.source / case.ids[0], case.source / "red" / "new.png")
    return case


@pytest.mark.parametrize("hold", [lambda path: open(path, "rb"), lambda path: np.load(path, "r")])  # noqa: SIM115
def test_the_simulation_refuses_a_file_in_use(hold, refused):
    np.save("e.npy", np.ones(3))
    held = hold("e.npy")
    with pytest.raises(PermissionError):
        os.unlink("e.npy")
    assert held is not None and len(refused) == 1


def test_a_second_features_run_replaces_the_file(case, refused):
    assert encode().rows == len(case.ids) + 1 == open_matrix(FEATS).shape[0]
    assert not list(Path().glob(".*.partial")) and refused == []


def test_features_that_the_caller_still_holds_are_closed_and_then_refused(case, refused):
    held = open_matrix(FEATS)
    assert encode().rows == len(case.ids) + 1
    with pytest.raises(DmlpError, match="rewritten"):
        held[:]


def test_a_file_that_another_program_holds_is_named_with_the_remedy(case, refused):
    with FEATS.open("rb"):
        dmlp("features", "images", "--encoder", "pixels", "--image-size", 4).refused(FEATS, "close what has it open")


def test_the_end_of_a_review_writes_the_result(case, refused, monkeypatch):
    api.purify()
    verdict = [(case.ids[0], "blue")]
    monkeypatch.setattr(server.Server, "run", lambda *_: write_table("purified/verdicts.csv", verdict))
    api.review_labels(open_browser=False)
    assert [row["label"] for row in read_rows("purified/labels.csv") if row["id"] == case.ids[0]] == ["blue"]
    assert refused == []


def test_purify_and_train_run_again(case, refused):
    for seed in (0, 1):
        api.purify(seed=seed)
        api.train("eac", seed=seed, overwrite=True)
        api.predict(features=FEATS)
    assert refused == []


def test_a_resumed_run_replaces_its_checkpoint(space, refused):
    training.interrupt_and_resume(space, "naive")
    assert refused == []


def test_tensors_that_were_read_do_not_hold_their_file(refused):
    formats.save_tensors(Path("t.safetensors"), {"some": torch.ones(3), "none": torch.ones(0)}, {})
    tensors = formats.read_tensors(Path("t.safetensors"))
    os.unlink("t.safetensors")
    assert (tensors["some"].tolist(), tensors["none"].tolist()) == ([1, 1, 1], [])
