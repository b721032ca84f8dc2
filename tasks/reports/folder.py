"""The output folder. Resume rests on these files alone."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import cv2
import simplejpeg
from filelock import FileLock, Timeout
from pydantic import ValidationError

from slideseek.configs.errors import InputError
from slideseek.tasks.agents.records import FORMAT_VERSION, Result
from slideseek.tasks.cohort import safe_name
from slideseek.tasks.files import temporary_name
from slideseek.tasks.reports.annotations import annotations
from slideseek.tasks.reports.slide_report import write_report
from slideseek.tasks.screening import Screened
from slideseek.tasks.slides.discovery import RESULTS_MARKER
from slideseek.tasks.slides.drawing import density_png, encode_jpeg

_ICON_PX = 160
_SAVED_TOGETHER = {"result.json", "report.html", "annotations.geojson", "trace.jsonl"}


@contextmanager
def locked_output(root: Path) -> Iterator[Path]:
    """Yield a folder for the run's own state. The operating system frees the lock when the process dies."""
    state = root / RESULTS_MARKER
    try:
        state.mkdir(parents=True, exist_ok=True)
        held = FileLock(state / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {root}; wait for it, or choose another folder") from None
    except OSError as error:
        raise InputError(f"cannot write to {root}: {error.strerror}") from None
    with held:
        yield state


def read_result(folder: Path) -> Result | None:
    """Return None when the result is absent or damaged."""
    try:
        data = (folder / "result.json").read_bytes()
        result = Result.model_validate_json(data)
        version = result.format_version
    except OSError:
        return None
    except ValidationError:
        result, version = None, FORMAT_VERSION
        with suppress(ValueError, TypeError, KeyError):
            version = int(json.loads(data)["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} was written by a newer slideseek (format {version}); upgrade, or use another folder"
        )
    return result


class ResultsFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.place = root, str(root)

    def locked(self) -> AbstractContextManager[Path]:
        return locked_output(self.root)

    def share(self, *files: Path) -> None:
        """Make files under `root` visible at `place`, which here they already are."""

    def result(self, identifier: str) -> Result | None:
        return read_result(self.slide(identifier))

    def slide(self, identifier: str) -> Path:
        return self.root / "slides" / safe_name(identifier)

    def superseded(self, identifier: str, key: str) -> Path:
        return self.root / "superseded" / safe_name(identifier) / safe_name(key)

    def remove_debris(self) -> None:
        """Delete what a killed run had not finished writing."""
        for leftover in self.root.glob("slides/.*.tmp"):
            shutil.rmtree(leftover, ignore_errors=True)

    def finished(self, identifier: str, key: str) -> Result | None:
        """Return the result that this key has already given, bringing it back if it was superseded."""
        current, kept = self.slide(identifier), self.superseded(identifier, key)
        result = read_result(current)
        if result and result.answers(key) and _is_whole(current):
            return result
        if (result := read_result(kept)) and _is_whole(kept):
            self._move_in(identifier, kept)
            return result
        return None

    def load(self, identifier: str) -> Screened | None:
        folder = self.slide(identifier)
        result = read_result(folder)
        if result is None or not _is_whole(folder):
            return None
        images = {path.stem: path.read_bytes() for path in folder.glob("fields/*.jpg")}
        return Screened(
            result, None, images, [json.loads(line) for line in (folder / "trace.jsonl").read_bytes().splitlines()]
        )

    def save(self, screened: Screened) -> None:
        """A slide's folder appears whole or not at all."""
        folder = temporary_name(self.slide(screened.result.id))
        try:
            (folder / "fields").mkdir(parents=True)
            for name, jpeg in screened.images.items():
                (folder / "fields" / f"{name}.jpg").write_bytes(jpeg)
            if screened.chart:
                (folder / "thumbnail.jpg").write_bytes(screened.chart.marked_thumbnail)
                (folder / "density.png").write_bytes(density_png(screened.chart.grid))
                (folder / "icon.jpg").write_bytes(_icon(screened.chart.thumbnail))
            (folder / "trace.jsonl").write_text("".join(json.dumps(event) + "\n" for event in screened.trace))
            (folder / "annotations.geojson").write_text(json.dumps(annotations(screened)))
            write_report(folder / "report.html", screened)
            (folder / "result.json").write_text(screened.result.model_dump_json(indent=1), encoding="utf-8")
            self._move_in(screened.result.id, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _move_in(self, identifier: str, folder: Path) -> None:
        """A finished result is never deleted: it moves to `superseded`."""
        current = self.slide(identifier)
        before = read_result(current)
        if before and before.status not in ("failed", "pending"):
            kept = self.superseded(identifier, before.key)
            kept.parent.mkdir(parents=True, exist_ok=True)
            if kept != folder:
                shutil.rmtree(kept, ignore_errors=True)
                current.rename(kept)
        shutil.rmtree(current, ignore_errors=True)
        current.parent.mkdir(exist_ok=True)
        folder.rename(current)


def _is_whole(folder: Path) -> bool:
    return set(os.listdir(folder)) >= _SAVED_TOGETHER  # noqa: PTH208


def _icon(jpeg: bytes) -> bytes:
    pixels = simplejpeg.decode_jpeg(jpeg, min_width=_ICON_PX, min_height=1)
    factor = _ICON_PX / max(pixels.shape)
    size = [max(1, round(side * factor)) for side in pixels.shape[1::-1]]
    return encode_jpeg(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
