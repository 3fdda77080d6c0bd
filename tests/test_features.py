import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from dmlp_cli.data.stored import feature_file
from dmlp_cli.data.stored.feature_file import open_features
from dmlp_cli.networks import encoders, inference
from dmlp_cli.networks.network import Network
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import EncoderRequest
from tests.helpers import dmlp, dmlp_process, make_images, run_python, write_table

OUT = Path("feats.safetensors")
# Kills itself, leaving no chance to tidy up, when asked for the third batch.
KILLED = """
import os, signal
from dmlp_cli.networks import encoders, inference
from dmlp_cli.networks.network import Network
from dmlp_cli.cli.main import main
from dmlp_cli.data.images import loading
inference.BATCH_PIXELS["cpu"], loading.MOST_WORKERS = 0, 0
forward, calls = Network.forward, iter([True, True, False])
Network.forward = lambda *args: forward(*args) if next(calls) else os.kill(os.getpid(), signal.SIGKILL)
main()
"""
SPAWNED = """
import multiprocessing
from dmlp_cli.networks import encoders, inference
from dmlp_cli.networks.network import Network
from dmlp_cli.cli.main import main
from dmlp_cli.data.images import loading
multiprocessing.set_start_method("spawn")
inference.BATCH_PIXELS["cpu"], loading.MOST_WORKERS = 0, 1
main()
"""
COMMAND = ("features", "images", "--encoder", "pixels", "--device", "cpu", "--json")


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.setitem(inference.BATCH_PIXELS, "cpu", 0)  # batches of four
    return make_images(tmp_path, rows=18)


def features(*args):
    return dmlp(*COMMAND, *args)


def stored_rows():
    return open_features(OUT, None, Reporter()).listing


def assert_rows_show(files):
    """Each row holds the pixels of its own file, or zeros where the file is None."""
    for row, file in zip(load_file(OUT)["features"], files, strict=True):
        pixels = np.asarray(Image.open(Path("images", file))).transpose(2, 0, 1).ravel() / 127.5 - 1 if file else 0
        np.testing.assert_allclose(row.float(), pixels, atol=2e-3)


def interrupt(monkeypatch):
    forward, calls = Network.forward, iter([True, True, False])

    def stopping(*args):
        if not next(calls):
            raise KeyboardInterrupt
        return forward(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Network, "forward", stopping)
        assert features().code == 130
    assert not OUT.exists()


def test_class_folders(tmp_path):
    case = make_images(tmp_path, rows=18, class_folders=True)
    result = features().json
    assert (result["rows"], result["width"], result["classes"], result["skipped"]) == (18, 768, 3, {})
    assert dict(zip(stored_rows().ids, stored_rows().labels, strict=True)) == dict(
        zip(case.ids, case.given, strict=True)
    )
    assert_rows_show(sorted(case.ids))


def test_rows_follow_the_table(case):
    ids = [name.removesuffix(".png") for name in case.ids[::-1]]
    features("--labels", write_table("table.csv", zip(ids, case.given, strict=True))).ok()
    assert (stored_rows().ids, stored_rows().labels) == (ids, case.given)
    assert_rows_show(case.ids[::-1])


def test_a_code_page_is_asked_for(case):
    Path("table.csv").write_bytes("id,label\n0000.png,café\n".encode("cp1252"))
    features("--labels", "table.csv").refused("table.csv, row 2", "--encoding cp1252")
    features("--labels", "table.csv", "--encoding", "cp1252").ok()
    assert stored_rows().labels == ["café"]


def test_unreadable_images_shift_no_ids(case):
    (case.source / "0001.png").unlink()
    (case.source / "0006.png").write_bytes(b"")
    result = features("--labels", case.noisy)
    assert result.json["skipped"] == {"0001.png": "no such image", "0006.png": "empty file"}
    assert "0006.png: empty file" in result.stderr
    assert stored_rows().ids == case.ids
    assert_rows_show([None if row in (1, 6) else name for row, name in enumerate(case.ids)])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes(case):
    assert run_python("-c", KILLED, *COMMAND).code == -signal.SIGKILL
    assert not OUT.exists()
    assert features().json["encoded"] == 10
    assert_rows_show(case.ids)
    assert not list(Path().glob(".feats*"))


def test_a_half_written_batch_is_encoded_again(case, monkeypatch):
    interrupt(monkeypatch)
    os.truncate(next(Path().glob(".feats*/*/1.safetensors")), 100)
    assert features().json["encoded"] == 14
    assert_rows_show(case.ids)


def test_no_resume_after_an_image_changed(case, monkeypatch):
    interrupt(monkeypatch)
    Image.new("RGB", (16, 16), "white").save(case.source / "0000.png")
    assert features().json["encoded"] == 18
    assert_rows_show(case.ids)


def test_no_resume_after_a_setting_changed(case, monkeypatch):
    interrupt(monkeypatch)
    result = features("--image-size", 4).json
    assert (result["encoded"], result["width"]) == (18, 48)


def test_a_finished_file_is_kept_until_its_inputs_change(case):
    features("--labels", case.noisy).ok()
    first = OUT.read_bytes()
    assert features("--labels", case.noisy).json["encoded"] == 0
    assert features("--labels", case.noisy, "--overwrite").json["encoded"] == 18
    assert OUT.read_bytes() == first
    features("--labels", case.truth).ok()
    assert stored_rows().labels == case.true


def test_workers_started_by_spawn(case):
    assert run_python("-c", SPAWNED, *COMMAND).json["encoded"] == 18
    assert_rows_show(case.ids)


def test_a_timm_model_from_a_local_folder(case):
    import timm

    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=0).eval()
    timm.models._hub.save_for_hf(model, "tiny", safe_serialization=True)
    features("--encoder", "local-dir:tiny", "--image-size", 32).ok()
    config = timm.data.resolve_data_config({"input_size": (3, 32, 32)}, model=model)
    transform = timm.data.create_transform(**config)
    expected = model(torch.stack([transform(Image.open(case.source / name)) for name in case.ids]))
    assert torch.cosine_similarity(load_file(OUT)["features"].float(), expected).min() > 0.995


def test_weights_that_cannot_be_downloaded(case, tmp_path):
    env = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path / "empty", "HF_HOME": tmp_path / "empty"}
    dmlp_process("features", "images", env=env).refused("Cannot get the weights", "local-dir:")
    assert not OUT.exists()


def test_a_file_from_another_tool_is_kept(case):
    save_file({"mine": torch.ones(1)}, OUT)
    features().refused("--overwrite")
    assert list(load_file(OUT)) == ["mine"]


def test_a_full_disk_keeps_the_earlier_file_and_the_finished_work(case, monkeypatch):
    def failing(path, *content):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    features().ok()
    before = OUT.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(feature_file, "write_matrix", failing)
        features("--image-size", 4).refused("No space left")
    assert OUT.read_bytes() == before
    assert features("--image-size", 4).json["encoded"] == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--labels", "absent.csv"], "no table absent.csv"),
        (["--labels", "other.csv"], "No id in other.csv names an image"),
        (["--out", "feats.npy"], "must name a .safetensors file"),
        (["--out", "other.csv/feats.safetensors"], "Cannot write"),
        (["--image-size", 0], "--image-size must be"),
        (["--device", "cuda"], "sees no GPU"),
        (["--device", "tpu"], "Unknown device"),
    ],
)
def test_mistakes_write_nothing(case, monkeypatch, args, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    write_table("other.csv", [("x.png", "cat")])
    before = sorted(os.listdir())
    features(*args).refused(message)
    assert sorted(os.listdir()) == before


def test_folders_with_nothing_to_encode():
    features().refused("no folder images")
    Path("images").mkdir()
    features().refused("holds no images")
    Path("images/1.png").touch()
    features().refused("None of the images", "empty file")
    assert os.listdir() == ["images"]


@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "vit_tiny_patch16_224", "pit_ti_distilled_224"])
def test_a_fixed_size_network_takes_the_size_that_it_is_given(name):
    encoder, _ = encoders.load_encoder(EncoderRequest(name, typical_side=32, pretrained=False))
    assert encoder.module(torch.zeros(1, 3, *[encoder.preprocessing.size] * 2)).shape == (1, encoder.width)
