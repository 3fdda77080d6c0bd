"""Imports run one way: cli, pipeline, the rest. Plugins see only `dmlp_cli.plugin`."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}." for alias in node.names)


def imports_under(folder, *but):
    files = [file for file in (ROOT / folder).rglob("*.py") if file.relative_to(ROOT / folder).parts[0] not in but]
    assert files
    return [(file, name) for file in files for name in imported_by(file)]


# Each may import only those after it, and the modules beside them, which import none of these.
LAYERS = ["cli", "pipeline", "review", "training", "networks", "cleaning", "audit", "purifier", "data"]
FRONTS = ["__init__.py", "__main__.py", "plugin.py"]


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in ROOT.glob("dmlp_cli/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_downward(layer):
    others = imports_under("dmlp_cli", *LAYERS[: LAYERS.index(layer) + 1], *FRONTS)
    assert [file for file, name in others if name.startswith(f"dmlp_cli.{layer}.")] == []


@pytest.mark.parametrize(
    ("package", "allowed_in"),
    [
        ("typer", ["cli"]),
        ("rich", ["cli"]),
        ("dmlp_plugins", []),
        ("torch._utils", []),
    ],
)
def test_some_packages_stay_in_their_layers(package, allowed_in):
    assert [file for file, name in imports_under("dmlp_cli", *allowed_in) if name.startswith(f"{package}.")] == []


def test_each_file_of_the_pipeline_is_a_command():
    for file in ROOT.glob("dmlp_cli/pipeline/[!_]*.py"):
        assert f"\ndef {file.stem}(" in file.read_text("utf-8")


def test_benchmarks_need_no_tests():
    assert [file for file, name in imports_under("benchmarks") if name.startswith("tests.")] == []


@pytest.mark.parametrize("folder", ["plugins/dmlp_plugins", "plugins/example/dmlp_example"])
def test_plugins_use_only_the_plugin_module(folder):
    found = [(file, name) for file, name in imports_under(folder) if name.startswith(("dmlp_cli.", "typer.", "rich."))]
    assert [(file, name) for file, name in found if not name.startswith("dmlp_cli.plugin.")] == []
