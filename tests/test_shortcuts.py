"""The quick forms of an encoder must give what its own forward pass gives."""

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import gelu, linear

import dmlp_cli as api
from dmlp_cli.data.stored.feature_file import open_features
from dmlp_cli.networks import frozen
from dmlp_plugins.timm_encoders.vit import shortcuts_for

CPU = torch.device("cpu")
PRECISIONS = ("native", "without bfloat16", "without oneDNN")


def hold_to(precision, patch):
    if precision != "native":
        patch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    if precision == "without oneDNN":
        patch.setattr(frozen, "_has_onednn", lambda device: False)


def transformer():
    torch.manual_seed(0)
    sizes = {"img_size": 32, "patch_size": 8, "depth": 3, "init_values": 0.5}
    return timm.create_model("test_vit", num_classes=0, **sizes).eval()


@pytest.mark.parametrize("precision", PRECISIONS)
@settings(max_examples=10)
@given(st.integers(1, 9), st.integers(8, 70), st.integers(8, 70), st.booleans(), st.sampled_from([1e-3, 1, 300]))
def test_a_frozen_layer_is_near_the_plain_one(precision, rows, inputs, outputs, with_gelu, scale):
    torch.manual_seed(rows)
    weight, bias, values = torch.randn(outputs, inputs), torch.randn(outputs), scale * torch.randn(2, rows, inputs)
    expected = linear(values, weight, bias)
    with pytest.MonkeyPatch.context() as patch, torch.inference_mode():
        hold_to(precision, patch)
        layer = frozen.frozen_linear(weight, bias, CPU, with_gelu)
        found = layer(values.to(frozen.fast_dtype(CPU)))
    assert (found - (gelu(expected) if with_gelu else expected)).norm() < 0.03 * expected.norm()


@pytest.mark.parametrize("precision", PRECISIONS)
@torch.no_grad()
def test_a_frozen_transformer_and_its_two_halves_match_the_whole(precision, monkeypatch):
    hold_to(precision, monkeypatch)
    model, images = transformer(), torch.randn(5, 3, 32, 32)
    shortcuts, expected = shortcuts_for(model, with_patches=True), model(images)
    with torch.autocast("cpu", enabled=frozen.fast_dtype(CPU) == torch.bfloat16):
        quick = shortcuts.frozen(model, CPU)
        found, alone = quick(images), quick(images[:1])
        halves = shortcuts.top(model, shortcuts.trunk(model, CPU)(images))
    assert found.shape == (5, model.embed_dim + shortcuts.extra_width)
    for each in (found[:, : model.embed_dim], halves.float()):
        assert torch.cosine_similarity(each, expected).min() > 0.995
    assert torch.cosine_similarity(alone, found[:1]) > 0.9999
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)


def remove(owner, name, patch):
    """Deleting an operator would only make torch look it up again."""
    look_up = type(owner).__getattr__
    patch.delattr(owner, name)
    patch.setattr(type(owner), "__getattr__", lambda own, asked: look_up(own, "absent" if asked == name else asked))


def change_signature(owner, name, patch):
    operator = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: operator(*arguments, None, "further", 0))


def change_result(owner, name, patch):
    operator = getattr(owner, name)
    patch.setattr(owner, name, lambda first, *rest: operator(first.flip(-1), *rest))


@pytest.mark.skipif(not frozen._has_onednn(CPU), reason="needs oneDNN on x86")
@pytest.mark.parametrize("change", [remove, change_signature, change_result])
@pytest.mark.parametrize(
    ("library", "name", "form"),
    [
        ("mkldnn", "_reorder_linear_weight", frozen._Packed),
        ("mkldnn", "_linear_pointwise", frozen._Packed),
        ("onednn", "qlinear_prepack", frozen._Quantised),
        ("onednn", "qlinear_pointwise", frozen._Quantised),
    ],
)
@torch.inference_mode()
def test_a_private_operator_is_used_only_while_it_works(library, name, form, change, monkeypatch):
    hold_to("without bfloat16" if form is frozen._Quantised else "native", monkeypatch)
    model, images = transformer(), torch.randn(5, 3, 32, 32)
    shortcuts = shortcuts_for(model, with_patches=False)
    assert form in map(type, shortcuts.frozen(model, CPU).modules())
    change(getattr(torch.ops, library), name, monkeypatch)
    quick = shortcuts.frozen(model, CPU)
    assert form not in map(type, quick.modules())
    with torch.autocast("cpu", enabled=frozen.fast_dtype(CPU) == torch.bfloat16):
        found = quick(images)
    assert torch.cosine_similarity(found, model(images)).min() > 0.995


def test_float32_is_used_if_torch_cannot_say_whether_bfloat16_is_native(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert frozen.fast_dtype(CPU) == torch.float32


def test_other_networks_have_no_shortcuts():
    assert shortcuts_for(timm.create_model("test_resnet", num_classes=0), with_patches=True) is None


@pytest.mark.parametrize("crop", [False, True])
def test_the_ends_of_a_tall_photo_are_seen_unless_it_is_cropped(tmp_path, crop):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet", num_classes=0), tmp_path / "network", safe_serialization=True
    )
    for name in ("red", "blue"):
        (tmp_path / "photos" / name).mkdir(parents=True)
        picture = Image.new("RGB", (40, 120), "grey")
        picture.paste(name, (0, 0, 40, 20))
        picture.save(tmp_path / "photos" / name / "photo.png")
    api.features("photos", encoder=f"local-dir:{tmp_path / 'network'}", image_size=32, crop=crop, device="cpu")
    first, second = open_features(tmp_path / "feats.safetensors", None, api.Reporter(), None).matrix[:]
    assert torch.equal(first, second) == crop
