"""An output folder on object storage. Each slide is written locally, uploaded with result.json last, and removed."""

import json
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.configs.home import home_folder
from slideseek.models.identity import digest_of
from slideseek.tasks.agents.records import Result
from slideseek.tasks.object_storage import connect
from slideseek.tasks.reports.folder import ResultsFolder, read_result
from slideseek.tasks.screening import Screened
from slideseek.tasks.slides.discovery import RESULTS_MARKER

_RENEW_S, _LEASE_S = 30, 150


class RemoteResultsFolder(ResultsFolder):
    def __init__(self, url: str) -> None:
        super().__init__(home_folder("staging") / digest_of(url.rstrip("/")))
        self.place = url.rstrip("/")
        self._files, self._path = connect(url)

    def _remote(self, local: Path) -> str:
        return f"{self._path}/{local.relative_to(self.root).as_posix()}"

    @contextmanager
    def _storage(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise
        except Exception as error:  # each storage library has its own errors
            raise OSError(f"{self.place}: {error}") from error

    @contextmanager
    def locked(self) -> Iterator[Path]:
        """The local lock keeps this machine's runs apart, and a lease that is renewed keeps other machines away."""
        lease, owner, over = (
            f"{self._path}/{RESULTS_MARKER}/lease",
            f"{socket.gethostname()}:{self.root}",
            threading.Event(),
        )

        def renew() -> None:
            self._files.pipe_file(lease, json.dumps({"owner": owner, "until": time.time() + _LEASE_S}).encode())

        def keep_renewing() -> None:
            while not over.wait(_RENEW_S):
                with suppress(Exception):
                    renew()

        with super().locked() as state:
            try:
                with self._storage():
                    held: Any = json.loads(self._files.cat_file(lease)) if self._files.exists(lease) else {"until": 0}
                    if held["until"] <= time.time() or held["owner"] == owner:
                        renew()
            except OSError as error:
                raise InputError(f"cannot write to {self.place}: {error}") from None
            if held["until"] > time.time() and held["owner"] != owner:
                raise InputError(f"another run, on {held['owner'].partition(':')[0]}, is writing to {self.place}")
            threading.Thread(target=keep_renewing, daemon=True).start()
            try:
                yield state
            finally:
                over.set()
                with suppress(Exception):
                    self._files.rm_file(lease)

    def result(self, identifier: str) -> Result | None:
        local = self.slide(identifier) / "result.json"
        local.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._storage():
                local.write_bytes(self._files.cat_file(self._remote(local)))
        except FileNotFoundError:
            return None
        return read_result(local.parent)

    def finished(self, identifier: str, key: str) -> Result | None:
        result = self.result(identifier)
        return result if result and result.answers(key) else None

    def load(self, identifier: str) -> Screened | None:
        with self._storage():
            self._files.get(self._remote(self.slide(identifier)) + "/", str(self.slide(identifier)), recursive=True)
        return super().load(identifier)

    def save(self, screened: Screened) -> None:
        identifier = screened.result.id
        before, local = self.result(identifier), self.slide(identifier)
        shutil.rmtree(local)
        super().save(screened)
        with self._storage():
            if before and before.status not in ("failed", "pending"):
                self._files.copy(
                    self._remote(local) + "/", self._remote(self.superseded(identifier, before.key)), recursive=True
                )
            if before:
                self._files.rm_file(self._remote(local / "result.json"))
                self._files.rm(self._remote(local), recursive=True)
            others = [file for file in local.rglob("*.*") if file.name != "result.json"]
            for files in (others, [local / "result.json"]):
                self.share(*files)
        for file in others:
            file.unlink()

    def share(self, *files: Path) -> None:
        with self._storage():
            self._files.pipe({self._remote(file): file.read_bytes() for file in files})
