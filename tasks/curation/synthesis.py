"""From records to instruction samples in the paper's six formats."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from slideseek.configs.curation import CurateSettings
from slideseek.data_catalog.source_entries import Source
from slideseek.tasks.curation.faithfulness import unfaithfulness
from slideseek.tasks.curation.label_questions import DIAGNOSIS_QUESTION, Draft, LabelQuestions, with_images
from slideseek.tasks.curation.records import LABELLED, Record, chance, read_partition, write_partition
from slideseek.tasks.dataset import SCHEMA

REFUSAL = "Sorry I can only assist you with queries related to pathology."
_DESCRIBE = ("Describe this image.", "What does this image show?", "Write a caption for this image.")
_EXCHANGE = re.compile(
    r"^\W*Q(?:uestion)? ?\d*\W*:\W*(.+?)\s*^\W*A(?:nswer)? ?\d*\W*:[*\s]*(.+?)\s*(?=^\W*Q(?:uestion)? ?\d*\W*:|\Z)",
    re.M | re.S,
)


@dataclass(frozen=True)
class Synthesis:
    """Turns one partition into one shard. By now, a record's images are named as in the data set."""

    settings: CurateSettings
    shards: Path
    labels: dict[str, tuple[str, str]]
    glass: str
    caption_share: float
    model: str
    sources: dict[str, Source]

    def __call__(self, partition: Path) -> list[dict[str, str]]:
        """Return the LLM's drafts that were dropped."""
        records, samples, dropped = read_partition(partition), [], []
        kept = [record for record in records if not record.stage]
        questions = LabelQuestions(self.labels, kept, self.glass)
        for record in kept:
            rng, written = random.Random(f"{self.settings.seed}{record.id}"), []
            for text in record.drafts:
                turns = [part for exchange in _EXCHANGE.findall(text) for part in exchange]
                if fault := _fault_of(turns, record):
                    dropped.append({"source": record.source, "origin": record.origin, "reason": fault, "text": text})
                else:
                    turns = [with_images(record.images if place == 0 else [], turn) for place, turn in enumerate(turns)]
                    written.append(
                        Draft(
                            "conversation" if turns[2:] else "free_response",
                            self._prompt_of(record),
                            record.images,
                            turns,
                        )
                    )
            drafts = [(draft, "") for draft in self._without_a_model(record, questions, rng)] + [
                (d, self.model) for d in written
            ]
            samples += [self._sample(record, number, *entry) for number, entry in enumerate(drafts)]
        write_partition(partition, records)
        pq.write_table(
            pa.Table.from_pylist(samples, SCHEMA), self.shards / f"part-{partition.name}", compression="zstd"
        )
        return dropped

    def _without_a_model(self, record: Record, questions: LabelQuestions, rng: random.Random) -> Iterator[Draft]:
        images = record.images
        if record.kind == "photos":
            yield Draft(
                "guardrail",
                "guardrail",
                images,
                [with_images(images, rng.choice((*_DESCRIBE, DIAGNOSIS_QUESTION))), REFUSAL],
            )
        elif record.kind == "questions":
            yield Draft(
                "free_response" if images else "text_only",
                "verbatim",
                images,
                [with_images(images, record.question), record.text],
            )
        else:
            text, prompt = (f"{record.label}.", "label") if record.kind in LABELLED else (record.text, "verbatim")
            is_caption = len(images) == 1 and chance(self.settings.seed, "caption", record.id) < self.caption_share
            yield Draft("description", prompt, images, [with_images(images, rng.choice(_DESCRIBE)), text], is_caption)
            for kind, share in (
                sorted((self.sources[record.source].questions or self.settings.questions).items())
                if record.label
                else []
            ):
                for _ in range(int(share) + (rng.random() < share % 1)):
                    yield from questions.ask(kind, record, rng)

    def _prompt_of(self, record: Record) -> str:
        own = self.sources[record.source].prompt
        return own.name if own else f"{record.kind}.jinja"

    def _sample(self, record: Record, number: int, draft: Draft, model: str) -> dict[str, Any]:
        facts = {
            name: getattr(record, name) for name in ("split", "group", "source", "licence", "site", "stain", "category")
        }
        turns = [with_images([], turn) if place % 2 else turn for place, turn in enumerate(draft.turns)]
        return facts | vars(draft) | {"turns": turns, "id": f"{record.id}-{number}", "model": model or "none"}


def _fault_of(turns: list[str], record: Record) -> str | None:
    if not turns:
        return "the reply has no question and answer"
    return next(
        filter(None, (unfaithfulness(answer, f"{record.text}. {record.label}") for answer in turns[1::2])), None
    )
