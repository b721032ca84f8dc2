"""Where caches and service state live."""

import os
from pathlib import Path

import platformdirs


def home_folder(name: str) -> Path:
    """Return a folder under SLIDESEEK_HOME. It is private to the user because it can hold patient data."""
    home = Path(os.environ.get("SLIDESEEK_HOME") or platformdirs.user_data_dir("slideseek"))
    folder = home.expanduser().absolute() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
