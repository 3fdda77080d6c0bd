"""Pretrain, features, purify, train and evaluate. A stage that has finished is not run again."""

import io
import json
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dmlp_cli
from benchmarks import cases
from benchmarks.common import print_hardware
from benchmarks.reproduce.datasets import Dataset
from benchmarks.reproduce.labels import Noise, write_tables
from benchmarks.reproduce.published import DIVIDEMIX, EAC, NAIVE, NO_PURIFIER
from benchmarks.reproduce.recipes import Recipe, dividemix_options
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.hardware import choose_device
from dmlp_cli.training.loop import METRICS

LABELS = "labels"
Scores = dict[str, Any]
"""Shares by name, and the hardware that measured them."""


@dataclass(frozen=True)
class Pipeline:
    data: Dataset
    recipe: Recipe
    folder: Path
    device: str | None
    reporter: dmlp_cli.Reporter

    def encode(self) -> None:
        """The encoder and the features depend on no label, so every noise setting and seed shares them."""
        recipe, encoder = self.recipe, self.folder / "encoder"
        dmlp_cli.pretrain(
            self.data.train,
            method=recipe.pretrainer,
            encoder=recipe.encoder,
            image_size=recipe.image_size,
            optimisation=recipe.pretraining,
            out=encoder,
            **self._usual,
        )
        for images in filter(None, (self.data.train, self.data.val)):
            out = self._features(images)
            dmlp_cli.features(images, encoder=str(encoder), image_size=recipe.image_size, out=out, **self._usual)

    def run(self, noise: Noise, seed: int) -> dict[str, Scores]:
        """The scores of the purified labels, under LABELS, and of each method."""
        case, recipe = self.folder / f"{noise}-seed{seed}", self.recipe
        options = dividemix_options(self.data.name, recipe.budget, noise)
        dividemix = {"optimisation": recipe.dividemix, "options": options}
        return {
            LABELS: self._once(case / "purified", lambda out: self._purify(out, noise, seed)),
            EAC: self._once(case / "eac", lambda out: self._fit_head(out, seed)),
            NAIVE: self._once(
                case / f"naive-{recipe.naive.epochs}",
                lambda out: self._train("naive", out, seed, optimisation=recipe.naive),
            ),
            DIVIDEMIX: self._once(
                case / f"dividemix-{recipe.dividemix.epochs}",
                lambda out: self._train("dividemix", out, seed, **dividemix),
            ),
            NO_PURIFIER: self._once(
                case / f"dividemix-given-{recipe.dividemix.epochs}",
                lambda out: self._train("dividemix", out, seed, given_labels=True, **dividemix),
            ),
        }

    @property
    def _usual(self) -> dict[str, Any]:
        return {"device": self.device, "reporter": self.reporter}

    def _features(self, images: Path) -> Path:
        return self.folder / f"{images.name}.safetensors"

    def _once(self, out: Path, stage: Callable[[Path], Scores]) -> Scores:
        record = out.with_suffix(".json")
        if not record.exists():
            self.reporter.note(f"Making {out}.")
            with redirect_stdout(hardware := io.StringIO()):
                print_hardware(choose_device(self.device))
            scores = stage(out) | {"hardware": hardware.getvalue().strip()}
            writing.write_file(record, lambda path: writing.write_json(path, scores))
        return dict(formats.read_json(record))

    def _purify(self, out: Path, noise: Noise, seed: int) -> Scores:
        case, features = out.parent, self._features(self.data.train)
        settings = {"preset": "paper", "paper": self.recipe.purifier, "out": out, "seed": seed} | self._usual
        settings["images"] = self.data.train
        if self.data.val:
            dmlp_cli.purify(features, val_features=self._features(self.data.val), **settings)
            return {"given": None, "purified": None}
        write_tables(self.data, noise, seed, case)
        dmlp_cli.purify(features, labels=case / cases.GIVEN, val=case / cases.TRUSTED, **settings)
        scores = dmlp_cli.evaluate_labels(out, case / cases.TRUTH, reporter=self.reporter)
        return {"given": scores.accuracy_before, "purified": scores.accuracy}

    def _fit_head(self, out: Path, seed: int) -> Scores:
        """The purifier keeps only its final classifier, so there is no best epoch."""
        dmlp_cli.train("eac", purified=out.parent / "purified", out=out, seed=seed, **self._usual)
        return {"best": None, "last": dmlp_cli.evaluate_model(self.data.test, model=out, **self._usual).accuracy}

    def _train(self, method: str, out: Path, seed: int, **settings: Any) -> Scores:
        purified = out.parent / "purified"
        settings["optimisation"] = replace(settings["optimisation"], tune="all")
        dmlp_cli.train(method, purified=purified, monitor=self.data.test, out=out, seed=seed, **settings, **self._usual)
        curve = [json.loads(line)["monitor_accuracy"] for line in (out / METRICS).read_text().splitlines()]
        return {"best": max(curve), "last": curve[-1]}
