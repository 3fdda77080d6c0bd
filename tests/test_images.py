import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from dmlp_cli.data.images import decoders, squares
from dmlp_cli.data.images.decoders import UnreadableImage
from dmlp_cli.data.images.squares import decode_for, square_of
from dmlp_cli.specs import Preprocessing

RED, GREY, WHITE = (200, 40, 40), (128, 128, 128), (255, 255, 255)
PLAIN = Image.new("RGB", (40, 30), RED)
PALETTE = PLAIN.quantize(2)
FORMS = {
    "jpeg": (PLAIN, {"format": "JPEG"}, RED),
    "cmyk": (PLAIN.convert("CMYK"), {"format": "JPEG"}, RED),
    "greyscale": (Image.new("L", (40, 30), 128), {"format": "JPEG"}, GREY),
    "16-bit png": (Image.fromarray(np.full((30, 40), 128 * 257, np.uint16)), {"format": "PNG"}, GREY),
    "16-bit tiff": (Image.fromarray(np.full((30, 40), 128 * 257, np.uint16)), {"format": "TIFF"}, GREY),
    "float tiff": (Image.new("F", (40, 30), 0.5), {"format": "TIFF"}, GREY),
    "palette": (PALETTE, {"format": "PNG"}, RED),
    "transparent palette": (PALETTE, {"format": "PNG", "transparency": 0}, WHITE),
    "transparent": (Image.new("RGBA", (40, 30), (0, 0, 0, 0)), {"format": "PNG"}, WHITE),
    "half transparent grey": (Image.new("LA", (40, 30), (0, 127)), {"format": "PNG"}, GREY),
    "gif": (PLAIN, {"format": "GIF"}, RED),
    "webp": (PLAIN, {"format": "WEBP", "lossless": True}, RED),
    "one pixel": (PLAIN.resize((1, 1)), {"format": "PNG"}, RED),
}


def load(path, size=8, **settings):
    preprocessing = Preprocessing(size, **settings)
    return square_of(decode_for(path, preprocessing), preprocessing).numpy().astype(int)


def speckles(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_right_colour_whatever_the_extension(form):
    image, options, colour = FORMS[form]
    image.save("photo.JPG", **options)
    pixels = load("photo.JPG")
    assert pixels.shape == (8, 8, 3)
    assert np.abs(pixels - colour).max() <= 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "stored_turn"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation(orientation, stored_turn, suffix):
    upright, exif = Image.linear_gradient("L").convert("RGB"), Image.Exif()
    exif[decoders.ORIENTATION_TAG] = orientation
    upright.save("upright.png")
    upright.rotate(stored_turn).save(f"turned.{suffix}", exif=exif)
    assert np.abs(load(f"turned.{suffix}") - load("upright.png")).max() <= 4


def test_resizing_matches_resize_then_centre_crop():
    speckles(90, 60).save("photo.png")
    expected = Image.open("photo.png").resize((48, 32), Image.Resampling.BICUBIC).crop((10, 2, 38, 30))
    assert np.abs(load("photo.png", 28, crop_share=0.875) - np.asarray(expected)).max() <= 1


def test_a_large_jpeg_is_reduced_while_decoding():
    PLAIN.resize((800, 640)).save("large.jpg")
    assert squares.decode("large.jpg", 100).size == (200, 160)


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png"])
@pytest.mark.parametrize(("share", "reason"), [(0, "empty file"), (0.5, "truncated")])
def test_cut_files_give_their_reason(name, share, reason):
    speckles(64, 64).save(name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(UnreadableImage, match=reason):
        load(name)


def test_a_web_page_named_jpg():
    Path("photo.jpg").write_text("<html>404</html>")
    with pytest.raises(UnreadableImage, match="not a readable image"):
        load("photo.jpg")


def test_too_many_pixels(monkeypatch):
    monkeypatch.setattr(decoders, "MOST_PIXELS", 1000)
    PLAIN.save("photo.png")
    with pytest.raises(UnreadableImage, match="more than 1,000 pixels"):
        load("photo.png")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["grey.tif", "photo.png", "deep.tif", "deep.png"])
def test_every_orientation_matches_pillow(name, orientation):
    grey, exif = speckles(12, 8).convert("L"), Image.Exif()
    exif[decoders.ORIENTATION_TAG] = orientation
    grey.save("plain.png", exif=exif)
    (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257) if "deep" in name else grey).save(name, exif=exif)
    expected = ImageOps.exif_transpose(Image.open("plain.png")).convert("RGB")
    assert np.array_equal(squares.decode(name, 8), expected)


def test_a_rotated_phone_photo():
    exif, stored = Image.Exif(), Image.linear_gradient("L").resize((96, 64)).convert("RGB")
    exif[decoders.ORIENTATION_TAG] = 6
    pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save("IMG.HEIC", exif=exif.tobytes(), quality=95)
    upright = np.asarray(stored.transpose(Image.Transpose.ROTATE_270), int)
    assert np.abs(np.asarray(squares.decode("IMG.HEIC", 8)) - upright).max() < 8


@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0x112, 0x11A, 0x128, 0x8769, 0x10F]),
            st.integers(0, 13),
            st.integers(0, 9),
            st.binary(min_size=4, max_size=4),
        ),
        max_size=4,
    ),
    st.sampled_from(["JPEG", "PNG", "WEBP"]),
)
@example([(0x11A, 3, 3, b"\0\0\0\1")], "JPEG")
def test_no_exif_costs_an_image(tmp_path_factory, entries, form):
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    path = tmp_path_factory.getbasetemp() / "odd.jpg"
    PLAIN.save(path, form, exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4))
    assert np.abs(load(path) - RED).max() <= 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF"])
def test_damage_anywhere_gives_pixels_or_a_reason(form):
    speckles(32, 32).save("photo", form)
    whole, random, outcomes = Path("photo").read_bytes(), np.random.default_rng(0), set()
    for start in [0, *random.integers(0, min(len(whole), 400), 40)]:
        Path("photo").write_bytes(whole[:start] + bytes(16) + whole[start + 16 :])
        try:
            outcomes.add(load("photo").shape)
        except UnreadableImage as error:
            outcomes.add(bool(str(error)))
    assert True in outcomes and outcomes <= {True, (8, 8, 3)}
