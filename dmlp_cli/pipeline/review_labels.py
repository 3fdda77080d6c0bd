"""`dmlp review`: judge rows in the browser, while the labels improve."""

import secrets
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.data.freshness import check_same_images
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import fingerprint_of
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.purified import LABELS, SOFT_LABELS, VERDICTS, Purified, read_purified, read_summary
from dmlp_cli.data.stored.verdict_file import VerdictFile, has_newer_verdicts
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.review.board import Board
from dmlp_cli.review.bundle import page_with
from dmlp_cli.review.cards import Texts
from dmlp_cli.review.launching import browser_at
from dmlp_cli.review.overview import describe
from dmlp_cli.review.pages import report_of
from dmlp_cli.review.refitting import Refitter
from dmlp_cli.review.session import Session
from dmlp_cli.review.stopping import stopping_gently
from dmlp_cli.settings import TableOptions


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
    request = _request_of(folder, summary, optional_path(images))
    method = Method.from_json(summary["settings"], choose_device(device))

    def purify_again() -> Purified:
        workspace = Workspace.open(folder, request, False, reporter)
        result = workspace.solve(method, reporter)
        workspace.write(result, report_of(result, reporter), reporter)
        return result.purified

    with writing.sole_writer(folder), server.listen(port) as listener:
        if not _is_current(folder, read_summary(folder), request):
            purify_again()
        result = read_purified(folder)
        if images is None:
            check_same_images(result)
        board, texts = Board.of(result, formats.read_tensors(folder / SOFT_LABELS)), Texts.of(result)
        refitter = Refitter(folder, request, method, result.summary["inputs"]["features"])
        session = Session(board, texts, VerdictFile(folder, request.tables.encoding, reporter), refitter.ask)
        pictures, token = _pictures(result, request, reporter), secrets.token_urlsafe(24)
        about = {"title": "Review", "classes": session.classes, "rows": len(board), "has_pictures": bool(pictures)}
        page = page_with(about | describe(result.summary, texts) | {"sitting": secrets.token_hex(8)}, is_served=True)
        levels = result.encoder.preprocessing.value_range if result.encoder else None
        address = f"http://{server.LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
        serving = server.Server(server.make_app(session, page, pictures, levels, token))

        with stopping_gently(serving.stop, reporter):
            on_ready(address)
            threading.Thread(target=session.news, args=(0, -1), daemon=True).start()  # sorts while the page loads
            reporter.note(f"Verdicts are saved in {folder / VERDICTS} as you go. Press Ctrl+C when you are done.")
            refitter.start(session.show)
            try:
                with browser_at(address, folder) if open_browser else nullcontext(), closing(refitter):
                    serving.run([listener])
                listener.close()
                added = set(session.classes) - set(board.classes)
                request = replace(request, new_classes=sorted({*request.new_classes, *added}))
                if not _has_new_decisions(folder, result.summary):
                    return result
                reporter.note(f"Bringing {folder / LABELS} up to date.")
                return purify_again()
            except (KeyboardInterrupt, DmlpError) as error:
                raise DmlpError(
                    f"{error} Your verdicts are safe in {folder / VERDICTS}, but {folder / LABELS} does not have them "
                    "yet. Run dmlp purify.".lstrip()
                ) from error


def _request_of(folder: Path, summary: dict[str, Any], images: Path | None) -> Request:
    """What the folder was made from. It remembers the other flags itself."""
    if not (stored := Request.stored_in(folder, summary)):
        raise DmlpError(f"{folder} does not record what it was made from. Run dmlp purify again first.")
    table, features = TableRecord.from_json(summary["inputs"]["table"]), stored.features
    features = features if features.exists() else Path(summary["inputs"]["features_file"])
    labels, options = (
        (table.path, table.options)
        if table and stored.labels
        else (None, TableOptions(encoding=stored.tables.encoding))
    )
    images = images or (stored.images and Path(summary["inputs"]["images"] or stored.images))
    if gone := next((path for path in (features, labels) if path and not path.exists()), None):
        raise DmlpError(f"{folder} was made with {gone}, which is gone. Restore it, or run dmlp purify again.")
    return Request(features, labels, images=images, tables=options, check_order=stored.check_order)


def _has_new_decisions(folder: Path, summary: dict[str, Any]) -> bool:
    return has_newer_verdicts(folder, summary) or not writing.is_as_written(folder / LABELS)


def _is_current(folder: Path, summary: dict[str, Any], request: Request) -> bool:
    table = TableRecord.from_json(summary["inputs"]["table"])
    return (
        summary["format_version"] == formats.VERSIONS["purified"]
        and "spot_checks" in summary
        and not _has_new_decisions(folder, summary)
        and fingerprint_of(request.features) == summary["inputs"]["features"]
        and not (table and table.has_changed())
    )


def _pictures(result: Purified, request: Request, reporter: Reporter) -> tuple[Images, list[str]] | None:
    try:
        return locate_images(result.listing, result.images, request.images) if request.images or result.images else None
    except DmlpError as error:
        reporter.warn(f"{error} Until then, the page shows ids and no pictures.")
        return None
