"""Slides on S3-compatible or other fsspec storage. Readers need files, so each node keeps a local copy for a while."""

import os
import posixpath
import shutil
import time
from pathlib import Path
from typing import Any

from filelock import FileLock

from slideseek.configs.errors import InputError
from slideseek.configs.home import home_folder
from slideseek.models.identity import digest_of
from slideseek.tasks.files import temporary_name
from slideseek.tasks.slides import SlideError
from slideseek.tasks.slides.discovery import RESULTS_MARKER, SLIDE_SUFFIXES

_IN_USE_S = 600


def is_url(place: object) -> bool:
    return "://" in str(place)


def connect(url: str) -> tuple[Any, str]:
    """Return the file system and the path in it. Listings are never cached, since a night's run must see changes."""
    import fsspec

    try:
        files, path = fsspec.core.url_to_fs(url, use_listings_cache=False)
    except (ValueError, ImportError) as error:
        raise InputError(f"cannot use {url}: {error}") from None
    return files, path.rstrip("/")


def list_slides(url: str) -> list[str]:
    """A folder of DICOM files counts as one slide."""
    files, path = connect(url)
    try:
        names = sorted(files.find(path))
    except Exception as error:  # each storage library has its own errors
        raise InputError(f"cannot list {url}: {error}") from None
    stores = {name.partition(".zarr/")[0] + ".zarr" for name in names if ".zarr/" in name}
    inside = {name.partition(f"{RESULTS_MARKER}/")[0] for name in names if f"/{RESULTS_MARKER}/" in name}
    inside |= {f"{name}/" for name in stores} | {f"{name[:-5]}/" for name in names if name.lower().endswith(".mrxs")}
    slides = {
        posixpath.dirname(name) if name.lower().endswith(".dcm") else name: name
        for name in reversed(names)
        if Path(name).suffix.lower() in SLIDE_SUFFIXES
        and not name.startswith(tuple(inside))
        and not Path(name).name.startswith(".")
    }
    return [files.unstrip_protocol(name) for name in sorted({*slides.values(), *stores})]


def _members(url: str) -> dict[str, dict[str, Any]]:
    files, path = connect(url)
    suffix = Path(path).suffix.lower()
    try:
        found: dict[str, dict[str, Any]] = (
            files.find(path, detail=True) if suffix == ".zarr" else {path: files.info(path)}
        )
        if suffix == ".mrxs":
            found |= files.find(path[:-5], detail=True)
        elif suffix in (".dcm", ".vms", ".vmu"):
            found |= files.find(posixpath.dirname(path), maxdepth=1, detail=True)
    except FileNotFoundError:
        raise SlideError("the file does not exist") from None
    except Exception as error:
        raise SlideError(f"the storage cannot be read: {error}") from error
    return found


def remote_version(url: str) -> str:
    marks = ("size", "ETag", "LastModified", "mtime", "generation")
    return digest_of([[str(info.get(mark)) for mark in marks] for _, info in sorted(_members(url).items())])


def local_copy(url: str, version: str, max_gb: float) -> Path:
    downloads, (files, path) = home_folder("downloads"), connect(url)
    folder = downloads / digest_of(url, version)
    with FileLock(downloads / f".{folder.name[:2]}.lock"):
        if not folder.exists():
            _make_room(downloads, max_gb)
            partial = temporary_name(folder)
            try:
                for name in _members(url):
                    target = partial / posixpath.relpath(name, posixpath.dirname(path))
                    if target.resolve().is_relative_to(partial.resolve()):  # a key may hold ".."
                        target.parent.mkdir(parents=True, exist_ok=True)
                        files.get_file(name, str(target))
                if remote_version(url) != version:
                    raise SlideError("the file changed while it was being fetched")
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        os.utime(folder)
    return folder / posixpath.basename(path)


def _make_room(downloads: Path, max_gb: float) -> None:
    with FileLock(downloads / ".room.lock"):
        used = 0
        for copy in sorted(downloads.glob("[!.]*"), key=lambda folder: -folder.stat().st_mtime):
            used += sum(file.stat().st_size for file in copy.rglob("*"))
            if used > max_gb * 1e9 and time.time() - copy.stat().st_mtime > _IN_USE_S:
                shutil.rmtree(copy, ignore_errors=True)
