"""`dmlp review` in Chromium, on many rows of large photos: the time to the first cards, and to save a verdict."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

import dmlp_cli
from benchmarks.cases import write_labels
from benchmarks.common import DMLP, print_hardware, print_table
from benchmarks.photos import make_photos

CLASSES, WIDTH, WRONG, PHOTO, DISTINCT_PHOTOS = 20, 384, 0.2, (4000, 3000), 24
STARTS, VERDICTS, SECONDS_BETWEEN, BUSY_ABOVE = 7, 60, 0.3, 30
FIRST_PICTURES = """() => new Promise(function check(resolve) {
  const loaded = [...document.querySelectorAll(".card img")].filter((image) => image.naturalWidth);
  loaded.length >= 4 ? resolve() : setTimeout(check, 5, resolve);
})"""
# From the key to the moment that the page shows the verdict as saved.
TIME_A_VERDICT = """() => new Promise((resolve) => {
  const [card, started] = [document.querySelector(".card.current"), performance.now()];
  const check = () => card.classList.contains("judged") && resolve(performance.now() - started);
  new MutationObserver(check).observe(card, { attributes: true });
  card.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


def prepare(folder: Path, rows: int) -> None:
    """Made-up features, with links to a few photos as their images."""
    random, ids = np.random.default_rng(0), [f"{row}.jpg" for row in range(rows)]
    truth = random.integers(CLASSES, size=rows)
    features = 0.2 * random.normal(size=(CLASSES, WIDTH))[truth] + random.standard_normal((rows, WIDTH), np.float32)
    np.save(folder / "features.npy", features.astype(np.float16))
    write_labels(folder / "noisy.csv", ids, np.where(random.random(rows) < WRONG, random.permutation(truth), truth))
    make_photos(folder / "originals", DISTINCT_PHOTOS, PHOTO)
    (folder / "photos").mkdir()
    for row, name in enumerate(ids):
        (folder / "photos" / name).hardlink_to(folder / "originals" / f"{row % DISTINCT_PHOTOS:06d}.jpg")
    inputs = {"labels": folder / "noisy.csv", "images": folder / "photos", "out": folder / "purified"}
    dmlp_cli.purify(folder / "features.npy", **inputs)


def sitting(page: Page, folder: Path, verdicts: int) -> tuple[float, float, list[float]]:
    started = time.perf_counter()
    server = subprocess.Popen([*DMLP, "review", "--no-open"], cwd=folder, stdout=subprocess.PIPE, text=True)
    try:
        page.goto(server.stdout.readline().strip(), wait_until="commit")
        page.wait_for_selector(".card")
        cards = time.perf_counter() - started
        page.evaluate(FIRST_PICTURES)
        pictures, while_busy = time.perf_counter() - started, []
        for _ in range(verdicts):
            workers = psutil.Process(server.pid).children()
            before = [worker.cpu_percent() for worker in workers]
            milliseconds = page.evaluate(TIME_A_VERDICT)
            time.sleep(SECONDS_BETWEEN)
            while_busy += [milliseconds] * (bool(before) and sum(each.cpu_percent() for each in workers) > BUSY_ABOVE)
    finally:
        server.kill()
        server.wait()
    return cards, pictures, while_busy


def measure(page: Page, folder: Path) -> list[object]:
    """Medians of several starts. Only the last gives verdicts."""
    sittings = [sitting(page, folder, verdicts) for verdicts in [0] * (STARTS - 1) + [VERDICTS]]
    cards, pictures, (*_, while_busy) = zip(*sittings, strict=True)
    starts = map(statistics.median, (cards, pictures))
    return [*starts, len(while_busy), statistics.median(while_busy), max(while_busy)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        prepare(Path(scratch), rows)
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        header = ["rows", "first cards, s", "with photos, s", "verdicts while it purifies", "median, ms", "slowest, ms"]
        print_table(header, [[f"{rows:,}", *measure(browser.new_page(), Path(scratch))]])
    print_hardware()


if __name__ == "__main__":
    main()
