"""The review page's server. It listens on loopback only, and answers only with its token."""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dmlp_cli.data.images.sources import Boxes, Images
from dmlp_cli.data.images.survey import value_range
from dmlp_cli.errors import DmlpError
from dmlp_cli.limits import cores
from dmlp_cli.review.filters import Filters
from dmlp_cli.review.session import Change, Session
from dmlp_cli.review.thumbnails import as_jpeg
from dmlp_cli.specs import ValueRange

LOOPBACK = "127.0.0.1"
SIDES = {"card": 480, "scene": 900, "full": 4096}
HEADERS = {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
Endpoint = Callable[[Request], Awaitable[Response]]


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise DmlpError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_app(
    session: Session, page: bytes, pictures: tuple[Images, list[str]] | None, levels: ValueRange | None, token: str
) -> Starlette:
    decoders = ThreadPoolExecutor(cores())

    @cache
    def range_of_values() -> ValueRange:
        return levels or (value_range(*pictures) if pictures else "own")

    async def index(request: Request) -> Response:
        return Response(page, media_type="text/html", headers={"Cache-Control": "no-store"})

    async def picture(request: Request) -> Response:
        """Only a row's own image, and only as decoded pixels."""
        row, side = request.path_params["row"], SIDES.get(size := request.path_params["size"])
        if pictures and side and row < len(pictures[1]) and (file := pictures[1][row]):
            images = pictures[0]
            read = images.in_scene if isinstance(images, Boxes) and size != "card" else images.__getitem__
            work = decoders.submit(lambda: as_jpeg(read(file), side, range_of_values()))
            if content := await asyncio.wrap_future(work):
                return Response(content, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})
        return PlainTextResponse("There is no such image.", 404)

    def verdicts(changes: list[dict[str, Any]], **seen: int) -> dict[str, Any]:
        session.record([Change(**change) for change in changes])
        return session.news(**seen)

    calls: dict[str, Callable[..., object]] = {
        "queue": session.next_in_queue,
        "matches": lambda filters, **seen: session.matches(Filters(**filters)) | {"news": session.news(**seen)},
        "cards": session.cards,
        "outlines": session.outlines,
        "verdicts": verdicts,
        "news": session.news,
    }
    routes = [Route("/", _guarded(index, token)), Route("/pictures/{size}/{row:int}", _guarded(picture, token))]
    routes += [
        Route(f"/api/{name}", _guarded(_as_endpoint(call), token), methods=["POST"]) for name, call in calls.items()
    ]
    # Any port will do, since an SSH tunnel may end on another.
    return Starlette(
        routes=routes, middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])]
    )


class Server(uvicorn.Server):
    """It leaves signals to its caller, which has work to finish after it."""

    def __init__(self, app: Starlette) -> None:
        options: dict[str, Any] = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
        super().__init__(uvicorn.Config(app, timeout_graceful_shutdown=5, **options))

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield

    def stop(self) -> None:
        self.should_exit = True


def _guarded(endpoint: Endpoint, token: str) -> Endpoint:
    async def guard(request: Request) -> Response:
        origin = request.headers.get("origin")
        if origin and origin.partition("://")[2] != request.headers["host"]:
            response: Response = PlainTextResponse("Only the review page may ask this.", 403)
        elif secrets.compare_digest(request.query_params.get("token", "").encode(errors="replace"), token.encode()):
            response = await endpoint(request)
        else:
            response = PlainTextResponse("Each start of dmlp review has a new address. Open the one it printed.", 403)
        response.headers.update(HEADERS)
        return response

    return guard


def _as_endpoint(call: Callable[..., object]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        body = await request.body()
        try:
            answer = await run_in_threadpool(lambda: json.dumps(call(**json.loads(body))))
        except DmlpError as error:
            return PlainTextResponse(str(error).encode(errors="replace"), 409)
        except ValueError, TypeError, LookupError:
            return PlainTextResponse("The request is malformed.", 400)
        return Response(answer, media_type="application/json")

    return endpoint
