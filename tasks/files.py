"""Writes that a killed process cannot leave half done."""

import os
from pathlib import Path


def temporary_name(path: Path) -> Path:
    """Return a hidden sibling of `path` that no other writer uses."""
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def write_atomically(path: Path, *parts: bytes | memoryview) -> None:
    temporary = temporary_name(path)
    try:
        with temporary.open("wb") as file:
            file.writelines(parts)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
