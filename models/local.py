"""Any transformers image-text or chat model, run in this process."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor, AutoTokenizer

from slideseek.configs.models import ModelSettings
from slideseek.models.batching import Batcher
from slideseek.models.chat_text import text_escaper
from slideseek.models.interface import Message, ModelError, Reply, Request
from slideseek.models.pathchat import PathChatModel
from slideseek.models.pathchat.anyres import count_tiles
from slideseek.models.pathchat.tile_memory import TileMemory
from slideseek.models.pictures import UnreadableImageError, open_rgb
from slideseek.models.pretrained import choose_device, choose_dtype, load_strictly, loading

Listener = Callable[[str], None]  # given the reply so far, as it grows
_Job = tuple[Request, Listener | None]


class LocalModel:
    """Decodes greedily. Requests that arrive together are answered in one batch."""

    def __init__(self, settings: ModelSettings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._settings = settings
        name, revision = os.path.expanduser(settings.name), settings.revision  # noqa: PTH111  (it may be a hub id)
        with loading(name):
            config = AutoConfig.from_pretrained(name, revision=revision)
            self.sees_images = type(config) in AutoModelForImageTextToText._model_mapping
            reader = AutoProcessor if self.sees_images else AutoTokenizer
            self.processor: Any = reader.from_pretrained(name, revision=revision)
        device = choose_device(settings.device)
        loader = AutoModelForImageTextToText if self.sees_images else AutoModelForCausalLM
        dtype = choose_dtype(settings.dtype, device)
        self.model = load_strictly(loader, name, revision=revision, dtype=dtype, device_map=device).eval()
        self._tokenizer: Any = getattr(self.processor, "tokenizer", self.processor)
        self._tokenizer.padding_side = "left"
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._context = getattr(config.get_text_config(), "max_position_embeddings", 1 << 20)
        self._as_text = text_escaper(self._tokenizer)
        is_pathchat = isinstance(self.model, PathChatModel)
        self._tiles = TileMemory(self.model, name, revision) if is_pathchat else None
        ends = (self.model.language_model if is_pathchat else self.model).generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id} - {None}
        if self.sees_images:
            # Left on, SmolVLM and its kin enlarge a field into 17 tiles, and ten fields overflow their context.
            splitting = (
                {"do_image_splitting": False} if hasattr(self.processor.image_processor, "do_image_splitting") else {}
            )
            for option, value in (splitting | settings.processor_options).items():
                setattr(self.processor.image_processor, option, value)
        self._batcher = Batcher(self._answer, _batch_kind, settings.batch_size)

    def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        try:
            return self._batcher.submit((request, listener)).result()
        except (ValueError, RuntimeError, UnreadableImageError) as error:
            raise ModelError(f"{self._settings.name}: {error}") from error

    @torch.inference_mode()
    def _answer(self, jobs: list[_Job]) -> list[Reply]:
        replies = self._generate(jobs)
        if self._tiles is None:
            return replies
        return [replace(r, unfamiliar=self._tiles.is_unfamiliar(job[0])) for r, job in zip(replies, jobs, strict=True)]

    def _generate(self, jobs: list[_Job]) -> list[Reply]:
        requests = [request for request, _ in jobs]
        inputs = self._encode(requests)
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        if max(lengths) >= self._context:
            raise ValueError(f"the prompt has {max(lengths)} tokens, and the model's context is {self._context}")
        options = {"do_sample": False, "pad_token_id": self._tokenizer.pad_token_id, "eos_token_id": sorted(self._ends)}
        if requests[0].choices:
            output = self.model.generate(
                **inputs, **options, max_new_tokens=1, output_logits=True, return_dict_in_generate=True
            )
            return [self._choose(*entry) for entry in zip(requests, output.logits[0].float(), lengths, strict=True)]
        cap = self._settings.reply_cap
        limits = [min(r.max_tokens or cap, self._context - n) for r, n in zip(requests, lengths, strict=True)]
        start = inputs["input_ids"].shape[1]

        def at_limit(tokens: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
            for row, (_request, listener) in enumerate(jobs):
                if listener:
                    listener(self._decode(tokens[row, start:].tolist()[: limits[row]], 0).text)
            return torch.tensor(limits, device=tokens.device).le(tokens.shape[1] - start)

        output = self.model.generate(**inputs, **options, max_new_tokens=max(limits), stopping_criteria=[at_limit])
        written = output[:, start:].tolist()
        return [self._decode(row[:limit], n) for row, limit, n in zip(written, limits, lengths, strict=True)]

    def _encode(self, requests: list[Request]) -> Any:
        if not self.sees_images and any(request.pictures for request in requests):
            raise ValueError("this model reads text only, and was sent an image")
        chats = [[self._turn(message) for message in request.messages] for request in requests]
        texts = [self.processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False) for chat in chats]
        images = [[open_rgb(p.data) for p in request.pictures] for request in requests]
        pictures = {"images": images} if any(images) else {}
        inputs = self.processor(text=texts, **pictures, padding=True, add_special_tokens=False, return_tensors="pt")
        dtype = self.model.dtype
        moved = {k: v.to(self.model.device, dtype if v.is_floating_point() else v.dtype) for k, v in inputs.items()}
        if self._tiles and any(images):
            tile_size = self.model.config.tile_size
            tiles = moved.pop("pixel_values").split(
                [count_tiles(*i.size, tile_size) for group in images for i in group]
            )
            moved["features"] = self._tiles.features([p for request in requests for p in request.pictures], tiles)
        return moved

    def _turn(self, message: Message) -> dict[str, Any]:
        if not self.sees_images:
            return {"role": message.role, "content": self._as_text(message.text)}
        content = [
            {"type": "text", "text": self._as_text(p)} if isinstance(p, str) else {"type": "image"}
            for p in message.parts
        ]
        return {"role": message.role, "content": content}

    def _decode(self, tokens: list[int], prompt_tokens: int) -> Reply:
        end = next((place for place, token in enumerate(tokens) if token in self._ends), None)
        text = self._tokenizer.decode(tokens[:end], skip_special_tokens=True).strip()
        if end is None:
            return Reply(text, "cut_off", self._settings.name, prompt_tokens, len(tokens))
        return Reply(text, "complete", self._settings.name, prompt_tokens, end + 1)

    def _choose(self, request: Request, logits: torch.Tensor, prompt_tokens: int) -> Reply:
        """Choices must differ in their first token. Either case counts, with or without a leading space."""
        scores = []
        for choice in request.choices:
            spellings = [space + word for word in (choice, choice.lower()) for space in ("", " ")]
            first = {ids[0] for ids in self._tokenizer(spellings, add_special_tokens=False)["input_ids"]}
            scores.append(logits[[token for token in first if self._tokenizer.decode([token]).strip()]].logsumexp(0))
        probabilities = dict(zip(request.choices, torch.stack(scores).softmax(0).tolist(), strict=True))
        best = max(probabilities, key=probabilities.__getitem__)
        return Reply(best, "complete", self._settings.name, prompt_tokens, 1, probabilities=probabilities)


def _batch_kind(job: _Job) -> tuple[bool, int]:
    """Prompts with as many images have similar lengths, so little of the batch is padding."""
    return bool(job[0].choices), len(job[0].pictures)
