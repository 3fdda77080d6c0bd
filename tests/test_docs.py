"""The manual's commands and examples run, its links resolve, and its command reference is current."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from safetensors.torch import load_file

import dmlp_cli as api
from dmlp_cli import registry
from dmlp_cli.cli.main import app
from tests.helpers import dmlp, make_images, write_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Every command on these pages must run. Elsewhere, one that names other inputs need only parse.
WALKTHROUGHS = {"cleaning.md", "training.md", "gpus.md", "plugins.md"}
INPUTS = ("images", "labels", "features", "val", "val_features", "purified", "model", "monitor", "monitor_labels")
TINY = f"local-dir:{ROOT / 'tests/stored/backbone'}"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^|&&|;)\s*(?:\$ |\./run )?(?:dmlp|(?:torchrun|python) .*?-m dmlp_cli) ([^#|>&;]+)")


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [shlex.split(found) for line in lines for found in COMMAND.findall(line)]


def examples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in blocks if language == "python" or commands(code)]


@cache
def data_set(folder):
    case = make_images(folder, rows=90, size=8)
    case.source.rename(folder / "photos")
    rows = zip(case.ids, case.given, ["train"] * 78 + ["test"] * 12, strict=True)
    write_table(case.noisy, rows, ("id", "label", "split"))
    make_images(folder / "test", rows=12, noise=0, size=8, seed=1, class_folders=True).source.rename(
        folder / "test_photos"
    )
    for name in ("to_verify-verdicts.csv", "verdicts.csv"):
        shutil.copy(case.clean, folder / name)
    out = folder / "feats.safetensors"
    api.features(folder / "photos", labels=case.noisy, encoder=TINY, image_size=8, out=out, device="cpu")
    np.save(folder / "embeddings.npy", load_file(out)["features"].numpy())
    api.purify(out, val=case.clean, out=folder / "purified", device="cpu")
    return folder


def shrunk(name, function):
    """The same call on the CPU, with a tiny encoder and one epoch."""

    def call(*args, **settings):
        settings["device"] = "cpu"
        if name == "train" and (args[0] if args else settings.get("method")) == "eac":
            return function(*args, **settings)
        if name in ("features", "train", "pretrain"):
            encoder = str(settings.get("encoder"))
            is_local = Path(encoder).is_dir() or encoder in [each.spec.name for each in registry.offers("encoder")]
            settings |= {"encoder": encoder if is_local else TINY, "image_size": 8}
        if name in ("train", "pretrain"):
            settings["optimisation"] = replace(settings.get("optimisation", api.Optimisation()), epochs=1)
        # Examples may be alternatives that write to the same place.
        return function(*args, **settings | ({"overwrite": True} if name in ("train", "pretrain") else {}))

    return call


@pytest.fixture
def workplace(tmp_path, tmp_path_factory, monkeypatch):
    shutil.copytree(data_set(tmp_path_factory.getbasetemp() / "docs"), tmp_path, dirs_exist_ok=True)
    for name in ("features", "select", "purify", "train", "pretrain", "evaluate_model", "predict"):
        monkeypatch.setitem(vars(api), name, shrunk(name, getattr(api, name)))
    monkeypatch.setattr("dmlp_cli.review.server.Server.run", lambda server, sockets: None)
    monkeypatch.setattr("webbrowser.open", lambda address: None)
    monkeypatch.syspath_prepend(ROOT / "plugins/example")
    others = [plugin for plugin in registry.installed() if plugin.name != "example"]
    example = registry._load(EntryPoint("example", "dmlp_example", "dmlp"))
    monkeypatch.setattr(registry, "installed", lambda: (*others, example))


def missing_inputs(words):
    """Parses the command, and fails if it cannot."""
    if {"--help", "--version"} & set(words):
        return []
    values = typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:]).params
    named = [values.get(name) or () for name in INPUTS]
    paths = [path for value in named for path in (value if isinstance(value, list | tuple) else [value])]
    return [path for path in paths if not Path(path).exists()]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, workplace):
    names = {}
    for language, code in examples(page):
        if language == "python":
            compiled = compile(code, page.name, "exec")
            # Before a page's first import, its Python is excerpts.
            if names or re.search(r"^(import|from) ", code, re.MULTILINE):
                exec(compiled, names)
            continue
        for words in commands(code):
            if missing := missing_inputs(words):
                assert page.name not in WALKTHROUGHS, f"{words} needs {missing}"
            else:
                dmlp(*words).ok()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("columns", ["40", "200"])
def test_command_reference_is_current(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    rendered = runpy.run_path(str(ROOT / "docs/generate_commands.py"))["render"]()
    assert (ROOT / "docs/commands.md").read_text("utf-8") == rendered, "Run python docs/generate_commands.py"


def test_the_timm_snippet_agrees_with_predict_on_a_rotated_photo(workplace):
    api.train("eac")
    names, exif, photo = {}, Image.Exif(), Image.linear_gradient("L").convert("RGB")
    exec(next(code for language, code in examples(ROOT / "docs/training.md") if language == "python"), names)
    exif[0x112] = 6
    photo.save("turned.png", exif=exif)
    names["model"].register_forward_hook(lambda model, images, logits: names.update(logits=logits))
    found = api.predict("turned.png", out=None)
    assert [names["classify"]("turned.png")] == found.labels
    assert names["logits"].softmax(1).max().item() == pytest.approx(found.confidence.item(), abs=0.02)
