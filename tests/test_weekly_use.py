"""Random runs of ordinary actions. Nothing that a person decided is lost, or lands on another image."""

import io
import os
import random
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import dmlp_cli as api
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import SOFT_LABELS, read_purified
from dmlp_cli.data.stored.verdict_file import VerdictFile
from dmlp_cli.review.board import Board
from dmlp_cli.review.cards import Texts
from dmlp_cli.review.session import Change, Session
from tests.helpers import COLOURS, read_rows, write_table
from tests.reviewing import edit_table

FOLDER, CLASSES, STEPS = Path("purified"), list(COLOURS), 14
ACTIONS = ("add", "rename", "replace", "judge", "tabulate", "edit", "save_old_copy", "adopt_export", "move", "copy")


class Project:
    """The user's files, and what the user believes about them. An image is known by its bytes."""

    def __init__(self, form, seed):
        self.random, self.is_shard = random.Random(seed), form == "shard"
        self.table = Path("images/data.parquet" if self.is_shard else f"labels.{form}")
        self.rows, self.verdicts, self.names, self.opened = [], {}, 0, None
        Path("0/images").mkdir(parents=True)
        os.chdir("0")
        for _ in range(40):
            self.rows.append(self.new_row())
        self.store()

    def new_row(self):
        truth, pixels = self.random.choice(CLASSES), np.random.default_rng(self.random.getrandbits(32))
        values = pixels.normal(COLOURS[truth], 25, (16, 16, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(values).save(content := io.BytesIO(), "PNG")
        self.names += 1
        label = truth if self.random.random() < 0.85 else self.random.choice(CLASSES)
        split = "test" if self.names % 5 == 0 else "train"
        return {"id": f"{self.names}.png", "label": label, "split": split, "image": content.getvalue()}

    def store(self):
        cells = [{name: row[name] for name in ("id", "label", "split")} for row in self.rows]
        if self.is_shard:
            images = [{"image": {"bytes": row["image"], "path": None}} for row in self.rows]
            cells = [
                image | {"label": row["label"], "split": row["split"]}
                for image, row in zip(images, self.rows, strict=True)
            ]
        else:
            shutil.rmtree("images")
            Path("images").mkdir()
            for row in self.rows:
                Path("images", row["id"]).write_bytes(row["image"])
        if self.table.suffix == ".parquet":
            pq.write_table(pa.Table.from_pylist(cells), self.table)
        elif self.table.suffix == ".csv":
            write_table(self.table, [row.values() for row in cells], list(cells[0]))
        else:
            book = openpyxl.Workbook()
            for row in (cells[0], *map(dict.values, cells)):
                book.active.append(list(row))
            book.save(self.table)

    def read(self, path):
        if path.suffix == ".parquet":
            rows = pq.read_table(path).to_pylist()
        elif path.suffix == ".csv":
            rows = read_rows(path)
        else:
            header, *others = openpyxl.load_workbook(path).active.values
            rows = [dict(zip(header, row, strict=True)) for row in others if any(row)]
        if self.is_shard:
            return [row | {"id": "", "image": row["image"]["bytes"]} for row in rows]
        return [row | {"image": Path("images", row["id"]).read_bytes()} for row in rows]

    def run(self):
        api.features("images", labels=None if self.is_shard else self.table, encoder="pixels", image_size=4)
        api.purify(val="clean.csv" if Path("clean.csv").exists() and self.random.random() < 0.5 else None)
        api.export(format="table")
        self.result = read_rows(FOLDER / "labels.csv")

    def check(self):
        for row, found in zip(self.rows, self.result, strict=True):
            verdict = "drop" if "rejected" in found["reasons"] else found["label"] * (found["action"] == "trusted")
            assert verdict == self.verdicts.get(row["image"], "")
            assert (
                row["split"] == "train"
                or verdict
                or (found["label"], found["action"] == "drop") == (row["label"], False)
            )
        expected = [
            (row["image"], row["label"] if found["action"] == "review" else found["label"], row["split"])
            for row, found in zip(self.rows, self.result, strict=True)
            if found["action"] != "drop"
        ]
        assert [(row["image"], row["label"], row["split"]) for row in self.read(self.export)] == expected

    @property
    def export(self):
        return Path("corrected", self.table.name)

    def choose(self, is_free=lambda row: True):
        """A row, and a verdict that changes something."""
        at = self.random.choice([at for at, row in enumerate(self.rows) if is_free(row)])
        found = self.result[at]
        self.verdicts[self.rows[at]["image"]] = verdict = self.random.choice(
            [each for each in (*CLASSES, "drop") if each not in (found["label"], found["action"])]
        )
        return at, verdict

    def is_unjudged(self, row):
        return row["image"] not in self.verdicts

    def add(self):
        self.rows.insert(self.random.randrange(len(self.rows)), self.new_row())
        self.store()

    def judged_or_any(self):
        return self.random.choice([row for row in self.rows if not self.is_unjudged(row)] or self.rows)

    def rename(self):
        """Two images exchange their names and places, and one gets a new name."""
        first, second = self.judged_or_any(), self.random.choice(self.rows)
        for name in ("label", "split", "image"):
            first[name], second[name] = second[name], first[name]
        self.judged_or_any()["id"] = self.new_row()["id"]
        self.store()

    def replace(self):
        row = self.judged_or_any()
        row |= self.new_row() | {"id": row["id"]}
        self.store()

    def judge(self):
        purified = read_purified(FOLDER)
        board = Board.of(purified, formats.read_tensors(FOLDER / SOFT_LABELS))
        session = Session(board, Texts.of(purified), VerdictFile(FOLDER), lambda: None)
        for at, verdict in (self.choose(), self.choose()):
            session.record([Change(at, is_rejected=True) if verdict == "drop" else Change(at, verdict)])

    def tabulate(self):
        rows = [list(row.values()) for row in read_rows("clean.csv")] if Path("clean.csv").exists() else []
        listed = {row[0] for row in rows}
        ids = {row["image"]: found["id"] for row, found in zip(self.rows, self.result, strict=True)}
        at, verdict = self.choose(lambda row: self.is_unjudged(row) and ids[row["image"]] not in listed)
        rows.append([self.result[at]["id"], *(("", "drop") if verdict == "drop" else (verdict, ""))])
        api.purify(val=write_table("clean.csv", rows, ("id", "label", "action")))

    def edit(self):
        self.opened = {row["image"]: found for row, found in zip(self.rows, self.result, strict=True)}
        at, verdict = self.choose()
        cells = {"action": "drop"} if verdict == "drop" else {"label": verdict, "action": "trusted"}
        edit_table(FOLDER / "labels.csv", {self.result[at]["id"]: cells})

    def save_old_copy(self):
        """labels.csv has stayed open since before the last edit. One row of it is rejected."""
        if self.opened:
            image = self.random.choice([each for each, row in self.opened.items() if each not in self.verdicts])
            rows = [row | {"action": "drop"} if each == image else row for each, row in self.opened.items()]
            write_table(FOLDER / "labels.csv", [row.values() for row in rows], list(rows[0]))
            self.verdicts[image] = "drop"

    def adopt_export(self):
        shutil.copy(self.export, self.table)
        self.rows = self.read(self.table)

    def move(self, how=shutil.move):
        here = Path.cwd()
        os.chdir(here.parent)
        os.chdir(how(here, here.with_name(f"{here.name}0")))

    def copy(self):
        self.move(shutil.copytree)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DMLP_TEST_SEEDS", 2))))
@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx", "shard"])
def test_no_decision_is_lost_or_misplaced(form, seed):
    project = Project(form, f"{form}{seed}")
    project.run()
    for action in project.random.sample(ACTIONS * 2, STEPS):
        print(action)
        getattr(project, action)()
        project.run()
        project.check()
