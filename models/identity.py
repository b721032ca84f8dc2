"""What decides a model's answers, for the keys of finished work."""

import hashlib
import json
from pathlib import Path
from typing import Any

from slideseek.configs.models import ModelSettings

# These change how a model is reached or paid for, and not what it says.
_OPERATIONAL = {
    *("api_key_env", "timeout_s", "retries", "device", "batch_size"),
    *("input_price", "cached_input_price", "output_price"),
}


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def model_identity(settings: ModelSettings) -> str:
    """A checkpoint folder counts by its files, so that training into it again changes the identity."""
    folder = Path(settings.name).expanduser()
    if settings.base_url or not folder.is_dir():
        return digest_of(settings.model_dump(exclude=_OPERATIONAL))
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
    return digest_of(settings.model_dump(exclude=_OPERATIONAL | {"name"}), files)
