"""Each model's latest evaluation, which screening reports quote."""

from slideseek.configs.home import home_folder
from slideseek.configs.models import ModelSettings
from slideseek.models.identity import model_identity
from slideseek.tasks.files import write_atomically


def remember_evaluation(model: ModelSettings, text: str) -> None:
    write_atomically(home_folder("evaluations") / model_identity(model), text.encode())


def latest_evaluation(model: ModelSettings) -> str | None:
    file = home_folder("evaluations") / model_identity(model)
    return file.read_text("utf-8") if file.exists() else None
