"""Open features never give the rows of a file that has since taken their name."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import dmlp_cli as api
from dmlp_cli.data.stored import feature_file
from dmlp_cli.data.stored.matrix import open_matrix
from dmlp_cli.errors import DmlpError
from tests.helpers import make_images
from tests.pretend_windows import mapped_files, needs_proc, open_files

VALUES = np.arange(12.0).reshape(4, 3)
each_format = pytest.mark.parametrize("name", ["e.npy", "e.safetensors"])


def save(name, values):
    if name.endswith(".npy"):
        np.save(name, values)
    else:
        save_file({"features": values, "sketches": 2 * values}, name)
    return Path(name)


@each_format
def test_the_rows_stay_when_another_file_takes_the_name(name):
    matrix = open_matrix(save(name, VALUES))
    save(f"new-{name}", -VALUES).replace(name)
    assert matrix[:].tolist() == VALUES.tolist()
    assert open_matrix(Path(name))[:].tolist() == (-VALUES).tolist()


def test_a_sibling_has_the_same_rows_of_the_same_file():
    matrix = open_matrix(save("e.safetensors", VALUES)).keeping(torch.tensor([2, 0]))
    save("new.safetensors", -VALUES).replace("e.safetensors")
    assert matrix.sibling("sketches")[:].tolist() == (2 * VALUES[[2, 0]]).tolist()
    assert matrix.sibling("absent") is None


@each_format
@pytest.mark.parametrize("rows", [2, 4])
def test_a_file_that_is_written_over_is_refused(name, rows):
    os.utime(save(name, VALUES), (1, 1))
    matrix = open_matrix(Path(name))
    Path(name).write_bytes(save(f"new-{name}", -VALUES[:rows]).read_bytes())
    with pytest.raises(DmlpError, match=f"{name} was rewritten"):
        matrix[:]


def test_every_part_of_open_features_comes_from_one_file(monkeypatch):
    def parts(path):
        data = feature_file.open_features(path, None, api.Reporter())
        digests = data.contents.digests
        return data.fingerprint, data.listing, digests.tolist(), data.matrix[:].tolist(), data.sketches[:].tolist()

    def open_then_replace(path):
        matrix = open_matrix(path)
        new.replace(path)
        return matrix

    cases = (make_images(Path(str(seed)), seed=seed, class_folders=True) for seed in (0, 1))
    old, new = (
        api.features(case.source, encoder="pixels", image_size=4, out=case.source.with_suffix(".safetensors")).out
        for case in cases
    )
    expected = parts(old)
    monkeypatch.setattr(feature_file, "open_matrix", open_then_replace)
    assert parts(old) == expected


@needs_proc
@each_format
def test_the_file_is_mapped_only_during_a_read_and_closed_with_its_matrix(name):
    matrix, path = open_matrix(save(name, VALUES)), os.path.realpath(name)
    rows = matrix[:]
    assert path in open_files() and path not in mapped_files()
    del matrix
    assert path not in open_files() and rows.tolist() == VALUES.tolist()
