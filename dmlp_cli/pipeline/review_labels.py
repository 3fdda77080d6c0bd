"""`dmlp review`: judge rows in the browser, while the labels improve."""

import secrets
import threading
import webbrowser
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.inputs import Request
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import fingerprint_of
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.purified import LABELS, SOFT_LABELS, Purified, read_purified, read_summary
from dmlp_cli.data.stored.verdict_file import VERDICTS, VerdictFile, has_newer_verdicts
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.review.board import Board
from dmlp_cli.review.bundle import page_with
from dmlp_cli.review.cards import Texts
from dmlp_cli.review.overview import describe
from dmlp_cli.review.pages import write_report
from dmlp_cli.review.refitting import Refitter
from dmlp_cli.review.session import Session

SECONDS_FOR_FIRST_CARDS = 3.0


def review_labels(
    purified: PathLike = "purified",
    *,
    port: int = 0,
    open_browser: bool = True,
    images: PathLike | None = None,
    device: str | None = None,
    on_ready: Callable[[str], object] = print,
    reporter: Reporter = Reporter(),
) -> Purified:
    """Serve the page until interrupted, then purify with every verdict. `on_ready` is given the page's address."""
    from dmlp_cli.review import server

    folder = Path(purified)
    summary = read_summary(folder)
    request = Request.stored_in(folder, summary)
    request = replace(request, images=optional_path(images) or request.images)
    method = Method.from_json(summary["settings"], choose_device(device))

    def purify_again() -> Purified:
        workspace = Workspace.open(folder, request, False, reporter)
        result = workspace.solve(method, reporter)
        workspace.write(result, lambda path: write_report(path, result))
        return result.purified

    with writing.sole_writer(folder), server.listen(port) as listener:
        is_current = (
            writing.is_as_written(folder / LABELS) and fingerprint_of(request.features) == summary["inputs"]["features"]
        )
        if not is_current or ((table := TableRecord.from_json(summary["inputs"]["table"])) and table.has_changed()):
            purify_again()
        result = read_purified(folder)
        board, texts = Board.of(result, formats.read_tensors(folder / SOFT_LABELS)), Texts.of(result)
        refitter = Refitter(folder, request, method, result.summary["inputs"]["features"])
        session = Session(board, texts, VerdictFile(folder, request.tables.encoding, reporter), refitter.ask)
        pictures, token = _pictures(result, request, reporter), secrets.token_urlsafe(24)
        about = {"title": "Review", "classes": session.classes, "rows": len(board), "has_pictures": bool(pictures)}
        page = page_with(about | describe(result.summary, texts), is_served=True)
        levels = result.encoder.preprocessing.value_range if result.encoder else None
        address = f"http://{server.LOOPBACK}:{listener.getsockname()[1]}/?token={token}"

        def announce() -> None:
            on_ready(address)
            threading.Thread(target=session.news, args=(0, -1), daemon=True).start()  # sorts while the page loads
            reporter.note(f"Verdicts are saved in {folder / VERDICTS} as you go. Press Ctrl+C when you are done.")
            if open_browser:
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

        refitter.start(session.show)
        if has_newer_verdicts(folder, result.summary):  # the last sitting was cut short
            threading.Timer(SECONDS_FOR_FIRST_CARDS, refitter.ask).start()
        try:
            server.serve(server.make_app(session, page, pictures, levels, token), listener, announce)
        finally:
            refitter.stop()
        added = set(session.classes) - set(board.classes)
        request = replace(request, new_classes=sorted({*request.new_classes, *added}))
        return purify_again() if has_newer_verdicts(folder, result.summary) else result


def _pictures(result: Purified, request: Request, reporter: Reporter) -> tuple[Images, list[str]] | None:
    try:
        return locate_images(result.listing, result.images, request.images) if request.images or result.images else None
    except DmlpError as error:
        reporter.warn(f"{error} Until then, the page shows ids and no pictures.")
        return None
