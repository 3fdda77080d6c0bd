"""report.html and to_verify.html, in real browsers."""

from pathlib import Path

import pytest
from PIL import Image

from dmlp_cli import Reporter
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.review import pages, thumbnails
from tests.browsing import browser, expect, press, shown_ids, visit  # noqa: F401
from tests.helpers import dmlp, make_embeddings, read_rows, write_table
from tests.pictures import Catalogue, purify
from tests.reviewing import edit_table, encode_images

REPORT = "purified/report.html"
# Playwright is not told of a stock Firefox's downloads.
with_downloads = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    assert page.inner_text("#download") == f"Download {started.value.suggested_filename}"
    started.value.save_as(started.value.suggested_filename)
    return Path(started.value.suggested_filename)


def decided(table):
    purify("--forget", "val", "--val", table)
    result = read_purified(Path("purified"))
    rows = zip(result.ids, result.labels, result.actions, strict=True)
    return {
        name: action if action == "drop" else label for name, label, action in rows if action in ("trusted", "drop")
    }


@with_downloads
def test_verdicts_outlast_a_new_image_and_stay_with_their_labels(visit):
    case = encode_images()
    summary, rows = purify()
    page = visit(REPORT)
    ids = shown_ids(page)
    assert page.inner_text("#name") == "images, noisy.csv"
    assert page.locator(".figures b").first.text_content() == str(summary["changed"])
    expect(page.locator("#download")).to_be_disabled()
    press(page, "Enter", "x", "/", *"green", "Enter")
    expect(page.locator("#tally")).to_have_text("3 judged")

    write_table("other.csv", zip(case.ids, case.true, strict=True))
    dmlp("purify", "--labels", "other.csv", "--out", "other").ok()
    expect(visit("other/report.html").locator("#tally")).to_have_text("0 judged")
    Image.effect_noise((16, 16), 30).save("images/new.png")
    write_table(case.noisy, [*zip(case.ids, case.given, strict=True), ("new.png", "red")])
    dmlp("features", "images", "--labels", case.noisy, "--encoder", "pixels", "--image-size", 4).ok()
    purify()
    page.reload()
    expect(page.locator("#tally")).to_have_text("3 judged")
    assert decided(download(page)) == {
        ids[0]: rows[ids[0]]["label"],
        ids[1]: "drop",
        ids[2]: "green",
    }


@with_downloads
def test_selects_page_keeps_the_sampling_and_two_tabs_agree(visit):
    encode_images()
    chosen = dmlp("select", "--count", 12, "--json").json
    page, second_tab = visit("to_verify.html"), visit("to_verify.html")
    assert shown_ids(page) == chosen["ids"]
    passed_over = chosen["sampled"].index("random")
    press(page, *["ArrowRight" if at == passed_over else "1" for at in range(10)])
    expect(second_tab.locator("#tally")).to_have_text("9 judged")
    second_tab.locator(".card").last.locator(".reject").click()
    expect(page.locator("#tally")).to_have_text("10 judged")
    rows = read_rows(table := download(page))
    assert table.name == chosen["download"]
    assert [(row["id"], row["sampled"]) for row in rows[:10]] == list(
        zip(chosen["ids"], chosen["sampled"], strict=True)
    )[:10]
    assert [at for at, row in enumerate(rows) if not row["label"]] == [passed_over, 10]


@with_downloads
def test_a_report_overrules_the_audit_through_its_download(visit):
    data = Catalogue()
    data.copy("copy.png", "1.png", "mirrored")
    data.copy("leak.png", "119.png", "smaller")
    data.encode()
    assert purify()[1]["leak.png"]["action"] == "drop"
    page = visit(REPORT)
    page.select_option("[name=reason]", "leak")
    page.locator(".card .distinct").click()
    rows = purify("--val", download(page))[1]
    assert (rows["leak.png"]["action"], rows["copy.png"]["duplicate_of"]) == ("keep", "1.png")
    edit_table("purified/labels.csv", {"leak.png": {"label": "red"}})
    assert [purify()[1]["leak.png"][name] for name in ("action", "label")] == ["trusted", "red"]


def test_without_images_a_long_report_holds_the_doubtful_rows(visit, monkeypatch):
    monkeypatch.setattr(pages, "MOST_CARDS", 40)
    case = make_embeddings(Path(), rows=1000, spread=1)
    rows = purify("--features", case.source, "--labels", case.noisy)[1]
    page = visit(REPORT)
    assert page.locator("img").count() == 0
    expect(page.locator("#matching")).to_contain_text("of the 1,000 rows")
    assert min(rows, key=lambda name: rows[name]["confidence"]) == shown_ids(page)[0]
    cell = page.locator(".matrix button").first
    cell.click()
    expect(page.locator("#matching")).to_contain_text(f"of the {cell.inner_text()} such rows")
    page.click("#reset")
    page.select_option("[name=given]", "class1")
    expect(page.locator(".card").first).to_contain_text("class1")
    assert {rows[name]["given_label"] for name in shown_ids(page)} == {"class1"}
    page.locator(".card .reject").first.click()
    page.reload()
    expect(page.locator("#tally")).to_have_text("1 judged")


@with_downloads
def test_names_stay_text_and_join_back_exactly(visit):
    names = {"red": "</script><script>document.title='run'</script>", "green": '=HYPERLINK("x","{data}")', "blue": "-1"}
    forms = ["<img src=x onerror=alert({})>", '=cmd "a", {}', "@靴 {}", "'+{}", "<!--<script>{}" + "long" * 40]
    case = encode_images(names, {row: forms[row % 5].format(row) + ".png" for row in range(90)})
    purify("--val", case.clean)
    page = visit(REPORT)
    assert page.title() == "Purified labels: images, noisy.csv"
    assert page.locator(".matrix tbody th").all_text_contents() == sorted(names.values())
    ids = shown_ids(page)
    assert {name[0] for name in ids} == set("<=@'")
    assert page.locator("script").count() == 3
    assert page.evaluate(
        "[...document.querySelectorAll('.card')].every((card) => card.scrollWidth <= card.clientWidth)"
    )
    press(page, *"1" * len(ids))
    table = download(page)
    assert {cell for row in read_rows(table) for cell in row.values() if cell.startswith(tuple("=+-@"))} == {"-1"}
    assert decided(table) == {name: case.true[case.ids.index(name)] for name in ids}


def test_thumbnails_stop_at_the_size_limit(monkeypatch):
    case = encode_images()
    monkeypatch.setattr(thumbnails, "MOST_BYTES", 5000)
    urls = thumbnails.thumbnails(Folder(case.source), ["gone.png", *case.ids], Reporter())
    assert [url[:15] for url in (urls[0], urls[1], urls[-1])] == ["", "data:image/jpeg", ""]
    assert 4000 < sum(map(len, urls)) <= 5000
