"""One run at a time for each output."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from dmlp_cli import DmlpError
from dmlp_cli.data.stored import locking, writing
from tests.helpers import dmlp, run_python, snapshot
from tests.reviewing import encode_images

KILLED_WHILE_WRITING = """
import os, signal
from dmlp_cli.cli.main import main

os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)
main()
"""
OUTPUTS = {
    "features images --labels noisy.csv --encoder pixels": "feats.safetensors",
    "select": "to_verify.csv",
    "purify": "purified",
    "export": "export",
    "export --format label-studio": "label-studio",
    "train --method eac": "model",
    "predict images": "predictions.csv",
    "pretrain images": "encoder",
    "demo": "dmlp-demo",
}


@pytest.mark.parametrize("command", OUTPUTS)
def test_a_second_run_is_refused_and_changes_nothing(command):
    encode_images(), dmlp("purify").ok()
    out = Path(OUTPUTS[command])
    with writing.sole_writer(out, is_folder=not out.suffix):
        before = snapshot(Path())
        dmlp(*command.split()).refused("Another dmlp run", out)
        assert snapshot(Path()) == before


def test_a_rerun_clears_what_a_killed_run_left_but_not_a_live_ones():
    encode_images()
    assert run_python("-c", KILLED_WHILE_WRITING, "purify").code < 0
    assert list(Path("purified").glob(".dmlp-staging-*/labels.csv"))
    with locking.staging(Path("purified")) as live:
        dmlp("purify").ok()
        assert live.is_dir()
    assert [name for name in os.listdir("purified") if name.startswith(".")] == [writing.LEDGER]


def test_no_two_writers_are_ever_inside_at_once():
    def enter(_):
        with suppress(DmlpError), writing.sole_writer(Path("out.csv"), is_folder=False):
            os.mkdir("inside")  # fails if another is here
            os.rmdir("inside")
            return True
        return False

    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(enter, range(600))))
    assert os.listdir() == []


def test_runs_that_share_a_folder_keep_each_others_files_on_record():
    names = [f"{number}.csv" for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: writing.write_files(Path(), {name: Path.touch}, False), names))
    writing.check_replaceable(Path(), names, False)
    assert sorted(os.listdir()) == sorted([writing.LEDGER, *names])
