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


@pytest.mark.parametrize(
    ("package", "allowed_in"),
    [
        ("typer", ["cli"]),
        ("rich", ["cli"]),
        ("dmlp_plugins", []),
        ("dmlp_cli.cli", ["cli", "__main__.py"]),
        ("dmlp_cli.pipeline", ["cli", "pipeline", "__init__.py"]),
    ],
)
def test_the_host_keeps_its_layers(package, allowed_in):
    assert [file for file, name in imports_under("dmlp_cli", *allowed_in) if name.startswith(f"{package}.")] == []


@pytest.mark.parametrize("folder", ["plugins/dmlp_plugins", "plugins/example/dmlp_example"])
def test_plugins_use_only_the_plugin_module(folder):
    found = [(file, name) for file, name in imports_under(folder) if name.startswith(("dmlp_cli.", "typer.", "rich."))]
    assert [(file, name) for file, name in found if not name.startswith("dmlp_cli.plugin.")] == []
