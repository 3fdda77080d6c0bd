"""Real browsers, and `dmlp review` as a real process."""

import os
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

# CI must run these tests, but a machine without a browser may skip them.
playwright = (
    import_module("playwright.sync_api") if os.environ.get("CI") else pytest.importorskip("playwright.sync_api")
)
expect = playwright.expect
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    program = shutil.which(request.param) or shutil.which(f"{request.param}-esr")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{request.param} is not on PATH")
    with playwright.sync_playwright() as driver:
        # A stock Firefox is driven through WebDriver BiDi.
        options = {"args": QUIET} if request.param == "chromium" else {"channel": "moz-firefox"}
        launched = getattr(driver, request.param).launch(executable_path=program, **options)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens an address or a file. No page may throw, or ask for anything outside its own origin."""
    context, origins, requests, errors = browser.new_context(), ["about:", "data:", "blob:"], set(), []
    context.set_default_timeout(15_000)
    context.on("request", lambda request: requests.add(request.url))
    context.on("weberror", lambda failure: errors.append(failure.error))

    def open_page(place, width=1280):
        page, url = context.new_page(), place if "://" in place else Path(place).resolve().as_uri()
        origins.append(url.partition("?")[0].partition("#")[0])
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(url)
        page.wait_for_selector(".card.current")
        return page

    yield open_page
    context.close()
    assert errors == []
    assert {url for url in requests if not url.startswith(tuple(origins))} == set()


def shown_ids(page):
    return page.locator(".card .id").all_text_contents()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


class Server:
    def __init__(self, *args):
        command = [sys.executable, "-m", "dmlp_cli", "review", "--no-open", *map(str, args)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.process.communicate()[1]

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        stdout, stderr = self.process.communicate(timeout=120)
        assert how == signal.SIGKILL or (self.process.returncode == 0 and "Traceback" not in stderr), stderr
        return stdout


@pytest.fixture
def serve():
    servers = []
    yield lambda *args: servers.append(Server(*args)) or servers[-1]
    for server in servers:
        server.process.kill()
        server.process.wait()
