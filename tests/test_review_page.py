"""`dmlp review` in real browsers, against the real server."""

import signal
from urllib.parse import urlsplit

import pytest

from tests.browsing import browser, expect, press, serve, shown_ids, visit  # noqa: F401
from tests.helpers import dmlp, read_rows
from tests.pictures import Catalogue, purify
from tests.sitting import VERDICTS, on_disk, sit  # noqa: F401

# The least contrast of any visible text with what lies behind it, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const rgba = (colour) => (canvas.clearRect(0, 0, 1, 1), (canvas.fillStyle = colour), canvas.fillRect(0, 0, 1, 1),
    [...canvas.getImageData(0, 0, 1, 1).data].map((level) => level / 255));
  const linear = (level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (node) => {
    const own = rgba(getComputedStyle(node).backgroundColor);
    return own[3] ? own : behind(node.parentElement);
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const nodes = [...document.querySelectorAll("body *:not(:disabled)")].filter((n) => n.offsetWidth && hasText(n));
  const ratios = nodes.map((node) => light(rgba(getComputedStyle(node).color)) / light(behind(node)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture
def rows():
    data = Catalogue()
    data.copy("copy.png", "1.png", "mirrored", "blue")
    data.encode()
    return purify()[1]


def wait_for(page, saved):
    expect(page.locator("#tally")).to_have_text(f"{saved} saved")


def choice(page, card, number):
    return page.locator(".card").nth(card).locator(".choice span").nth(number).text_content()


def test_judge_reject_type_undo_and_stop(rows, serve, visit):
    page = visit((server := serve()).url)
    ids = shown_ids(page)
    expect(page.locator("#outlook")).to_contain_text("likely left")
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 96)
    press(page, "Enter", "2", "x", "/", *"GRE", "Enter", "1")
    wait_for(page, 5)
    expected = dict(
        zip(ids, [choice(page, 0, 0), choice(page, 1, 1), "drop", "green", choice(page, 4, 0)], strict=False)
    )
    assert on_disk() == expected

    press(page, "Backspace")
    wait_for(page, 4)
    del expected[ids[4]]
    expect(page.locator(".card.current .id")).to_have_text(ids[4])
    press(page, "/", *"teal", "Enter", "Enter", "Escape")  # the second Enter answers no
    expect(page.locator("#picker")).to_be_hidden()
    assert on_disk() == expected
    press(page, "/", *"teal", "Enter")
    page.click("#accept-class")
    wait_for(page, 5)

    # Enter after a click goes on, and a key that is held down judges once.
    page.locator(".card").nth(5).locator(".choice").nth(1).click()
    press(page, "Enter")
    for _ in range(5):
        page.keyboard.down("1")
    page.keyboard.up("1")
    wait_for(page, 7)
    expected |= {ids[4]: "teal", ids[5]: choice(page, 5, 1), ids[6]: choice(page, 6, 0)}
    assert on_disk() == expected

    page.click("#show-overview")
    # The purifier runs again, and no card moves.
    expect(page.locator(".assessment")).not_to_contain_text("no trusted labels", timeout=60_000)
    assert shown_ids(page)[: len(ids)] == ids

    assert "rejected" in server.stop()
    final = {row["id"]: row for row in read_rows("purified/labels.csv") if row["action"] in ("trusted", "drop")}
    assert {name: "drop" if row["action"] == "drop" else row["label"] for name, row in final.items()} == expected


def test_two_tabs_a_reload_and_a_kill_lose_nothing(rows, serve, visit):
    server = serve()
    first, second = visit(server.url), visit(server.url)
    ids = shown_ids(first)
    press(first, "1", "x")
    wait_for(first, 2)
    second.locator(".card").nth(5).locator(".reject").click()
    for page in (first, second):
        wait_for(page, 3)
        expect(page.locator(".card.judged")).to_have_count(3)

    first.reload()
    wait_for(first, 3)
    first.wait_for_selector(".card")
    assert not set(shown_ids(first)) & set(on_disk())
    first.select_option("[name=show]", "Judged")
    expect(first.locator(".card .id")).to_have_text([ids[5], ids[1], ids[0]])
    first.locator(".card").nth(1).locator(".choice").first.click()
    expect(first.locator(".card.rejected")).to_have_count(1)
    saved = on_disk()
    assert saved == {ids[0]: choice(first, 2, 0), ids[1]: choice(first, 1, 0), ids[5]: "drop"}

    server.stop(signal.SIGKILL)
    second.locator(".card").nth(7).locator(".reject").click()
    expect(second.locator("#trouble")).to_contain_text("Not saved")
    expect(second.locator(".card").nth(7)).not_to_contain_class("judged")
    assert on_disk() == saved
    dmlp("export", "--format", "table").refused("verdicts.csv has changed")
    wait_for(visit((server := serve("--port", urlsplit(server.url).port)).url), 3)
    press(second, "x")
    expect(second.locator("#trouble")).to_contain_text("Each start of dmlp review has a new address")
    server.stop(signal.SIGTERM)
    assert {row["id"] for row in read_rows("purified/labels.csv") if row["action"] in ("trusted", "drop")} == set(saved)


def test_filters_and_verdicts_in_bulk(rows, sit, visit):
    page = visit(sit().url)
    expect(page.locator(".tag", has_text="spot check").first).to_be_visible()
    ids = [name for name in shown_ids(page) if (rows[name]["split"], rows[name]["action"]) != ("test", "review")]
    press(page, "a")
    page.click("#bulk-confirm")
    wait_for(page, len(ids))
    assert on_disk() == {name: rows[name]["predicted_label"] for name in ids}
    assert {row["sampled"] for row in read_rows(VERDICTS)} == {"bulk", "passed"}
    page.click("#undo")
    wait_for(page, 0)

    page.click("#show-overview")
    page.locator(".matrix button[title$='given as green, now red']").click()
    moved = {name for name, row in rows.items() if (row["given_label"], row["label"]) == ("green", "red")}
    expect(page.locator(".card")).to_have_count(len(moved))
    assert set(shown_ids(page)) == moved

    page.locator("#overview").get_by_role("button", name="duplicate").click()
    expect(page.locator("#details figcaption")).to_contain_text(["copy.png, given blue", "1.png, given green"])
    press(page, "z")
    expect(page.locator("#zoom img")).to_have_js_property("naturalHeight", 112)
    press(page, "Escape")

    page.select_option("[name=reason]", "any")
    page.select_option("[name='column:split']", "train")
    expect(page.locator("#shown")).to_contain_text("of 106")
    page.locator(".card input").first.click()
    page.click("#bulk-all")
    expect(page.locator("#selected")).to_have_text("106 selected")
    page.click("#bulk-relabel")
    press(page, "b", "Enter")
    page.get_by_role("button", name="Yes, all 106").click()
    wait_for(page, 106)
    assert set(on_disk().values()) == {"blue"}


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_it_is_readable_in_both_themes_and_on_a_phone(rows, sit, visit):
    page = visit(url := sit().url)
    press(page, "1", "x", " ")
    wait_for(page, 2)
    page.click("#show-overview")
    page.click("#show-help")
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert 4.5 <= page.evaluate(LEAST_CONTRAST) < 21
    phone = visit(url, width=360)
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360
    phone.locator(".card img").first.click()
    expect(phone.locator("#details")).to_contain_text("Typical of")
