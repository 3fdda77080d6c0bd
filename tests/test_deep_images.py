"""Images of more than 8 bits, with a sign, or of floats."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import dmlp_cli as api
from dmlp_cli.data.images import depth, survey
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.images.squares import decode
from tests.helpers import dmlp, read_rows


def png(path, values):
    Path(path).write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def colour_tiff(path, values):
    tifffile.imwrite(path, values, photometric="rgb", compression="lzw")


def planar_tiff(path, values):
    tifffile.imwrite(path, values.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def with_gaps(values, filler):
    values[0, :4] = filler
    return values.astype("f4")


FORMS = {
    "10-bit.png": (png, lambda unit: (unit[..., 0] * 1023).astype("u2")),
    "12-bit colour.png": (png, lambda unit: (unit * 4095).astype("u2")),
    "12-bit colour.tif": (colour_tiff, lambda unit: (unit * 4095).astype("u2")),
    "float planes.tif": (planar_tiff, lambda unit: unit.astype("f4")),
    "signed.tif": (tifffile.imwrite, lambda unit: (unit[..., 0] * 3000 - 1000).astype("i2")),
    "signed bytes.tif": (tifffile.imwrite, lambda unit: (unit[..., 0] * 255 - 128).astype("i1")),
    "32-bit.tif": (tifffile.imwrite, lambda unit: (unit[..., 0] * (2**32 - 1)).astype("u4")),
    "thermal.tif": (tifffile.imwrite, lambda unit: (unit[..., 0] * 2000 + 29_000).astype("u2")),
    "tiny doubles.tif": (tifffile.imwrite, lambda unit: unit[..., 0] * 1e-6),
    "no data.tif": (tifffile.imwrite, lambda unit: with_gaps(unit[..., 0] * 900 - 300, -9999)),
    "nan.tif": (tifffile.imwrite, lambda unit: with_gaps(unit[..., 0] * 30 - 35, np.nan)),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_range_serves_the_data_set(form):
    write, convert = FORMS[form]
    bright = np.random.default_rng(0).random((40, 50, 3))
    pictures = {f"bright {form}": bright, f"dim {form}": bright / 4}
    for name, unit in pictures.items():
        write(name, convert(unit))
    levels = survey.value_range(Folder(Path()), list(pictures))
    for name, unit in pictures.items():
        expected = 255 * (unit if convert(unit).ndim == 3 else unit[..., :1])
        assert np.abs(np.asarray(decode(name, 8, levels)) - expected)[1:].max() < 3


@given(st.lists(st.floats(width=32), min_size=1, max_size=12))
def test_any_values_keep_their_order(values):
    values = np.array(values, "f4")[None, :, None]
    levels = np.asarray(depth.to_8_bits(values, "own"), int)[0][~np.isnan(values.ravel())]
    assert (np.diff(levels[values[~np.isnan(values)].argsort()]) >= 0).all()


def brightness_classes(folder, tops):
    random = np.random.default_rng(0)
    for label, top in tops.items():
        Path(folder, label).mkdir(parents=True)
        for number in range(12):
            png(f"{folder}/{label}/{number}.png", random.integers(top // 2, top, (16, 16), "u2"))


@pytest.mark.parametrize("method", [["eac"], ["naive", "--epochs", 30, "--learning-rate", 0.01]])
def test_a_model_reads_new_images_with_its_own_range(method):
    brightness_classes("photos", {"dim": 1000, "bright": 4000})
    brightness_classes("new", {"dim": 1000})
    assert "0 (black) to 4095" in dmlp("features", "photos", "--encoder", "pixels").ok().stderr
    dmlp("purify").ok(), dmlp("train", "--method", *method).ok(), dmlp("predict", "new").ok()
    assert {row["label"] for row in read_rows("predictions.csv")} == {"dim"}


def test_features_with_another_range_are_refused():
    brightness_classes("photos", {"dim": 1000, "bright": 4000})
    brightness_classes("new", {"dim": 1000})
    dmlp("features", "photos", "--encoder", "pixels").ok(), dmlp("purify").ok(), dmlp("train", "--method", "eac").ok()
    encode = ("features", "new", "--encoder", "pixels", "--out", "new.safetensors")
    dmlp(*encode).ok()
    dmlp("evaluate", "--features", "new.safetensors").refused("--value-range 0 4095")
    dmlp(*encode, "--value-range", 0, 4095).ok()
    assert dmlp("evaluate", "--features", "new.safetensors", "--json").json["accuracy"] == 1


def test_a_version_1_model_keeps_its_full_scale():
    png("deep.png", np.full((8, 8), 4095, "u2"))
    folder = Path(__file__).with_name("stored")
    assert json.loads((folder / "model/config.json").read_text())["dmlp"]["format_version"] == 1
    levels = api.load_model(folder / "model").encoder.preprocessing.value_range
    assert decode("deep.png", 8, levels).getpixel((0, 0)) == (16, 16, 16)
