"""`slideseek inspect` and `slideseek convert`. Neither starts a service."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slideseek.cli.options import Mpp

Icc = Annotated[bool, Option(help="Convert colours to sRGB when the slide has an ICC profile.")]


def inspect(
    slide: Path,
    out: Annotated[Path | None, Option(help="The overlay's file or folder.  [default: NAME.overlay.png, here]")] = None,
    mpp: Mpp = None,
    mask: Annotated[Path | None, Option(help="TRIDENT or QuPath GeoJSON to use as the tissue mask.")] = None,
    icc: Icc = True,
) -> None:
    """Print a slide's size, scale, tissue and quality, and draw them."""
    from PIL import Image

    from slideseek.cli.printing import print_table, say
    from slideseek.configs.errors import InputError
    from slideseek.tasks.slides import open_slide, survey
    from slideseek.tasks.slides.drawing import overlay

    if out is None or out.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        out = (out or Path()) / f"{slide.stem}.overlay.png"
    if out.resolve() == slide.resolve():
        raise InputError("the overlay would overwrite the slide")
    with open_slide(slide, mpp, icc=icc) as opened:
        found = survey(opened, mask)
        quality = found.quality
        blur = "not judged" if quality.blur is None else f"{quality.blur:.0%}"
        facts = {
            "Format": opened.format,
            "Size": f"{opened.width:,} x {opened.height:,} px; scanned area {tuple(opened.bounds)}",
            "Levels": ", ".join(f"{downsample:.4g}" for downsample in opened.level_downsamples),
            "Scale": f"{opened.scale.describe(1) if opened.mpp else 'scale unknown'} ({opened.scale.source})",
            "Colours": opened.colour,
            "Tissue": f"{len(found.regions)} island(s)",
            "Quality": f"blur {blur}, pen {quality.pen:.1%}, folds {quality.folds:.1%}",
            "Flags": ", ".join(quality.flags),
            "Damaged": found.overview.unread and f"{len(found.overview.unread)} area(s), drawn in grey",
            "No diagnosis": found.unsuitable,
        }
        picture = overlay(opened, found)
    for name, value in facts.items():
        if value:
            say(f"{name + ':':<14}{value}")
    if found.regions:
        rows = (
            (r.label, *r.box, "scale unknown" if r.area_mm2 is None else f"{r.area_mm2:.3f}") for r in found.regions
        )
        print_table(("Island", "x", "y", "Width", "Height", "mm²"), rows)
    out.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(out, compress_level=1)
    say(f"{'Overlay:':<14}{out}")


def convert(
    slide: Path,
    destination: Annotated[Path | None, Argument(help="The store to write.  [default: NAME.ome.zarr, here]")] = None,
    out: Annotated[Path | None, Option(help="The same as DESTINATION.")] = None,
    mpp: Mpp = None,
    icc: Icc = True,
) -> None:
    """Write a whole slide as a lossless OME-Zarr 0.5 pyramid."""
    from slideseek.cli.printing import say
    from slideseek.tasks.progress import Progress
    from slideseek.tasks.slides import open_slide
    from slideseek.tasks.slides.convert import convert

    destination = destination or out or Path(f"{slide.stem.removesuffix('.ome')}.ome.zarr")
    with open_slide(slide, mpp, cache=False, icc=icc) as opened, Progress("Converting", None) as progress:

        def show(done: int, total: int) -> None:
            progress.total = total
            progress.advance(done - progress.done)

        convert(opened, destination, show)
    say(f"Wrote {destination}{'' if opened.mpp else ' (scale unknown)'}")
