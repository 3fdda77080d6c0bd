"""Run the purifier again as verdicts arrive. It has its own process, so that no verdict waits for it."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Silent
from dmlp_cli.review.board import Board

# A laptop is left idle for this long after a verdict, or for as long as the last run took.
LEAST_PAUSE, LONGEST_PAUSE = 1.0, 20.0


class Refitter:
    def __init__(self, folder: Path, request: Request, method: Method, fingerprint: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, self._theirs = context.Pipe()
        self._process = context.Process(
            target=_work, args=(self._theirs, folder, request, method, fingerprint), daemon=True
        )
        self._wanted, self._is_stopped, self._lock = threading.Event(), False, threading.Lock()

    def start(self, deliver: Callable[[Board | str], None]) -> None:
        threading.Thread(target=self._relay, args=(deliver,), daemon=True).start()

    def ask(self) -> None:
        self._wanted.set()

    def close(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._wanted.set()
            if self._process.is_alive():
                self._process.kill()
                self._process.join()

    def _relay(self, deliver: Callable[[Board | str], None]) -> None:
        self._wanted.wait()
        with self._lock:
            if self._is_stopped:
                return
            self._process.start()
        self._theirs.close()
        seconds = 0.0
        try:
            while self._wanted.wait():
                time.sleep(min(LONGEST_PAUSE, max(LEAST_PAUSE, seconds)))
                self._wanted.clear()
                self._pipe.send_bytes(b"")
                board, seconds = pickle.loads(self._pipe.recv_bytes())
                deliver(board)
        except EOFError, OSError:
            deliver("The purifier has stopped, so the order stays as it is.")


def _work(pipe: Connection, folder: Path, request: Request, method: Method, fingerprint: str) -> None:
    """It writes nothing, and ends when the server does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(15)
    workspace = None
    with suppress(EOFError, OSError):
        while pipe.recv_bytes() == b"":
            started = time.monotonic()
            try:
                workspace = workspace or Workspace.open(folder, request, False, Silent())
                answer: Board | str = _refit(workspace, method, fingerprint)
            except DmlpError as error:
                answer = str(error)
            pipe.send_bytes(pickle.dumps((answer, time.monotonic() - started)))


def _refit(workspace: Workspace, method: Method, fingerprint: str) -> Board:
    memory = workspace.memory
    if memory.inputs.data.fingerprint != fingerprint:
        raise DmlpError("The features have changed. Start dmlp review again to see the new rows.")
    memory.file.refresh()
    added = [entry.verdict.label for entry in memory.file.entries.values()]
    memory.inputs = replace(memory.inputs, confirmed={*memory.inputs.confirmed, *added})
    result = workspace.solve(method, Silent())
    return Board.of(result.purified, result.soft_labels)
