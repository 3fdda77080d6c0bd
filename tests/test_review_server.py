"""The review server without a browser: its guards, and what it writes."""

import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.review.launching import browser_at
from dmlp_cli.review.server import listen
from tests.browsing import serve  # noqa: F401
from tests.helpers import dmlp, make_embeddings, read_rows, write_table
from tests.pictures import Catalogue, purify
from tests.reviewing import edit_table
from tests.sitting import on_disk, sit  # noqa: F401


def ask(server, path, body=None, token=None, host=None, origin=None):
    url = urlsplit(server.url)
    connection = HTTPConnection(url.netloc)
    query = url.query if token is None else f"token={token}"
    headers = {"Host": host or url.netloc} | ({"Origin": origin} if origin else {})
    connection.request("POST" if body else "GET", f"{path}?{query}", body and json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read()


def record(server, *changes):
    return ask(server, "/api/verdicts", {"changes": changes, "since": 0, "fit": 0})


def test_it_needs_its_token_and_host_and_serves_only_the_rows_images(serve):
    Catalogue().encode()
    purify()
    server = serve()
    assert ask(server, "/", host="localhost:9000")[0] == 200
    assert ask(server, "/pictures/card/0")[1].startswith(b"\xff\xd8")
    for path, body in (
        ("/", None),
        ("/pictures/card/0", None),
        ("/api/verdicts", {"changes": [{"row": 0, "label": "red"}]}),
    ):
        assert [ask(server, path, body, token)[0] for token in ("", "wrong", "%C3%A9")] == [403] * 3
        assert ask(server, path, body, host="example.test")[0] == 400
        assert [ask(server, path, body, origin=origin)[0] for origin in ("null", "http://127.0.0.1:1")] == [403] * 2
    for path in ("card/120", "card/-1", "other/0", "card/../../catalogue.csv", "card/0.png"):
        assert ask(server, f"/pictures/{path}")[0] == 404
    for change in (
        {"row": -1, "label": "red"},
        {"row": 0, "label": "teal"},
        {"row": 0, "label": "red, blue", "is_new_class": True},
        {"row": 0, "label": "long" * 51, "is_new_class": True},
    ):
        assert record(server, change)[0] == 409
    assert record(server, {"line": 0})[0] == 400
    assert not Path("purified/verdicts.csv").exists()
    dmlp("purify").refused("Another dmlp run")


def test_it_keeps_the_inputs_and_edits_of_a_project_that_has_moved(serve, monkeypatch):
    case = make_embeddings(Path("first"))
    inputs = ("--features", case.source, "--labels", case.noisy, "--val", case.clean)
    dmlp("purify", *inputs, "--out", "first/purified").ok()
    edit_table(Path("first/purified/labels.csv"), {case.ids[40]: {"action": "drop"}})
    monkeypatch.chdir(shutil.move("first", "second"))
    server = serve()
    assert record(server, {"row": 50, "label": "CLASS1"}, {"row": 0, "label": "class2"})[0] == 200
    server.stop()
    rows = read_rows("purified/labels.csv")
    assert [rows[row]["label"] for row in (0, 1, 50)] == ["class2", case.true[1], "class1"]
    assert [row["action"] for row in rows].count("trusted") == case.trusted + 1
    assert rows[40]["action"] == "drop"


def test_a_bulk_verdict_spares_one_that_another_tab_has_just_given(sit):
    Catalogue().encode()
    purify()
    sitting = sit()
    record(sitting, {"row": 0, "label": "blue"})
    record(sitting, *({"row": row, "is_rejected": True, "only_if_unjudged": True} for row in (0, 1)))
    assert on_disk() == {"0.png": "blue", "1.png": "drop"}


@pytest.mark.parametrize("ending", ["the terminal closes", "Ctrl+C twice", "Ctrl+C again and again"])
def test_labels_are_never_left_stale_without_a_word(ending):
    Catalogue().encode()
    purify()
    terminal, own_end = os.openpty()
    command = [sys.executable, "-m", "dmlp_cli", "review", "--no-open"]
    with subprocess.Popen(command, stdout=own_end, stderr=own_end) as process:
        os.close(own_end)
        with open(terminal, "rb", buffering=0) as screen:
            server = SimpleNamespace(url=screen.readline().decode().strip())
            assert record(server, {"row": 0, "label": "blue"})[0] == 200
            for _ in range({"Ctrl+C twice": 2, "Ctrl+C again and again": 3}.get(ending, 0)):
                process.send_signal(signal.SIGINT)
                time.sleep(0.02)
            said = b""
            with suppress(OSError):  # the end of a terminal's output
                while ending != "the terminal closes" and (more := screen.read(4096)):
                    said += more
        process.send_signal(signal.SIGHUP)
    is_current = read_rows("purified/labels.csv")[0]["label"] == "blue"
    assert is_current or (ending == "Ctrl+C again and again" and b"Run dmlp purify" in said)


def test_the_browser_is_not_given_the_token_on_its_command_line(monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    with browser_at("http://127.0.0.1:1/?token=secret", Path()):
        path = Path.from_uri(opened.get(timeout=10))
        assert "secret" in path.read_text() and "secret" not in str(path) and path.stat().st_mode & 0o077 == 0
    assert not path.exists()


def test_answers_are_sent_without_delay():
    with listen(0) as listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_mistakes():
    dmlp("review").refused("Run dmlp purify first")
    case = make_embeddings(Path())
    dmlp("purify", "--features", case.source, "--labels", case.noisy, "--val", case.clean).ok()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        dmlp("review", "--port", taken.getsockname()[1]).refused("Cannot listen", "--port")
    case.noisy.unlink()
    dmlp("review").refused("noisy.csv, which is gone")


@pytest.mark.parametrize("name", ["plain", '=a "b", c', "靴\nx"])
def test_the_verdict_file_keeps_odd_names_and_a_persons_own_column(name):
    write_table("verdicts.csv", [("first", "cat", "mine")], ("id", "label", "note"))
    file = VerdictFile(Path())
    gone = Entry("gone", Verdict("", False, "drop"), "cat")
    for entry in (Entry("first", Verdict("dog", False), "cat"), Entry(name, Verdict("-x", True), "cat"), gone):
        file.record({entry.key: entry})
    file.record({gone.key: None})
    assert [(entry.id, entry.verdict) for entry in VerdictFile(Path()).entries.values()] == [
        ("first", Verdict("dog", False)),
        (name, Verdict("-x", True)),
    ]
    assert read_rows("verdicts.csv")[0]["note"] == "mine"
