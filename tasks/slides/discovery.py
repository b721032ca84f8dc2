"""Which files make up a slide, which slides a folder holds, and whether a slide has changed."""

import configparser
import hashlib
import os
from functools import lru_cache
from pathlib import Path

from slideseek.tasks.slides.errors import SlideError

SLIDE_SUFFIXES = frozenset(
    {".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"}
    | {".btf", ".jpeg", ".jpg", ".png", ".qptiff", ".tf2", ".tf8", ".tif", ".tiff"}
    # Not readable, but listed so that they get a failed row instead of being passed over in silence.
    | {".ibl", ".isyntax", ".kfb", ".sdpc", ".vsi"}
)
RESULTS_MARKER = ".slideseek"  # folders that hold this are output, and their images are not slides
_SAMPLES, _SAMPLE_BYTES, _SAMPLED_FILES = 8, 4096, 32


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def find_slides(folder: str | os.PathLike[str]) -> list[Path]:
    """Return the slides in and under a folder, each once however many files it has."""
    slides: list[Path] = []
    visited = set()
    for root, folders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        here = Path(root)
        if here.resolve() in visited or RESULTS_MARKER in folders or is_zarr(here):
            if is_zarr(here):
                slides.append(here)
            folders.clear()
            continue
        visited.add(here.resolve())
        files = [here / name for name in sorted(names) if not name.startswith(".")]
        files = [file for file in files if file.suffix.lower() in SLIDE_SUFFIXES]
        # A MIRAX slide's data folder is part of the slide.
        data_folders = {file.stem for file in files if file.suffix.lower() == ".mrxs"}
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in data_folders)
        taken = {member for file in files if file.suffix.lower() in (".vms", ".vmu") for member in _listed_in(file)}
        for file in files:
            if file not in taken:
                slides.append(file)
                if file.suffix.lower() == ".dcm":
                    taken.update(_same_series(file))
    return slides


def _refuse(error: OSError) -> None:
    raise SlideError(f"cannot list {error.filename}: {error.strerror}")


def member_files(path: Path) -> list[Path]:
    """Return every file that holds part of the slide."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file()) if is_zarr(path) else []
    if suffix == ".mrxs":
        return [path, *sorted(file for file in path.with_suffix("").glob("*") if file.is_file())]
    if suffix in (".vms", ".vmu"):
        return [path, *_listed_in(path)]
    return _same_series(path) if suffix == ".dcm" else [path]


def fingerprint(path: str | os.PathLike[str]) -> str:
    """Hash the size, modification time and sampled bytes of a slide's files. Names play no part."""
    digest = hashlib.blake2b(digest_size=16)
    try:
        for number, member in enumerate(member_files(Path(path))):
            status = member.stat()
            digest.update(f"{status.st_size}:{status.st_mtime_ns};".encode())
            if number < _SAMPLED_FILES and member.is_file():
                with member.open("rb", buffering=0) as file:
                    for sample in range(_SAMPLES):
                        file.seek(max(0, status.st_size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
                        digest.update(file.read(_SAMPLE_BYTES))
    except FileNotFoundError:
        raise SlideError("the file does not exist") from None
    except OSError as error:
        raise SlideError(f"the file cannot be read: {error.strerror}") from error
    return digest.hexdigest()


def last_changed(path: str | os.PathLike[str]) -> float:
    """A copy can keep the original's modification time, but not its status-change time."""
    statuses = [member.stat() for member in member_files(Path(path)) if member.exists()]
    return max((status.st_ctime for status in statuses), default=0.0)


def _listed_in(index: Path) -> list[Path]:
    """Return the files that a Hamamatsu index names."""
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    try:
        parser.read(index, encoding="latin-1")
    except configparser.Error:
        return []
    values = {value for section in parser.values() for value in section.values()}
    return sorted(file for file in index.parent.iterdir() if file.name in values)


def _same_series(path: Path) -> list[Path]:
    series = _series_of(path, path.stat().st_mtime_ns) if path.exists() else None
    if series is None:
        return [path]
    siblings = (file for file in sorted(path.parent.iterdir()) if file.suffix.lower() == ".dcm" and file.is_file())
    return [file for file in siblings if _series_of(file, file.stat().st_mtime_ns) == series]


@lru_cache(maxsize=65536)
def _series_of(path: Path, modified: int) -> str | None:
    import pydicom  # 0.2 s, which other formats need not pay

    try:
        return str(
            pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID
        )
    except Exception:  # a damaged file counts as a slide of its own, and fails when it is opened
        return None
