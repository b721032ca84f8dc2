"""One loader a layout.

Each reads the data as its publisher ships it, and raises FileNotFoundError when it is absent.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from slideseek.configs.errors import InputError
from slideseek.data_catalog.benchmark_entries import BenchmarkEntry, Item, choice_question, lettered
from slideseek.data_catalog.image_folders import ALIASES, images_under, labelled_images, split_of, table_in
from slideseek.data_catalog.source_entries import Source, entry_for_labels
from slideseek.data_catalog.tables import Row, read_table

_CONTEXT = ("site", "sex", "stain", "context")


def _first(root: Path, *places: str) -> Path:
    found = next((root / place for place in places if (root / place).exists()), None)
    if found is None:
        raise FileNotFoundError(places[0])
    return found


def _rows(root: Path, *columns: str) -> Iterator[Row]:
    table = table_in(root, list(columns))
    if table is None:
        raise FileNotFoundError(f"table with rows under {', '.join(columns)}")
    for row in read_table(table, columns, ALIASES):
        if empty := [column for column in columns if column not in row.cells]:
            raise row.error(f"the {empty[0]} cell is empty")
        yield row


def _classified(entry: BenchmarkEntry, name: str, image: Path, label: str, group: str | None) -> Item:
    options = lettered(entry.classes.values())
    keys = dict(zip(entry.classes, options, strict=True))
    if label not in keys:
        raise InputError(f"{name} has the class {label!r}, which is not one of {', '.join(keys)}")
    return Item(name, "choice", keys[label], choice_question(entry.prompt, options), options, (image,), group=group)


def pathmmu(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    index = _first(root, "data.json", "data/data.json")
    for subset, splits in json.loads(index.read_bytes()).items():
        for shipped, questions in splits.items():
            split = shipped.replace("_", "-")
            # The test score pools test and test-tiny.
            pools = (split, "test", f"{subset}/test") if split == "test-tiny" else (split,)
            for asked in questions:
                options = {text[0]: text.partition(")")[2].strip() for text in asked["options"]}
                yield Item(
                    f"{subset}/{split}/{asked['No']}",
                    "choice",
                    asked["answer"][0],
                    choice_question(asked["question"], options),
                    options,
                    (index.parent / "images" / asked["img"],),
                    subset=f"{subset}/{split}",
                    pools=pools,
                    group=asked["img"],
                )


def bracs(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    for image in images_under(_first(root, "BRACS_RoI/latest_version/test", "latest_version/test", "test")):
        yield _classified(entry, image.stem, image, image.parent.name, "_".join(image.stem.split("_")[:2]))


def unitopatho(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    for row in read_table(_first(root, "800/test.csv", "test.csv"), ["image_id", "top_label_name"]):
        name, label = row.cells["image_id"], row.cells["top_label_name"]
        yield _classified(entry, name, row.table.parent / label / name, label, row.cells.get("wsi"))


def hicervix(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    for row in read_table(_first(root, "test.csv"), ["image_name", "level_1"]):
        name = row.cells["image_name"]
        yield _classified(entry, name, root / "test" / name, row.cells["level_1"], None)


def image_folder(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    """Where the folder has a test split, only that is used."""
    rows = list(labelled_images(root))
    if unlabelled := next((row for row in rows if not {"label", "image"} <= row.cells.keys()), None):
        raise unlabelled.error("the image or label cell is empty")
    labels = sorted({row.cells["label"] for row in rows})
    if len(labels) < 2:
        raise FileNotFoundError("two or more classes")
    source = entry_for_labels(set(labels)) or Source()
    entry = entry.model_copy(update={"classes": {label: source.label(label).name for label in labels}})
    for row in [row for row in rows if split_of(row) == "test"] or rows:
        cells = row.cells
        yield _classified(entry, cells["image"], row.path_to(cells["image"]), cells["label"], cells.get("group"))


def _from_row(row: Row, **parts: object) -> Item:
    cells = row.cells
    common = {
        "id": cells.get("id", f"row {row.number}"),
        "images": tuple(map(row.path_to, row.list_in("image"))),
        "context": {name: cells.get(name) for name in _CONTEXT},
        **{name: cells.get(name) for name in ("subset", "group")},
    }
    return Item(**common | parts)  # type: ignore[arg-type]


def _with_context(row: Row, question: str) -> str:
    return f"{row.cells.get('context', '')} {question}".strip()


def question_table(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    """Options are in `options`, or in columns A, B, C and so on. `answer` is the letter or the text."""
    for row in _rows(root, "question", "answer"):
        in_columns = {key[-1].upper(): text for key, text in row.cells.items() if re.fullmatch(r"(option_)?[a-z]", key)}
        listed = lettered(row.list_in("options"))
        options = in_columns or {key: re.sub(rf"^\(?{key}[.)] +", "", text) for key, text in listed.items()}
        given = row.cells["answer"].casefold()
        keys = [
            key
            for key, text in options.items()
            if given in (key.casefold(), text.casefold(), f"{key}) {text}".casefold())
        ]
        if len(options) < 2 or len(keys) != 1:
            raise row.error("it needs two or more options, and an answer that is the letter or text of exactly one")
        question = choice_question(_with_context(row, row.cells["question"]), options)
        yield _from_row(row, kind="choice", answer=keys[0], question=question, options=options)


def caption_table(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    for row in _rows(root, "image", "caption"):
        yield _from_row(row, kind="caption", answer=row.cells["caption"], question=_with_context(row, entry.prompt))


def case_table(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    return (
        _from_row(row, kind="differential", answer=row.cells["diagnosis"]) for row in _rows(root, "image", "diagnosis")
    )


def multipathqa(root: Path, entry: BenchmarkEntry) -> Iterator[Item]:
    """Options are numbered, as there may be 30. Each question keeps its publisher's prompt."""
    table, slides = _first(root, "MultiPathQA.csv"), {path.name: path for path in root.rglob("*.*")}
    for row in read_table(table, ["benchmark_name", "benchmark_id", "image_path", "answer", "prompt"]):
        cells, subset = row.cells, row.cells["benchmark_name"]
        options = {str(number): text for number, text in enumerate(row.list_in("options"), start=1)}
        listing, answer = "\n".join(f"{key}. {text}" for key, text in options.items()), cells["answer"]
        prompt = (
            cells["prompt"].replace("{{", "{").replace("}}", "}")
            if subset in ("tcga", "gtex", "panda")
            else cells["prompt"]
        )
        question = prompt.replace("{options}", listing) if "{options}" in prompt else f"{prompt}\n{listing}".strip()
        if subset == "gtex":
            answer = next((key for key, text in options.items() if text == answer), "")
        options = options or {str(grade): f"ISUP grade {grade}" for grade in range(6)}
        if answer not in options:
            raise row.error("its answer is not one of its options")
        slide = slides.get(cells["image_path"], root / cells["image_path"])
        yield Item(
            f"{subset}/{cells['benchmark_id']}",
            "choice",
            answer,
            question,
            options,
            slide=slide,
            subset=subset,
            group=slide.name,
        )


LOADERS: dict[str, Callable[[Path, BenchmarkEntry], Iterator[Item]]] = {
    loader.__name__: loader
    for loader in (
        pathmmu,
        bracs,
        unitopatho,
        hicervix,
        image_folder,
        question_table,
        caption_table,
        case_table,
        multipathqa,
    )
}
