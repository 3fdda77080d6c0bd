"""The epochs: seeds, progress, metrics, checkpoints and resuming."""

import json
import math
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch

from dmlp_cli import processes
from dmlp_cli.data.stored import writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.network import Network
from dmlp_cli.progress import Reporter
from dmlp_cli.registry import Offer
from dmlp_cli.training import checkpoint
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.run import Method, Run

METRICS = "metrics.jsonl"
# Where epochs are very short, some are not checkpointed, so that saving takes at most this share of the time.
MOST_TIME_SAVING = 0.1
Monitor = Callable[[Network, int], dict[str, float]]
"""Scores for the metrics file, given the first network and the epochs done. Nothing is chosen by them."""


def start_method(offer: Offer, options: Any, driver: Driver, seed: int) -> Method:
    torch.manual_seed(seed)  # the same in every process, so that the replicas start equal
    method: Method = offer.load()(options, Run(driver))
    if not driver.networks:
        raise DmlpError(f"The {offer.plugin.owner} made no network. Its method must call run.learner() in __init__.")
    return method


def fit(
    method: Method, driver: Driver, out: Path, fingerprint: str, seed: int, monitor: Monitor, reporter: Reporter
) -> checkpoint.History:
    """Train to the last epoch, from the checkpoint in `out` if it has this fingerprint. All get one history."""
    run, saved, history = method.run, out / checkpoint.CHECKPOINT, []
    if checkpoint.belongs_to(saved, fingerprint):
        history = checkpoint.restore(saved, method, driver)
        reporter.note(f"Resuming after epoch {len(history)} of {run.epochs}.")
    processes.wait_for_all()
    next_save = 0.0
    with (
        reporter.task("Training", run.epochs * len(run), "images", len(history) * len(run)) as advance,
        torch.backends.cudnn.flags(
            enabled=True,
            benchmark=not torch.backends.cudnn.deterministic,
            deterministic=torch.backends.cudnn.deterministic,
        ),
    ):
        driver.on_progress = lambda passes: advance((run.epoch + min(1.0, passes / method.passes)) * len(run))
        for epoch in range(len(history), run.epochs):
            started = time.perf_counter()
            driver.begin_epoch(epoch, seed)
            method.train_epoch()
            metrics = driver.end_epoch()
            seconds = time.perf_counter() - started
            if not math.isfinite(metrics.get("loss", 0)):
                raise DmlpError(
                    f"Training diverged in epoch {epoch + 1}: the loss is not finite. Lower --learning-rate."
                )
            if processes.rank() == 0:
                metrics |= monitor(driver.networks[0].network.eval(), epoch + 1)
            history.append({"epoch": epoch + 1, "seconds": round(seconds, 3)} | metrics)
            if processes.rank() == 0:
                if epoch + 1 < run.epochs and (now := time.perf_counter()) >= next_save:
                    checkpoint.save(saved, method, driver, history, fingerprint)
                    next_save = now + (time.perf_counter() - now) / MOST_TIME_SAVING
                _write_metrics(out, history)
            left = timedelta(seconds=round(seconds * (run.epochs - epoch - 1)))
            scores = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            reporter.note(f"Epoch {epoch + 1}/{run.epochs}: {scores}; about {left} left.")
    return processes.on_first(lambda: history)


def _write_metrics(out: Path, history: checkpoint.History) -> None:
    text = "".join(json.dumps(entry) + "\n" for entry in history)
    writing.write_files(out, {METRICS: lambda path: path.write_text(text)}, overwrite=True)
