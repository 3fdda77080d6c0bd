"""Every TIFF layout gives the picture that it holds, and a decoded image is only pixels."""

import io
import sys
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from dmlp_cli.data.images.decoders import UnreadableImage, read_if_deep, read_size
from dmlp_cli.data.images.squares import decode

Y, X = np.mgrid[:32, :48]
RGB = np.dstack([X / 47, Y / 31, (X + Y) / 78])
GREY, OPACITY = RGB[..., :1], RGB[..., 1:2]
BLACK = 1 - RGB.max(2, keepdims=True)
INKS = np.dstack([1 - RGB / np.maximum(1 - BLACK, 1e-9), BLACK])
YCBCR = np.asarray(Image.fromarray((RGB * 255).round().astype("u1")).convert("YCbCr")) / 255


def on_white(colours):
    return colours * OPACITY + 1 - OPACITY


# The bands, their photometric interpretation and extra samples, and the picture.
LAYOUTS = {
    "grey": (GREY, "minisblack", [], GREY),
    "inverted": (1 - GREY, "miniswhite", [], GREY),
    "inverted, alpha": (np.dstack([1 - GREY, OPACITY]), "miniswhite", [2], on_white(GREY)),
    "two bands": (RGB[..., :2], "minisblack", [0], GREY),
    "three bands": (RGB, "minisblack", [0, 0], RGB),
    "nine bands": (np.dstack([RGB] * 3), "minisblack", [0] * 8, RGB),
    "rgb, infrared": (np.dstack([RGB, GREY]), "rgb", [0], RGB),
    "alpha": (np.dstack([RGB, OPACITY]), "rgb", [2], on_white(RGB)),
    "alpha last": (np.dstack([RGB, GREY, OPACITY]), "rgb", [0, 2], on_white(RGB)),
    "premultiplied": (np.dstack([RGB * OPACITY, OPACITY]), "rgb", [1], on_white(RGB)),
    "cmyk": (INKS, "separated", [], RGB),
    "cmyk, alpha": (np.dstack([INKS, OPACITY]), "separated", [2], on_white(RGB)),
    "ycbcr": (YCBCR, "ycbcr", [], RGB),
}


def error_of(picture, top=255):
    return np.abs(np.asarray(decode("a.tif", 8, (0, top))) - 255 * picture).max()


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("<u2", 65535), (">u2", 65535), ("f4", 1)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, dtype, top, planar):
    bands, photometric, extras, picture = LAYOUTS[layout]
    if layout == "ycbcr" and dtype != "u1":
        return
    values = ((bands * top).round() if top > 1 else bands).astype(dtype)
    options = {"photometric": photometric, "extrasamples": extras, "compression": "lzw" if planar else None}
    if values.shape[2] == 1:
        tifffile.imwrite("a.tif", values[..., 0], **options)
    elif planar:
        tifffile.imwrite("a.tif", values.transpose(2, 0, 1), planarconfig="separate", tile=(16, 16), **options)
    else:
        tifffile.imwrite("a.tif", values, planarconfig="contig", **options)
    assert error_of(picture, top) < 4 and sorted(read_size("a.tif")) == [32, 48]
    assert (read_if_deep("a.tif") is None) == (dtype == "u1" or photometric == "separated")


@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "jpegxl", "webp", "png", "zstd", "lerc", "packbits"])
def test_compressions(compression):
    tifffile.imwrite("a.tif", (RGB * 255).round().astype("u1"), photometric="rgb", compression=compression)
    assert error_of(RGB) < 16


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "raw"), ("L", "jpeg"), ("RGB", "jpeg"), ("CMYK", "jpeg"), ("YCbCr", "jpeg")]
    + [(mode, how) for mode in ("P", "PA", "LA", "YCbCr", "LAB", "CMYK") for how in ("raw", "tiff_lzw")],
)
def test_what_pillow_writes(mode, compression):
    image = Image.fromarray((RGB * 255).astype("u1"))
    image = (image.convert("P") if mode == "PA" else image).convert(mode)
    image.save("a.tif", compression=compression)
    assert error_of(np.asarray(image.convert("RGB")) / 255) < (16 if compression == "jpeg" else 4)


@pytest.mark.parametrize("compression", [1, 8])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_subsampled_ycbcr(compression, orientation):
    blocks = (YCBCR * 255).reshape(16, 2, 24, 2, 3).swapaxes(1, 2).reshape(-1, 4, 3)
    strip = np.hstack([blocks[..., 0], blocks[..., 1:].mean(1)]).round().astype("u1").tobytes()
    tifffile.imwrite("a.tif", np.zeros((32, 48, 3), "u1"), photometric="ycbcr", extratags=[(274, 3, 1, orientation)])
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        end, strip = file.filehandle.size, zlib.compress(strip) if compression == 8 else strip
        for tag, value in {259: compression, 273: end, 279: len(strip), 530: (2, 2)}.items():
            file.pages.first.tags[tag].overwrite(value)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes() + strip)
    stored = Image.fromarray((RGB * 255).astype("u1"))
    stored.getexif()[274] = orientation
    assert error_of(np.asarray(ImageOps.exif_transpose(stored)) / 255) < 10


def test_a_16_bit_palette():
    colours = np.random.default_rng(0).integers(0, 65536, (3, 65536), "u2")
    tifffile.imwrite("a.tif", (X * Y).astype("u2"), photometric="palette", colormap=colours)
    assert error_of(colours.T[X * Y] / 65535) < 2


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF"])
def test_a_decoded_image_is_only_pixels(form):
    Image.new("RGB", (40, 30), "red").save("photo", form, comment=b"private")
    image = decode("photo", 8)
    assert type(image) is Image.Image and not image.info
    image.save(io.BytesIO(), "JPEG")


def test_heic_without_its_package(monkeypatch):
    pillow_heif.from_bytes("RGB", (64, 64), bytes(3 * 64 * 64)).save("a.heic")
    Path("video.heic").write_bytes(b"\0\0\0\x14ftypqt  \0\0\0\0qt  ")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableImage, match="pip install pillow-heif"):
        decode("a.heic", 8)
    with pytest.raises(UnreadableImage, match="not a readable image"):
        decode("video.heic", 8)
