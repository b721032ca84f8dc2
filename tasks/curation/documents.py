"""Figures and their text, from PDF and PowerPoint teaching material."""

import hashlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slideseek.configs.errors import InputError
from slideseek.tasks.files import write_atomically

_Figure = tuple[int, list[bytes], str]
_CAPTION_DEPTH_PT = 90
_FIGURE_NUMBER = re.compile(r"^\W*fig(?:ure)?\.? ?\d+[a-z]?[.:]? *", re.I)


def figures_in(document: Path, scratch: Path) -> Iterator[tuple[int, list[Path], str]]:
    """Yield each figure's page, its images as files, and its text."""
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        figures = list(_pdf_figures(document) if document.suffix.lower() == ".pdf" else _slide_figures(document))
    except Exception as error:  # each parser has its own errors for a damaged or locked file
        raise InputError(f"cannot read {document}: {error}") from None
    for page, images, text in figures:
        paths = [scratch / f"{hashlib.sha256(image).hexdigest()[:32]}.png" for image in images]
        for path, image in zip(paths, images, strict=True):
            if not path.exists():
                write_atomically(path, image)
        yield page, paths, _FIGURE_NUMBER.sub("", " ".join(text.split()))


def _pdf_figures(document: Path) -> Iterator[_Figure]:
    """A figure's text is what lies just under it, or the whole page's when it is the page's one figure."""
    import pypdfium2

    with pypdfium2.PdfDocument(document) as pdf:
        for number, page in enumerate(pdf, start=1):
            text = page.get_textpage()
            placed = [(image, image.get_bounds()) for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
            for image, (left, bottom, right, _) in placed:  # y runs up the page
                below = [top for _, (x, _, x2, top) in placed if top <= bottom and x < right and x2 > left]
                beside = [(x, x2) for other, (x, y, x2, top) in placed if other is not image and y <= bottom + 20 < top]
                start = left - 5 if any(x2 <= left for _, x2 in beside) else 0
                stop = min((x - 5 for x, _ in beside if x >= right), default=page.get_width())
                caption = text.get_text_bounded(start, max([bottom - _CAPTION_DEPTH_PT, *below]), stop, bottom)
                encoded = io.BytesIO()
                image.get_bitmap().to_pil().convert("RGB").save(encoded, "PNG", compress_level=1)
                yield (
                    number,
                    [encoded.getvalue()],
                    caption.strip() or (text.get_text_range() if len(placed) == 1 else ""),
                )


def _slide_figures(document: Path) -> Iterator[_Figure]:
    """A slide's pictures go together, with its text and the speaker's notes."""
    from pptx import Presentation

    def flatten(shapes: Any) -> list[Any]:
        return [inner for shape in shapes for inner in (flatten(shape.shapes) if hasattr(shape, "shapes") else [shape])]

    for number, slide in enumerate(Presentation(str(document)).slides, start=1):
        shapes = flatten(slide.shapes)
        frames = [shape.text_frame for shape in shapes if shape.has_text_frame]
        frames += [slide.notes_slide.notes_text_frame] if slide.has_notes_slide else []
        texts = [frame.text.strip().rstrip(".") + "." for frame in frames if frame is not None and frame.text.strip()]
        if images := [shape.image.blob for shape in shapes if hasattr(shape, "image")]:
            yield number, images, " ".join(texts)
