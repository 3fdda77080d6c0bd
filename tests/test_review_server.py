"""The review server without a browser: its guards, and what it writes."""

import json
import shutil
import socket
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.verdicts import Verdict
from tests.browsing import serve  # noqa: F401
from tests.helpers import dmlp, make_embeddings, read_rows, write_table
from tests.pictures import Catalogue, purify
from tests.reviewing import edit_table


def ask(server, path, body=None, token=None, host=None):
    url = urlsplit(server.url)
    connection = HTTPConnection(url.netloc)
    query = url.query if token is None else f"token={token}"
    connection.request(
        "POST" if body else "GET", f"{path}?{query}", body and json.dumps(body), {"Host": host or url.netloc}
    )
    response = connection.getresponse()
    return response.status, response.read()


def record(server, *changes):
    return ask(server, "/api/verdicts", {"changes": changes, "since": 0, "fits": 0})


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
    for path in ("card/120", "card/-1", "other/0", "card/../../catalogue.csv", "card/0.png"):
        assert ask(server, f"/pictures/{path}")[0] == 404
    for change in (
        {"row": -1, "label": "red"},
        {"row": 0, "label": "teal"},
        {"row": 0, "label": "red, blue", "is_new_class": True},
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
