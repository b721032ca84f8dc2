"""What the local web servers share."""

import socket
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from slideseek.configs.errors import InputError
from slideseek.configs.models import is_loopback


def error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error", "code": None}}, status)


def local_only(app: FastAPI) -> None:
    """Refuse what a page from another site could send: by its origin, or by a name that it pointed at loopback."""

    @app.middleware("http")
    async def refuse_other_sites(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or not is_loopback(urlsplit(f"//{host}").hostname or "") or origin not in (None, f"http://{host}"):
            return error_response(403, "requests from other sites are refused")
        return await answer(request)


async def read_body(request: Request, limit: int) -> bytes | None:
    """Return None as soon as the body passes the limit."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Return a listening socket and its URL. Port 0 takes any free one."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def run_server(app: FastAPI, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])
