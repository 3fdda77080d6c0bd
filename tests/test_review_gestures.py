"""The review page saves what the person saw and meant: under refits, double clicks and failing saves."""

import random
from pathlib import Path

import numpy as np
import pytest

from dmlp_cli.data.stored.purified import REASONS
from tests.browsing import browser, expect, press, shown_ids, visit  # noqa: F401
from tests.helpers import dmlp, make_embeddings, read_rows
from tests.pictures import Catalogue, purify
from tests.sitting import VERDICTS, on_disk, sit  # noqa: F401

# `fault` is "refused" for a save that never arrives, and "lost" for one whose answer does not.
FAULTY_NETWORK = """() => {
  const real = fetch;
  window.fetch = async (address, options) => {
    const fault = window.fault;
    if (fault && (fault === "refused" || !address.includes("verdicts"))) throw new TypeError();
    const response = await real(address, options);
    if (fault) throw new TypeError();
    return response;
  };
}"""
# Longer than a double click.
PAUSE_MS = 550


@pytest.fixture
def rows():
    """With a near-duplicate of a training image, and a leak."""
    data = Catalogue()
    data.copy("copy.png", "1.png", "mirrored")
    data.copy("leak.png", "119.png", "smaller")
    data.encode()
    return purify()[1]


def wait_for(page, saved):
    expect(page.locator("#tally")).to_have_text(f"{saved} saved")


def card(page, at):
    return page.locator(".card").nth(at)


def first_choice(page, at):
    return card(page, at).locator(".choice span").first.text_content()


def expect_focus(page, name):
    expect(page.locator(".card.current .id")).to_have_text(name)


def select_all(page):
    page.locator(".card input").first.click()
    page.click("#bulk-all")
    expect(page.locator("#bulk-all")).to_be_hidden()


def answer(page, text):
    page.locator("#ask button", has_text=text).click()


def double_click(page, target):
    page.wait_for_timeout(PAUSE_MS)
    target.dblclick()


def test_a_refit_in_mid_selection_changes_nothing_that_a_bulk_verdict_does(rows, sit, visit):
    sitting = sit()
    page = visit(f"{sitting.url}#side=training&label=red")
    red = {name for name, row in rows.items() if row["label"] == "red" and row["split"] == "train"}
    expect(page.locator("#matching")).to_have_text(f"{len(red)} rows match.")
    page.locator(".card input").first.click()
    board, outlier = sitting.board, 1 << REASONS.index("outlier")
    shifted = (board.label + 1) % 3
    sitting.refit(label=shifted, predicted=shifted, reasons=board.reasons | outlier * (np.arange(len(board)) // 5 == 8))
    page.click("#bulk-all")
    expect(page.locator("#selected")).to_have_text(f"{len(red)} selected")
    page.click("#bulk-confirm")
    expect(page.locator("#ask")).to_contain_text("not been shown")
    answer(page, "Yes")
    wait_for(page, len(red))
    assert on_disk() == dict.fromkeys(red, "red")
    assert {row["sampled"] for row in read_rows(VERDICTS)} == {"bulk"}

    page.reload()  # the filter is in the address, and the way back in the tab
    expect(page.locator("[name=side]")).to_have_value("training")
    page.click("#undo")
    answer(page, "Undo")
    wait_for(page, 0)

    page.goto(f"{sitting.url}#reason=outlier")
    expect(page.locator(".card")).to_have_count(5)
    seen, kept = shown_ids(page), first_choice(page, 0)
    press(page, "1", "x")
    wait_for(page, 2)
    sitting.refit(reasons=board.reasons | outlier)
    select_all(page)
    page.click("#bulk-reject")
    expect(page.locator("#ask")).to_contain_text("1 already has another verdict")
    answer(page, "Only the 3")
    wait_for(page, 5)
    assert on_disk() == dict.fromkeys(seen, "drop") | {seen[0]: kept}


def test_bulk_verdicts_ask_first_and_never_flatter_a_test_score(rows, sit, visit):
    sitting = sit()
    page = visit(sitting.url)
    select_all(page)
    assert page.inner_text("#selected") == f"{len(shown_ids(page))} selected"  # not the whole queue

    page.goto(f"{sitting.url}#show=all")
    expect(page.locator("#matching")).to_have_text("122 rows match.")
    select_all(page)
    page.click("#bulk-reject")
    press(page, "Enter")  # which cancels
    page.click("#bulk-confirm")
    expect(page.locator("#ask")).to_contain_text("2 held-out rows that dmlp disputes")
    assert on_disk() == {}
    answer(page, "Yes")
    wait_for(page, 119)
    expect(page.locator("#outlook")).to_contain_text("2 held-out labels are suspect")
    page.locator("#outlook button").click()
    expect(page.locator(".card .id")).to_have_count(2)
    assert set(shown_ids(page)) == {"111.png", "118.png"}
    sitting.refit(predicted=sitting.board.given)  # still suspect, though the given label is the first choice
    page.reload()
    expect(page.locator(".card.current")).to_be_visible()
    press(page, "a")
    page.click("#bulk-reject")
    expect(page.locator("#notice")).to_contain_text("2 held-out rows that dmlp disputes")
    result = sitting.stop()
    after = {row["id"]: row for row in read_rows("purified/labels.csv")}
    assert all(row["label"] == row["given_label"] for row in after.values() if row["split"] == "test")
    assert result.summary["assessment"]["after"] is None and after["0.png"]["rule"] == "verified_in_bulk"


def test_a_double_click_is_one_verdict(rows, sit, visit):
    page = visit(url := sit().url)
    other_tab, ids = visit(url), shown_ids(page)
    page.bring_to_front()
    expected = {ids[0]: first_choice(page, 0), ids[1]: "drop"}
    double_click(page, card(page, 0).locator(".choice").first)
    double_click(page, card(page, 1).locator(".reject"))
    wait_for(page, 2)
    other_tab.bring_to_front()
    wait_for(other_tab, 2)
    card(other_tab, 0).locator(".choice").first.click()
    page.bring_to_front()

    double_click(page, card(page, 2).locator(".other"))
    expect(page.locator("#picker")).to_be_visible()
    press(page, "Enter")  # nothing is typed or marked
    # Another card's button lies beneath the option.
    box = page.get_by_role("listbox").get_by_role("option", name="blue").bounding_box()
    beneath = card(page, 1).locator(".choice").nth(1).bounding_box()
    page.evaluate(
        "(down) => (document.getElementById('picker').style.translate = `0 ${down}px`)", beneath["y"] - box["y"]
    )
    page.wait_for_timeout(PAUSE_MS)
    page.mouse.dblclick(max(box["x"], beneath["x"]) + 8, beneath["y"] + 8)
    wait_for(page, 3)
    assert on_disk() == (expected := expected | {ids[2]: "blue"})

    card(page, 3).locator("input").click()
    double_click(page, page.locator("#bulk-reject"))
    wait_for(page, 4)
    assert on_disk() == expected | {ids[3]: "drop"}
    double_click(page, page.locator("#undo"))
    wait_for(page, 3)
    assert on_disk() == expected


@pytest.mark.parametrize("fault", ["refused", "lost"])
def test_trying_again_acts_on_the_same_image(rows, sit, visit, fault):
    page = visit(sit().url)
    ids, first = shown_ids(page), first_choice(page, 0)
    page.evaluate(FAULTY_NETWORK)
    press(page, "1")
    wait_for(page, 1)
    for key, saved, expected in (("x", 2, {ids[0]: first, ids[1]: "drop"}), ("u", 1, {ids[0]: first})):
        page.evaluate(f"window.fault = '{fault}'")
        press(page, key)
        expect(page.locator(".card.current.failed .id")).to_have_text(ids[1])
        expect(page.locator("#trouble")).to_contain_text("Not saved")
        banner, header = (page.locator(each).bounding_box() for each in ("#trouble", "#top"))
        assert banner["y"] + banner["height"] <= header["y"] + header["height"]
        page.evaluate("window.fault = ''")
        if fault == "lost":  # the page finds out by itself
            wait_for(page, saved)
        press(page, key)
        wait_for(page, saved)
        expect(page.locator("#trouble")).to_be_hidden()
        assert on_disk() == expected and page.locator(".card.failed").count() == 0
    press(page, "u")
    wait_for(page, 0)
    expect(page.locator("#undo")).to_be_disabled()


def test_a_key_for_the_next_card_does_not_land_on_one_whose_save_has_just_failed(rows, sit, visit):
    page = visit(sit().url)
    page.evaluate(FAULTY_NETWORK)
    page.evaluate("""() => new MutationObserver((_, observer) => {
      if (!document.querySelector(".card.current.failed")) return;
      observer.disconnect();
      window.fault = "";
      document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    }).observe(document.body, { subtree: true, attributes: true })""")
    page.evaluate("window.fault = 'refused'")
    press(page, "x")
    expect(page.locator(".card.current.failed")).to_have_count(1)
    wait_for(page, 0)
    assert on_disk() == {}


def test_keys_act_only_on_the_card_in_sight(rows, sit, visit):
    page = visit(f"{sit().url}#search=50.")
    page.click("#show-help")
    press(page, "Escape", "Enter", "x", "2")  # the last two come after the last card
    wait_for(page, 1)
    expect(page.locator("#help")).to_be_hidden()
    assert on_disk() == (expected := {"50.png": first_choice(page, 0)})

    page.click("#reset")
    expect(page.locator("#matching")).to_contain_text("in the queue")
    press(page, "u")
    expect(page.locator("#ask")).to_contain_text("your last change to 50.png")
    press(page, "Escape")
    ids = shown_ids(page)
    expected |= {ids[0]: "drop", ids[1]: first_choice(page, 1)}
    press(page, "z", "x")
    expect(page.locator("#zoom footer")).to_contain_text(ids[1])
    press(page, "Enter", "z")
    expect(page.locator("#zoom")).to_be_hidden()
    page.locator("#details .strip img").first.click()  # an example of a class, which is not the card's image
    press(page, "x", "Escape")
    wait_for(page, 3)
    assert on_disk() == expected
    expect_focus(page, ids[2])


def test_a_person_overrules_the_audit(rows, sit, visit):
    sitting = sit()
    page = visit(f"{sitting.url}#show=all&reason=leak")
    expect(page.locator("#details figcaption b")).to_have_text(["This image, training", "Near-duplicate, held out"])
    expect(page.locator("#details")).to_contain_text("drop: It is a training variant of a held-out image.")
    assert first_choice(page, 0) == "blue"
    expect(card(page, 0).locator(".choice").first).to_be_disabled()
    press(page, "1", "d")
    expect(card(page, 0).locator(".distinct")).to_have_attribute("aria-pressed", "true")
    assert on_disk() == {}

    page.get_by_role("button", name="Show all 2").click()
    expect(page.locator("#matching")).to_have_text("2 rows match.")
    page.goto(f"{sitting.url}#group=1.png")
    expect(page.locator(".card[aria-label='1.png'] .reject span")).to_have_text("Reject all 2")
    page.locator(".card[aria-label='1.png'] .reject").click()
    wait_for(page, 2)
    assert on_disk() == {"1.png": "drop", "copy.png": "drop"}
    press(page, "Delete")
    wait_for(page, 0)
    page.locator("#details figure", has_text="copy.png").get_by_role("button").click()
    expect(page.locator(".card[aria-label='1.png'] .reject span")).to_have_text("Reject")
    wait_for(page, 0)

    for order, sign in (("label_quality", 1), ("outlier_score", -1)):
        page.goto(f"{sitting.url}#side=training&order={order}")
        expect(page.locator("#matching")).to_have_text("106 rows match.")
        values = [sign * float(rows[name][order]) for name in shown_ids(page)]
        assert values == sorted(values) and values[0] < values[-1]
        page.goto("about:blank")
    sitting.stop()
    after = purify()[1]
    assert [
        (after[name]["action"], after[name]["reasons"], after[name]["group"]) for name in ("leak.png", "copy.png")
    ] == [("keep", "", "")] * 2


def test_an_open_overview_follows_the_fit_and_its_cells_count_their_cards(rows, sit, visit):
    sitting = sit()
    page = visit(sitting.url)
    page.click("#show-overview")
    top = card(page, 0).bounding_box()["y"]
    sitting.refit(label=np.zeros_like(sitting.board.label))
    expect(page.locator(".matrix button")).to_have_count(3)
    assert card(page, 0).bounding_box()["y"] == top
    for cell in page.locator(".matrix button").all():
        page.wait_for_timeout(PAUSE_MS)
        cell.click()
        expect(page.locator("#matching")).to_have_text(f"{cell.inner_text()} rows match.")


def test_on_a_phone(rows, sit, visit):
    page = visit(sit().url, width=360)
    name = shown_ids(page)[0]
    page.locator(".card img").first.click()
    page.wait_for_timeout(PAUSE_MS)
    page.locator("#details .reject").click()
    wait_for(page, 1)
    page.evaluate("history.back()")
    expect(page.locator("#details")).to_be_hidden()
    assert on_disk() == {name: "drop"} and shown_ids(page)[0] == name
    page.click("#show-overview")
    page.locator(".matrix button").first.click()
    expect(page.locator("#matching")).to_contain_text("match")
    assert 0 < page.locator("#matching").bounding_box()["y"] < 800


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_after_200_mixed_verdicts_in_300_classes_the_page_and_the_files_agree(sit, visit):
    case = make_embeddings(Path(), rows=1800, classes=300, width=64)
    dmlp("purify", "--features", case.source, "--labels", case.noisy, "--skip-duplicates").ok()
    sitting, draw, meant = sit(), random.Random(0), {}
    page = visit(sitting.url)
    while len(meant) < 200:
        current = page.locator(".card.current")
        name, *offered = current.locator(".id, .choice span").all_text_contents() or [None]
        kind = draw.choice(["1", "2", "Enter", "x", "type", "undo", "pass", "bulk", "refit"])
        if name is None:
            continue
        if kind in ("1", "2", "Enter", "x"):
            meant[name] = "drop" if kind == "x" else offered[kind == "2"]
            press(page, kind)
        elif kind == "type":
            meant[name] = f"class{draw.randrange(300)}"
            press(page, "/")
            page.fill("#typed", meant[name])
            press(page, "Enter")
        elif kind == "bulk":
            meant[name] = offered[0]
            press(page, " ")
            page.locator("#bulk-confirm").dispatch_event("click")
            press(page, "ArrowRight")
        elif kind == "refit":
            sitting.refit(label=(sitting.board.label + 1) % 300)
        else:
            press(page, *(("x", "u", "ArrowRight") if kind == "undo" else ("ArrowRight",)))
    wait_for(page, 200)
    shown = page.evaluate("""Object.fromEntries([...document.querySelectorAll(".card.judged")].map((card) =>
        [card.ariaLabel, card.querySelector("[aria-pressed=true] span").textContent.replace("Reject", "drop")]))""")
    assert shown == meant == on_disk()
    sitting.stop()
    final = [row for row in read_rows("purified/labels.csv") if row["action"] in ("trusted", "drop")]
    assert {row["id"]: "drop" if row["action"] == "drop" else row["label"] for row in final} == meant
