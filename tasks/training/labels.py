"""Token ids and the loss mask, built together from one tokenisation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slideseek.configs.errors import InputError
from slideseek.models.pathchat import PathChatProcessor
from slideseek.models.pathchat.processing import IMAGE_TOKEN
from slideseek.tasks.dataset import PLACEHOLDER, Sample

_ANSWER_MARK = "\ue000answer\ue000"  # private-use characters, which no template changes


class BadSampleError(Exception):
    pass


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    supervised: NDArray[np.bool_]  # the answers, each with the token that ends its turn
    images: int
    was_cut: bool


class Labeller:
    def __init__(self, processor: PathChatProcessor, max_length: int) -> None:
        self._processor, self._max_length = processor, max_length
        tokenizer = processor.tokenizer
        self._image_id = tokenizer.convert_tokens_to_ids(IMAGE_TOKEN)
        self._control = {*tokenizer.all_special_ids, *tokenizer.get_added_vocab().values()}

    def tokens(self, sample: Sample, image_tokens: list[int]) -> Tokens | None:
        """Whole turns are cut from the end of a sample that is too long; None if even its first does not fit."""
        _check(sample)
        text, answers = self._render(sample)
        encoded = self._processor.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, (starts, stops) = np.array(encoded["input_ids"], np.int32), np.array(encoded["offset_mapping"]).T
        repeats, supervised, ends = np.ones(len(ids), int), np.zeros(len(ids), bool), []
        repeats[ids == self._image_id] = image_tokens
        for start, stop in answers:
            first, after = int(np.argmax(stops > start)), int(np.searchsorted(starts, stop))
            end = next((place for place in range(after, min(after + 3, len(ids))) if ids[place] in self._control), None)
            if end is None:
                raise InputError(
                    "the LLM's chat template ends an answer with no special token, so it could not learn to stop"
                )
            supervised[first : end + 1] = True
            ends.append(end + 1)
        fitting = [end for end in ends if repeats[:end].sum() <= self._max_length]
        if not fitting:
            return None
        kept = slice(fitting[-1])
        images = int((ids[kept] == self._image_id).sum())
        return Tokens(ids[kept].repeat(repeats[kept]), supervised[kept].repeat(repeats[kept]), images, fitting != ends)

    def _render(self, sample: Sample) -> tuple[str, list[tuple[int, int]]]:
        """Return the chat's text, and where each answer lies in it. Any template will do."""
        chat = sample.chat()
        answers = [self._processor.as_text(turn["content"]) for turn in chat if turn["role"] == "assistant"]
        marked = [turn | {"content": _ANSWER_MARK} if turn["role"] == "assistant" else turn for turn in chat]
        text, *between = self._processor.apply_chat_template(marked).split(_ANSWER_MARK)
        if len(between) != len(answers):
            raise BadSampleError("the chat template does not keep all its answers")
        spans = []
        for answer, after in zip(answers, between, strict=True):
            spans.append((len(text), len(text) + len(answer)))
            text += answer + after
        return text, spans


def _check(sample: Sample) -> None:
    placeholders = sum(question.count(PLACEHOLDER) for question in sample.turns[::2])
    if sample.problem:
        raise BadSampleError(sample.problem)
    if not sample.turns or len(sample.turns) % 2 or not all(answer.strip() for answer in sample.turns[1::2]):
        raise BadSampleError("an answer is empty or missing")
    if placeholders != len(sample.images):
        raise BadSampleError(f"it has {placeholders} {PLACEHOLDER} placeholder(s) and {len(sample.images)} image(s)")
