"""Questions for a labelled image, which need no LLM. They include those that screening asks, word for word."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from slideseek.configs.curation import Question
from slideseek.data_catalog.benchmark_entries import choice_question, lettered
from slideseek.data_catalog.vocabulary import builtin_vocabulary
from slideseek.models.interface import Picture
from slideseek.tasks.agents.caller import PROMPTS
from slideseek.tasks.agents.differential import DifferentialReply, differential_message
from slideseek.tasks.agents.inspector import LESION
from slideseek.tasks.agents.records import Context
from slideseek.tasks.agents.review import MAX_KEY_FIELDS
from slideseek.tasks.curation.records import Record
from slideseek.tasks.dataset import PLACEHOLDER
from slideseek.tasks.slides.scale import Scale

DIAGNOSIS_QUESTION = "What is the diagnosis?"
_GLASS_SHARE = 0.06  # of screening questions are also asked of blank glass, so that the model learns to decline
_CATEGORY_WORDS = {
    "normal": "No, the tissue is normal.",
    "malignant": "Yes, it is malignant.",
    "benign": "No, it is benign.",
}


@dataclass(frozen=True)
class Draft:
    format: str
    prompt: str
    images: list[str]
    turns: list[str]
    caption: bool = False


def with_images(images: list[str], question: str) -> str:
    """A placeholder in a source's own text is broken up, so that it stays text."""
    return f"{PLACEHOLDER}\n" * len(images) + question.replace(PLACEHOLDER, "< image>")


class LabelQuestions:
    """`labels` holds each label of the whole data set with its site and category."""

    def __init__(self, labels: dict[str, tuple[str, str]], neighbours: list[Record], glass: str) -> None:
        self._labels, self._glass, self._asked = labels, glass, Counter[int]()
        self._alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
        for record in neighbours:
            if record.label and record.images:
                self._alike[record.source, record.label, record.split].append(record)
        self.distractors = cache(self._distractors)

    def _distractors(self, label: str, site: str) -> list[str]:
        """The most plausible first: other labels of the same site, then that site's other diagnoses, then the rest."""
        vocabulary = builtin_vocabulary()
        sites = vocabulary.sites_in(site)
        ranked = [name for name, (place, _) in self._labels.items() if place == site]
        ranked += [term.name.capitalize() for term in vocabulary.terms if term.site in sites] + list(self._labels)
        chosen = [label]
        for name in ranked:
            if len(chosen) <= 6 and not any(
                vocabulary.same(name, other, site) or vocabulary.same(other, name, site) for other in chosen
            ):
                chosen.append(name)
        return chosen[1:]

    def ask(self, kind: Question, record: Record, rng: random.Random) -> Iterator[Draft]:
        images, label = record.images, record.label
        if kind == "free_response":
            yield Draft(kind, "label", images, [with_images(images, DIAGNOSIS_QUESTION), label])
        elif kind == "conversation":
            turns = [with_images(images, "What does this show?"), f"{label}."]
            turns += (
                ["Is it malignant?", _CATEGORY_WORDS[record.category]] if record.category in _CATEGORY_WORDS else []
            )
            turns += ["Which organ is it from?", f"{record.site.capitalize()}."] if record.site else []
            yield Draft(kind if len(turns) > 2 else "free_response", "label", images, turns)
        elif kind == "multiple_choice":
            yield from self._multiple_choice(record, rng)
        elif len(images) == 1:
            yield from self._screening(kind, record, rng)

    def _multiple_choice(self, record: Record, rng: random.Random) -> Iterator[Draft]:
        others = self.distractors(record.label, record.site)
        if options := rng.sample(others[:5], min(rng.choice([3, 4]), len(others))):
            self._asked[len(options)] += 1  # the right letter goes round, so it is spread exactly evenly
            place = self._asked[len(options)] % (len(options) + 1)
            options.insert(place, record.label)
            question = choice_question("What is the most likely diagnosis?", lettered(options))
            yield Draft(
                "multiple_choice", "label", record.images, [with_images(record.images, question), "ABCDE"[place]]
            )

    def _screening(self, kind: Question, record: Record, rng: random.Random) -> Iterator[Draft]:
        # Cohorts often give no site, so the model must not come to rely on it.
        context = Context(site=record.site or None, stain=record.stain or None) if rng.random() < 0.7 else Context()
        images, values, prompt = record.images, {"context": context, "scale": _scale_of(record)}, f"screening/{kind}"
        if kind == "describe":
            question, answer, on_glass = (
                with_images(images, PROMPTS.render(kind, **values)),
                f"{record.label}.",
                "Blank glass.",
            )
        elif kind == "feature" and record.category:
            feature, present = LESION, record.category != "normal"
            if rng.random() < 0.2:
                feature = rng.choice([record.label, *self.distractors(record.label, record.site)[:1]])
                present = feature == record.label
            question = with_images(images, PROMPTS.render(kind, **values, feature=feature))
            answer, on_glass = "Yes" if present else "No", "Cannot tell"
        elif kind == "differential" and record.category and _is_close(record):
            alike = [other for other in self._alike[record.source, record.label, record.split] if other is not record]
            count = rng.choice([rng.randrange(3), rng.randrange(MAX_KEY_FIELDS)])
            shown = sorted([record, *rng.sample(alike, min(len(alike), count))], key=lambda other: not _is_close(other))
            images = [other.images[0] for other in shown]
            message = differential_message(
                context.model_copy(update={"sex": rng.choice([None, "female", "male"])}),
                [(_scale_of(o), Picture(b"")) for o in shown],
            )
            question = "".join(
                with_images([], part) if isinstance(part, str) else f"{PLACEHOLDER}\n" for part in message.parts
            )
            others, cited = self.distractors(record.label, record.site)[:2], list(range(1, len(shown) + 1))
            reply = {
                "diagnosable": True,
                "primary": record.label,
                "category": record.category,
                "differentials": others,
                "cited": cited,
            }
            answer, on_glass = (
                DifferentialReply.model_validate(r).model_dump_json(exclude_unset=True)
                for r in (reply, {"diagnosable": False})
            )
        else:
            return
        form = "description" if kind == "describe" else "free_response"
        yield Draft(form, prompt, images, [question, answer])
        if rng.random() < _GLASS_SHARE * (3 if kind == "differential" else 1):
            yield Draft(form, f"{prompt}/glass", [self._glass] * len(images), [question, on_glass])


def _scale_of(record: Record) -> str:
    return Scale(float(record.mpp) if record.mpp else None, "").describe(1)


def _is_close(record: Record) -> bool:
    return Scale(float(record.mpp) if record.mpp else None, "").power(1) == "high"
