import os
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.review import pages, thumbnails
from tests.helpers import dmlp, make_embeddings, read_rows
from tests.reviewing import encode_images

# CI must run these tests, but a machine without a browser may skip them.
playwright = (
    import_module("playwright.sync_api") if os.environ.get("CI") else pytest.importorskip("playwright.sync_api")
)
expect, sync_playwright = playwright.expect, playwright.sync_playwright

REPORT = "purified/report.html"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file. No page may log an error or ask for anything outside itself."""
    context, opened, requests, errors = browser.new_context(offline=True), set(), set(), []
    context.on("request", lambda request: requests.add(request.url))
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda failure: errors.append(failure.error))

    def open_page(path):
        page, url = context.new_page(), Path(path).resolve().as_uri()
        opened.add(url)
        page.goto(url)
        page.wait_for_selector("#review")
        return page

    yield open_page
    context.close()
    assert errors == []
    assert {url for url in requests if not url.startswith(("data:", "blob:"))} == opened


def shown_ids(page):
    return page.locator(".card > div[title]").all_text_contents()


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(started.value.suggested_filename)
    return Path(started.value.suggested_filename)


def verdicts(path):
    table = read_table(path)
    return dict(zip(table.ids, table.labels, strict=True))


def trusted():
    result = read_purified(Path("purified"))
    rows = zip(result.ids, result.labels, result.actions, strict=True)
    return {name: label for name, label, action in rows if action == "trusted"}


def test_verdicts_from_the_report_reach_a_second_purify(visit):
    case = encode_images()
    summary = dmlp("purify", "--val", case.clean, "--json").json
    rows = {row["id"]: row for row in read_rows("purified/labels.csv")}
    page = visit(REPORT)
    ids, cards = shown_ids(page), page.locator(".card")
    assert sorted(ids) == [name for name, row in rows.items() if row["action"] in ("relabel", "review")]
    assert page.locator("#figures b").first.text_content() == str(summary["changed"])
    assert page.locator("#counts td:nth-child(3)").all_text_contents() == list(map(str, summary["rows_after"]))
    assert page.locator("#matrix td").count() == 9
    expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 16)
    expect(page.locator("#download")).to_be_disabled()

    cards.first.get_by_role("button", name="given").click()
    page.keyboard.press("ArrowRight")
    for key in ("Enter", "2", "1", "ArrowLeft", "Backspace", "/", *"GREEN", "Enter"):
        page.keyboard.press(key)
    page.once("dialog", lambda dialog: dialog.accept())
    for key in ("/", *"teal", "Enter"):
        page.keyboard.press(key)
    page.once("dialog", lambda dialog: dialog.dismiss())
    for key in ("/", *"typo", "Enter"):
        page.keyboard.press(key)
    labels = [rows[ids[0]]["given_label"], rows[ids[1]]["label"], rows[ids[2]]["given_label"], "green", "teal"]
    expected = dict(zip(ids, labels, strict=False))

    page.reload()
    expect(page.locator("#tally")).to_have_text("5 verified")
    expect(page.locator(".card.verified")).to_have_count(5)
    page.select_option("#class-filter", "red")
    assert shown_ids(page) == [name for name in ids if "red" in (rows[name]["label"], rows[name]["given_label"])]
    table = download(page)
    assert verdicts(table) == expected
    assert {row["sampled"] for row in read_rows(table)} == {"targeted"}
    dmlp("purify", "--val", case.clean, "--val", table).ok()
    assert trusted() == verdicts(case.clean) | expected


def test_verdicts_from_selects_page_keep_their_sampling_and_two_tabs_agree(visit):
    case = encode_images()
    chosen = dmlp("select", "--count", 12, "--json").json
    page, second_tab = visit("to_verify.html"), visit("to_verify.html")
    assert shown_ids(page) == chosen["ids"]
    truth, sampled = (
        dict(zip(case.ids, case.true, strict=True)),
        dict(zip(chosen["ids"], chosen["sampled"], strict=True)),
    )
    page.locator(".card").first.focus()
    for name in chosen["ids"][:10]:
        page.keyboard.type(f"/{truth[name]}\n")
    second_tab.locator(".card").last.locator("button").click()
    second_tab.locator(".card").last.locator("button").click()
    expect(second_tab.locator("#tally")).to_have_text("10 verified")
    page.select_option("#action-filter", "random")
    assert shown_ids(page) == [name for name, how in sampled.items() if how == "random"]

    table = download(page)
    assert read_rows(table) == [
        {"id": name, "label": truth[name], "sampled": sampled[name]} for name in chosen["ids"][:10]
    ]
    dmlp("purify", "--val", table).ok()
    assert trusted() == verdicts(table)


def test_without_images_a_long_report_is_cut_and_paged(visit, monkeypatch):
    monkeypatch.setattr(pages, "MOST_CARDS", 80)
    case = make_embeddings(Path(), rows=500)
    dmlp("purify", "--features", case.source, "--labels", case.noisy, "--val", case.clean).ok()
    page = visit(REPORT)
    assert page.locator("img").count() == 0
    expect(page.locator("#shown")).to_contain_text("Showing 70 of 80. This page holds 80 of the")
    page.click("#more")
    expect(page.locator("#more")).to_be_hidden()
    page.locator(".card").last.press("Enter")
    name = shown_ids(page)[79]
    assert verdicts(download(page)) == {name: case.true[case.ids.index(name)]}


def test_names_stay_text_and_join_back_exactly(visit):
    names = {"red": "</script><script>document.title='run'</script>", "green": '=HYPERLINK("x","{data}")', "blue": "-1"}
    forms = ["<img src=x onerror=alert({})>", '=cmd "a", {}', "@靴 {}", "'+{}", "<!--<script>{}"]
    case = encode_images(names, {row: forms[row % 5].format(row) + ".png" for row in range(90)})
    dmlp("purify", "--val", case.clean).ok()
    page = visit(REPORT)
    assert page.title() == "Purified labels"
    assert page.locator("#counts tr:not(:first-child) th").all_text_contents() == sorted(names.values())
    ids = shown_ids(page)
    assert {name[0] for name in ids} == set("<=@'")
    assert (page.locator("script").count(), page.locator("img").count()) == (2, len(ids))
    page.locator(".card").first.focus()
    page.keyboard.type("1" * len(ids))

    table = download(page)
    cells = {cell for row in read_rows(table) for cell in row.values()}
    assert {cell for cell in cells if cell[0] in "=+-@"} == {"-1"}
    dmlp("purify", "--val", table).ok()
    assert trusted() == {name: case.true[case.ids.index(name)] for name in ids}


def test_thumbnails_stop_at_the_size_limit(monkeypatch):
    case = encode_images()
    monkeypatch.setattr(thumbnails, "MOST_BYTES", 5000)
    urls = thumbnails.thumbnails(Folder(case.source), ["gone.png", *case.ids])
    assert [url[:15] for url in (urls[0], urls[1], urls[-1])] == ["", "data:image/jpeg", ""]
    assert 4000 < sum(map(len, urls)) <= 5000
