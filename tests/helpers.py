"""Ways to run dmlp, and small synthetic data sets."""

import csv
import gc
import io
import json
import os
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from PIL import Image

from dmlp_cli import registry
from dmlp_cli.cli.main import PLUGGED, app, run

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    command: str | None = None

    @property
    def json(self):
        return json.loads(self.ok().stdout)

    def ok(self):
        assert self.code == 0, self.stderr
        return self

    def refused(self, *words):
        """Assert one error message that has all the words, and no traceback."""
        assert self.code == 1, self.stdout + self.stderr
        assert self.stdout == ""
        assert "Traceback" not in self.stderr
        assert sum(line.startswith("Error: ") for line in self.stderr.splitlines()) == 1, self.stderr
        for word in words:
            assert str(word) in self.stderr
        if self.command:
            assert foreign_flags(self.command, self.stderr.rpartition("Error: ")[2]) == set(), self.stderr
        return self


def foreign_flags(command, message):
    """The flags that a message suggests and the command lacks. A sentence may name another command with its own."""
    commands = typer.main.get_command(app).commands
    offers = registry.offers(PLUGGED[command][0]) if command in PLUGGED else []
    of_methods = {f"--{field.name.replace('_', '-')}" for offer in offers for field in fields(offer.spec.options)}
    foreign = set()
    for sentence in re.split(r"\. ", message):
        owners = [name for name in commands if name == command or f"dmlp {name}" in sentence]
        known = {flag for name in owners for each in commands[name].params for flag in each.opts + each.secondary_opts}
        foreign |= set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", sentence)) - known
    return foreign - of_methods


def dmlp(*args):
    """Run the command line in this process. An exception that would show as a traceback is raised."""
    stdout, stderr, code = io.StringIO(), io.StringIO(), 0
    argv = ["dmlp", *map(str, args)]
    # run() freezes the collector for a quick exit, which would keep every test's garbage alive.
    with patch.object(sys, "argv", argv), patch.object(gc, "freeze"), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            run()
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, stdout.getvalue(), stderr.getvalue(), argv[1])


def run_python(*args, env=None, cwd=None):
    command, env = [sys.executable, *map(str, args)], os.environ | {k: str(v) for k, v in (env or {}).items()}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, cwd=cwd, timeout=600)
    return Result(done.returncode, done.stdout, done.stderr)


def dmlp_process(*args, env=None, cwd=None):
    """Run the command line in a new process, which takes seconds. `env` adds to the environment."""
    return run_python("-m", "dmlp_cli", *args, env=env, cwd=cwd)


def write_table(path, rows, header=("id", "label")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return Path(path)


def read_rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    """The bytes of every file under a folder, by relative path."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@dataclass
class Case:
    """A data set with wrong labels. The first `trusted` rows are in clean.csv."""

    source: Path
    """The image folder, or the .npy file of embeddings."""
    ids: list
    given: list
    true: list
    trusted: int
    noisy: Path
    clean: Path
    truth: Path

    def accuracy(self, labels):
        """Over the rows that are not trusted."""
        return float(np.mean([a == b for a, b in zip(labels, self.true, strict=True)][self.trusted :]))


def make_images(folder, rows=90, noise=0.3, trusted=18, size=16, seed=0, class_folders=False):
    """Speckled red, green and blue squares in `folder`/images, and their tables in `folder`."""
    random, names, images = np.random.default_rng(seed), list(COLOURS), Path(folder) / "images"
    true, given = _draw_labels(names, rows, noise, random)
    ids = [f"{label}/{row:04d}.png" if class_folders else f"{row:04d}.png" for row, label in enumerate(given)]
    for name, label in zip(ids, true, strict=True):
        (images / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = random.normal(COLOURS[label], 25, (size, size, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(images / name)
    return _with_tables(images, ids, given, true, trusted)


def make_embeddings(folder, rows=300, classes=3, width=8, noise=0.3, trusted=30, spread=0.5, seed=0):
    """Gaussian clusters in `folder`/embeddings.npy, and their tables. The centres do not depend on the seed."""
    random, names = np.random.default_rng(seed), [f"class{number}" for number in range(classes)]
    true, given = _draw_labels(names, rows, noise, random)
    centres = np.random.default_rng(1234).normal(size=(classes, width))
    path = Path(folder) / "embeddings.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, random.normal(centres[[names.index(label) for label in true]], spread).astype(np.float32))
    return _with_tables(path, [f"row{row:04d}" for row in range(rows)], given, true, trusted)


def _draw_labels(names, rows, noise, random):
    true = np.arange(rows) % len(names)
    given = (true + (random.random(rows) < noise) * random.integers(1, len(names), rows)) % len(names)
    return [names[code] for code in true], [names[code] for code in given]


def _with_tables(source, ids, given, true, trusted):
    truth = list(zip(ids, true, strict=True))
    tables = {"noisy": zip(ids, given, strict=True), "clean": truth[:trusted], "truth": truth}
    paths = [write_table(source.parent / f"{name}.csv", rows) for name, rows in tables.items()]
    return Case(source, ids, given, true, trusted, *paths)
