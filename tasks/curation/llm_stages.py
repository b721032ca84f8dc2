"""The stages that ask an LLM: the text filter, and drafts for synthesis."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2.sandbox

from slideseek.configs.base import read_yaml
from slideseek.configs.errors import InputError
from slideseek.configs.models import ModelSettings
from slideseek.data_catalog.source_entries import Source
from slideseek.models.gateway import Call
from slideseek.models.interface import Request, user
from slideseek.models.structured import without_thinking
from slideseek.tasks.curation.records import Record
from slideseek.tasks.progress import Progress
from slideseek.tasks.prompting import Prompts

PROMPTS = Prompts(__file__)
FREE_TEXT = ("captions", "cases", "documents")
DRAFT_TURNS = (1, 3)  # a free response, and a conversation
_LONGEST_SHOWN = 6000
_REASONS = {"brief": "the caption is too brief", "unrelated": "the text does not refer to the image"}


@dataclass(frozen=True)
class LLMStages:
    call: Call
    models: dict[str, ModelSettings]
    width: int

    def _each(self, what: str, work: Callable[[Record], None], records: list[Record]) -> None:
        wanted = [record for record in records if record.kind in FREE_TEXT]
        with ThreadPoolExecutor(self.width) as pool:
            for _ in Progress(what, len(wanted)).over(pool.map(work, wanted)):
                pass

    def judge(self, text: str) -> str:
        """Return good, brief or unrelated; anything else is a reply that could not be read."""
        choices = ("good", *_REASONS) if self.models["filter"].gives_likelihoods else ()
        request = Request((user(PROMPTS.render("text_filter", text=text[:_LONGEST_SHOWN])),), choices=choices)
        return without_thinking(self.call("filter", request, "").text).strip("*. \n\"'").lower()

    def filter_text(self, records: list[Record]) -> None:
        def judge(record: Record) -> None:
            if (verdict := self.judge(record.text)) != "good":
                record.reject("text filter", _REASONS.get(verdict, "the model's reply could not be read"))

        self._each("Filtering text", judge, records)

    def check_filter(self) -> tuple[int, int]:
        """Return how many model-labelled example captions the filter keeps or drops rightly, and out of how many."""
        examples = [
            (text, kind == "keep")
            for kind, texts in read_yaml(PROMPTS.folder / "examples.yaml").items()
            for text in texts
        ]
        with ThreadPoolExecutor(self.width) as pool:
            return sum(pool.map(lambda example: (self.judge(example[0]) == "good") == example[1], examples)), len(
                examples
            )

    def draft(self, sources: dict[str, Source], records: list[Record]) -> None:
        def write(record: Record) -> None:
            own = sources[record.source].prompt
            for turns in DRAFT_TURNS:
                values = {"text": record.text[:_LONGEST_SHOWN], "turns": turns}
                prompt = _own_template(own).render(values) if own else PROMPTS.render(record.kind, **values)
                reply = self.call("synthesis", Request((user(prompt),)), "")
                record.drafts.append(without_thinking(reply.text) if reply.outcome == "complete" else "")

        self._each("Writing questions", write, records)


@cache
def _own_template(path: Path) -> jinja2.Template:
    try:
        return jinja2.sandbox.SandboxedEnvironment().from_string(path.read_text("utf-8-sig"))
    except (OSError, jinja2.TemplateError) as error:
        raise InputError(f"cannot use the prompt {path}: {error}") from None
