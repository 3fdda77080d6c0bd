"""`dmlp review` on a thread, with the purifier's background fits in the test's hands."""

import queue
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from dmlp_cli.pipeline import review_labels as command
from dmlp_cli.progress import Silent
from dmlp_cli.review import server
from tests.helpers import read_rows

VERDICTS = Path("purified/verdicts.csv")


def on_disk():
    """Each row's verdict: its label, or drop."""
    rows = read_rows(VERDICTS) if VERDICTS.exists() else []
    return {row["id"]: row["label"] or row["action"] for row in rows if row["action"]}


class Sitting:
    def __init__(self, monkeypatch):
        ready, run = queue.Queue(), server.Server.run

        def start(_, deliver):
            self.session = deliver.__self__

        def run_and_tell(serving, sockets):
            ready.put(serving)
            run(serving, sockets)

        monkeypatch.setattr(command.Refitter, "start", start)
        monkeypatch.setattr(server.Server, "run", run_and_tell)
        options = {"open_browser": False, "on_ready": ready.put, "reporter": Silent()}
        self._run = ThreadPoolExecutor(1).submit(command.review_labels, **options)
        self._run.add_done_callback(lambda done: ready.put(done.exception()))
        self.url = ready.get(timeout=60)
        assert isinstance(self.url, str), self.url
        self._server = ready.get(timeout=60)

    @property
    def board(self):
        return self.session._newest[1].board

    def refit(self, **columns):
        self.session.show(replace(self.board, **columns))

    def stop(self):
        self._server.stop()
        return self._run.result(timeout=120)


@pytest.fixture
def sit(monkeypatch):
    sittings = []
    yield lambda: sittings.append(Sitting(monkeypatch)) or sittings[-1]
    for sitting in sittings:
        sitting.stop()
