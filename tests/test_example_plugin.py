import math
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from dmlp_cli import registry
from tests.helpers import dmlp, make_images, run_python

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "plugins" / "example"
SESSION = """
import json, sys
from tests.helpers import dmlp

found = {"help": dmlp("train", "--method", "gce", "--help").ok().stdout, "torch_for_help": "torch" in sys.modules}
found["other_help"] = dmlp("train", "--method", "naive", "--help").ok().stdout
dmlp("features", "images", "--labels", "noisy.csv", "--encoder", "colour-grid").ok()
dmlp("purify", "--features", "feats.safetensors", "--val", "clean.csv").ok()
dmlp("train", "--method", "gce", "--q", 2).refused("--q must be at most 1")
found["train"] = dmlp("train", "--method", "gce", "--q", 0.5, "--json").json
found["scores"] = dmlp("evaluate", "test/images", "--labels", "test/truth.csv", "--json").json
dmlp("export", "--format", "jsonl").ok()
command = "pretrain images --method rotation --encoder test_resnet --epochs 1 --json"
found["pretrain"] = dmlp(*command.split()).json

import torch
from dmlp_example.method import generalised_cross_entropy

logits = torch.tensor([[0.25, 0.75], [0.64, 0.36]]).log()
found["losses"] = generalised_cross_entropy(logits, torch.tensor([0, 0]), 0.5).tolist()
print(json.dumps(found))
"""


def test_the_example_installs_and_trains(tmp_path):
    shutil.copytree(EXAMPLE, "source")
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", "--disable-pip-version-check"]
    run_python("-m", "pip", "install", *offline, "--target", "site", "./source").ok()
    make_images(tmp_path)
    make_images(tmp_path / "test", rows=12, seed=1)
    found = run_python(
        "-c", SESSION, env={"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT), *sys.path])}
    ).json
    assert re.search(r"--q +\W?float", found["help"], re.IGNORECASE)
    assert "--q " not in found["other_help"]
    assert not found["torch_for_help"]
    assert found["train"]["training"]["options"] == {"q": 0.5}
    assert found["train"]["training"]["encoder"] == "colour-grid"
    assert not found["train"]["loads_in_timm"]
    assert 0 < found["pretrain"]["training"]["metrics"]["loss"] < 2
    assert Path("jsonl/metadata.jsonl").read_text().startswith('{"file_name": "0000.png", "label": "red"}\n')
    assert found["scores"]["accuracy"] == 1
    assert found["losses"] == pytest.approx([(1 - math.sqrt(p)) / 0.5 for p in (0.25, 0.64)])


def test_the_tutorial_quotes_the_example():
    source = "".join(path.read_text() for path in (EXAMPLE / "pyproject.toml", *EXAMPLE.glob("dmlp_example/*.py")))
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text(), re.DOTALL)
    assert len(blocks) == 7
    assert [block for block in blocks if block not in source] == []


def test_plugins_import_only_the_public_api():
    source = "".join(path.read_text() for path in (ROOT / "plugins").rglob("*.py"))
    assert set(re.findall(r"(?:from|import) (dmlp_cli\S*)", source)) == {"dmlp_cli.plugin"}


@pytest.mark.parametrize("name", ["epochs", "seed", "help", "no_flip"])
def test_an_option_that_clashes_with_a_flag_of_train(name, tmp_path, monkeypatch, request):
    module = f"clashes_with_{name}"
    (info := Path("site/clash-1.0.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Name: clash\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[dmlp]\nextra = {module}\n")
    Path(f"site/{module}.py").write_text(re.sub(r"\bq\b", name, (EXAMPLE / "dmlp_example/__init__.py").read_text()))
    monkeypatch.syspath_prepend(tmp_path / "site")
    registry.installed.cache_clear()
    request.addfinalizer(registry.installed.cache_clear)
    dmlp("train", "--method", "gce").refused("clash 1.0", f"--{name.replace('_', '-')}", "already a flag")
    dmlp("train", "--method", "naive", "--help").ok()
