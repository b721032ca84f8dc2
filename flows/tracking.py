"""MLflow, written from the driver alone and on a thread of its own. An outage costs the record, never the work."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock
from pydantic import BaseModel

from slideseek.configs.home import home_folder
from slideseek.tasks.progress import tell

if TYPE_CHECKING:
    from mlflow import MlflowClient

_RETRY_AFTER_S = 60
_writer = ThreadPoolExecutor(1, "mlflow")
_parent: ContextVar["Run | None"] = ContextVar("parent", default=None)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home_folder('mlflow') / 'mlflow.db'}"


@cache
def _open(uri: str, experiment: str) -> tuple["MlflowClient", str]:
    from mlflow import MlflowClient

    folder = home_folder("mlflow")
    with FileLock(folder / "start.lock"):  # two processes must not create the schema at once
        client = MlflowClient(uri, uri)
        if found := client.get_experiment_by_name(experiment):
            if found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            return client, found.experiment_id
        # Left to itself, a database store puts artifacts in the working folder.
        location = None if uri.startswith(("http", "databricks")) else (folder / "artifacts").as_uri()
        return client, client.create_experiment(experiment, location)


def store() -> tuple["MlflowClient", str]:
    """Return a client and the experiment's id."""
    return _open(tracking_uri(), os.environ.get("MLFLOW_EXPERIMENT_NAME", "slideseek"))


def open_store_in_background() -> None:
    _writer.submit(store)


class Run:
    def __init__(self, name: str) -> None:
        self._name, self._parent, self._quiet_until = name, _parent.get(), 0.0
        self.id: str | None = None
        self.failed = False

    def submit(self, write: Callable[["MlflowClient", str], Any]) -> Future[Any]:
        """The future gives None when MLflow could not be written."""

        def attempt() -> Any:
            if time.monotonic() < self._quiet_until:
                return None
            try:
                client, experiment = store()
                if self.id is None:
                    tags = {"mlflow.parentRunId": self._parent.id} if self._parent and self._parent.id else {}
                    self.id = client.create_run(experiment, run_name=self._name, tags=tags).info.run_id
                return write(client, self.id)
            except Exception as error:
                self._quiet_until = time.monotonic() + _RETRY_AFTER_S
                tell(f"MLflow cannot be written; results are not affected: {str(error)[:200]}")
                return None

        return _writer.submit(attempt)

    def close(self, status: str, *, only_if_used: bool = False) -> None:
        """Waits for everything submitted so far."""
        _writer.submit(int).result()
        if self.id or not only_if_used:
            self.submit(lambda client, run: client.set_terminated(run, status)).result()

    def settings(self, settings: BaseModel) -> None:
        """Parameters are limited in length, so the whole goes as an artifact too."""
        values = settings.model_dump(mode="json")
        self.submit(lambda client, run: client.log_dict(run, values, "settings.json"))
        self.parameters({name: value for name, value in values.items() if not isinstance(value, dict | list)})

    def parameters(self, values: Mapping[str, object]) -> None:
        def write(client: "MlflowClient", run: str) -> None:
            from mlflow.entities import Param

            client.log_batch(run, params=[Param(name, str(value)[:250]) for name, value in values.items()])

        self.submit(write)

    def metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        def write(client: "MlflowClient", run: str) -> None:
            from mlflow.entities import Metric

            now = int(time.time() * 1000)
            client.log_batch(
                run,
                metrics=[Metric(re.sub(r"[^\w ./-]", "_", name), value, now, step) for name, value in values.items()],
            )

        self.submit(write)

    def tag(self, name: str, value: str) -> None:
        self.submit(lambda client, run: client.set_tag(run, name, value))

    def artifact(self, path: Path, folder: str | None = None) -> None:
        self.submit(
            lambda client, run: (client.log_artifacts if path.is_dir() else client.log_artifact)(run, str(path), folder)
        )


@contextmanager
def tracked(name: str, settings: BaseModel | None = None) -> Iterator[Run]:
    """A run opened inside another becomes its child."""
    run, status = Run(name), "FAILED"
    if settings:
        run.settings(settings)
    token = _parent.set(run)
    try:
        yield run
        status = "FAILED" if run.failed else "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        _parent.reset(token)
        run.close(status)
