"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

MODEL_HELP = "A checkpoint folder, Hugging Face id, models:/ address, NAME@BASE_URL, or name from the config file."

Out = Annotated[str, Option(help="The folder for the results.", metavar="DIR")]
Config = Annotated[Path | None, Option(help="A YAML file of settings. Options override it.")]
AllowRemote = Annotated[bool, Option("--allow-remote", help="Allow an endpoint that is not on this machine.")]
Mpp = Annotated[float | None, Option(help="Micrometres a pixel, in place of the file's figure.")]


def parse_box(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise BadParameter("give a box as X,Y,WIDTH,HEIGHT in level-0 pixels") from None
    return x, y, width, height
