"""From a BENCHMARK argument to its items."""

import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.data_catalog.benchmark_entries import Item, benchmark_catalog
from slideseek.data_catalog.benchmark_loaders import LOADERS
from slideseek.data_catalog.image_folders import table_in
from slideseek.tasks.cohort import Entry, read_cohort

_BY_COLUMNS = {
    "ddxbench-slides": ["slide", "diagnosis"],
    "question-table": ["question", "answer"],
    "ddxbench": ["image", "diagnosis"],
    "pathqabench-caption": ["image", "caption"],
}


@dataclass(frozen=True)
class Benchmark:
    name: str
    items: list[Item]
    ask_directly: bool = True  # show the model each item's images, or its slide's annotated fields
    slides: list[Entry] = field(default_factory=list)  # for SlideSeek
    missing: str = ""  # how many items have no files


def load_benchmark(argument: str, data: Path | None, limit: int | None, seed: int) -> Benchmark:
    """A catalog name looks for its data in `data`, or in a folder of its name there. A path is its own data."""
    catalog, is_named = benchmark_catalog(), argument.lower() in benchmark_catalog()
    if is_named:
        name = kind = argument.lower()
        if data is None or not data.exists():
            problem = f"{data} does not exist" if data else f"{name} needs its data's place in --data"
            raise InputError(f"{problem}. {catalog[name].where}")
        root = next(
            (
                p
                for p in (data.iterdir() if data.is_dir() else [])
                if name.startswith(p.name.lower()) and len(p.name) > 4
            ),
            data,
        )
    else:
        root = Path(argument).expanduser()
        if not root.exists():
            raise InputError(f"{argument} is neither a path nor one of {', '.join(catalog)}")
        kind = next((kind for kind, columns in _BY_COLUMNS.items() if table_in(root, columns)), "image-folder")
        name = root.absolute().parent.name if root.stem in ("cohort", "labels") else root.absolute().stem
    entry, root = catalog[kind], root.absolute()
    cohort = table_in(root, _BY_COLUMNS["ddxbench-slides"]) if kind.startswith("ddxbench") else None
    slides = read_cohort([cohort]) if cohort else []
    try:
        items = list(
            map(_slide_item, slides) if slides or entry.loader not in LOADERS else LOADERS[entry.loader](root, entry)
        )
    except FileNotFoundError as error:
        raise InputError(f"{root} has no {error} for {name}. {entry.where}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{root} is not laid out as {name} is ({type(error).__name__}: {error}). {entry.where}"
        ) from None
    present = [item for item in items if all(path.exists() for path in (*item.images, *filter(None, [item.slide])))]
    if not present:
        raise InputError(f"{root} has none of the images or slides of {name}. {entry.where}")
    missing = f"{len(items) - len(present):,} of {len(items):,} items" if len(present) < len(items) else ""
    if (twice := Counter(item.id for item in present).most_common(1)[0])[1] > 1:
        raise InputError(f"{name} has the id {twice[0]} more than once")
    chosen = random.Random(seed).sample(present, min(limit, len(present))) if limit else present
    ids, annotated = {item.id for item in chosen}, not slides or any(slide.annotations for slide in slides)
    if name == "ddxbench" and not annotated:
        raise InputError(
            "ddxbench takes its 10 fields from the annotations column; for whole slides use ddxbench-slides"
        )
    screened = [] if name == "ddxbench" else [slide for slide in slides if slide.id in ids]
    return Benchmark(name, chosen, annotated and name != "ddxbench-slides", screened, missing)


def _slide_item(entry: Entry) -> Item:
    if not entry.diagnosis:
        raise InputError(f"the slide {entry.id} has no diagnosis to be scored against")
    return Item(
        entry.id,
        "differential",
        entry.diagnosis,
        slide=Path(entry.slide),
        mpp=entry.mpp,
        annotations=Path(entry.annotations) if entry.annotations else None,
        context=entry.context.model_dump(),
        subset=entry.context.site,
        group=entry.case,
    )
