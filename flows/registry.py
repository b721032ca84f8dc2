"""MLflow's model registry."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from slideseek.configs.errors import InputError
from slideseek.configs.home import home_folder
from slideseek.configs.models import ModelSettings
from slideseek.flows.tracking import Run, store, tracking_uri
from slideseek.models.identity import digest_of
from slideseek.tasks.files import temporary_name

if TYPE_CHECKING:
    from mlflow import MlflowClient


def register(run: Run, checkpoint: Path, name: str, tags: dict[str, str]) -> str | None:
    """Return the model's `models:/` address, or None if MLflow could not be written."""

    def write(client: "MlflowClient", run_id: str) -> str:
        client.log_artifacts(run_id, str(checkpoint), "model")
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        return f"models:/{name}/{client.create_model_version(name, source, run_id, tags).version}"

    address: str | None = run.submit(write).result()
    return address


def localised(model: ModelSettings) -> ModelSettings:
    """Turn `models:/NAME/VERSION`, `models:/NAME/latest` or `models:/NAME@ALIAS` into a folder on this machine."""
    if model.base_url or not model.name.startswith("models:/"):
        return model
    from mlflow.artifacts import download_artifacts
    from mlflow.exceptions import MlflowException

    address = model.name.removeprefix("models:/")
    name, _, wanted = address.partition("@" if "@" in address else "/")
    try:
        client = store()[0]
        if "@" in address:
            version = client.get_model_version_by_alias(name, wanted)
        else:
            if wanted in ("", "latest"):
                wanted = str(
                    max((int(v.version) for v in client.get_registered_model(name).latest_versions), default=0)
                )
            version = client.get_model_version(name, wanted)
        folder = home_folder("models") / f"{name}-{version.version}-{digest_of(version.source)[:8]}"
        if not folder.exists():
            download = temporary_name(folder)
            try:
                Path(download_artifacts(version.source, dst_path=str(download), tracking_uri=tracking_uri())).rename(
                    folder
                )
            finally:
                shutil.rmtree(download, ignore_errors=True)
    except MlflowException as error:
        raise InputError(f"cannot get {model.name} from MLflow: {error.message}") from None
    return model.model_copy(update={"name": str(folder)})
