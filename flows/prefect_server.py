"""The embedded Prefect server. Run as a module, it serves on an inherited socket until its parent goes away."""

import asyncio
import gc
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from slideseek.configs.home import home_folder

_SHUTDOWN_S = 8


@dataclass(frozen=True)
class Address:
    url: str
    password: str


@contextmanager
def embedded_server(*, scheduler: bool = False) -> Iterator[Address]:
    """Returns at once. The socket already listens, so early requests wait in its queue instead of failing."""
    password = f"slideseek:{secrets.token_hex(16)}"
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }
    with socket.create_server(("127.0.0.1", 0)) as listener, (home_folder("prefect") / "server.log").open("w") as log:
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), str(int(scheduler))]
        # In a session of its own, the server outlives a Ctrl-C long enough to record it.
        server = subprocess.Popen(
            command,
            env=os.environ | settings,
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    with server:  # leaving closes its standard input, and waits
        yield Address(url, password)


def _serve(descriptor: int, scheduler: bool) -> None:
    stop = threading.Event()

    def watch_parent() -> None:
        os.read(0, 1)  # returns when the parent closes the pipe or dies, however it dies
        stop.set()
        time.sleep(_SHUTDOWN_S)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()
    gc.disable()  # what start-up makes lasts, so scanning it only delays the first request
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=not scheduler), log_level="error", lifespan="on"))

    async def serve() -> None:
        # Two servers that migrate one new database at once corrupt its schema.
        with FileLock(Path(os.environ["PREFECT_HOME"]) / "start.lock"):
            serving = asyncio.create_task(server.serve([socket.socket(fileno=descriptor)]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.05)
        gc.freeze()
        gc.enable()
        await asyncio.to_thread(stop.wait)
        server.should_exit = True
        await serving

    asyncio.run(serve())
    os._exit(0)  # tearing the interpreter down would keep the parent waiting for another second


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "1")
