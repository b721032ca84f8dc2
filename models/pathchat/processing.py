"""From chats and images to model inputs.

A chat is a list of {"role", "content"}. Content is text, or a list of {"type": "text", "text"} and {"type": "image"}.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import BatchFeature, ProcessorMixin
from transformers.image_processing_utils import BaseImageProcessor

from slideseek.models.chat_text import text_escaper
from slideseek.models.pathchat.anyres import count_tiles, split_into_tiles

IMAGE_TOKEN = "<image>"
Chat = Sequence[dict[str, Any]]


class PathChatImageProcessor(BaseImageProcessor):
    def __init__(self, tile_size: int = 448, image_mean: Any = None, image_std: Any = None, **options: Any) -> None:
        super().__init__(**options)
        self.tile_size, self.image_mean, self.image_std = tile_size, image_mean, image_std

    def preprocess(self, images: Any, **_: Any) -> BatchFeature:
        tiles = np.concatenate([split_into_tiles(image.convert("RGB"), self.tile_size) for image in images])
        mean, std = (torch.tensor(values).view(3, 1, 1) * 255 for values in (self.image_mean, self.image_std))
        return BatchFeature({"pixel_values": torch.from_numpy(tiles).permute(0, 3, 1, 2).float().sub_(mean).div_(std)})


class PathChatProcessor(ProcessorMixin):
    tokenizer: Any
    image_processor: Any

    def __init__(
        self,
        image_processor: Any,
        tokenizer: Any,
        tokens_per_tile: int = 128,
        system_prompt: str | None = None,
        **_: Any,
    ) -> None:
        self.tokens_per_tile, self.system_prompt = tokens_per_tile, system_prompt
        super().__init__(image_processor, tokenizer)  # type: ignore[no-untyped-call]

    @cached_property
    def _escape(self) -> Callable[[str], str]:
        return text_escaper(self.tokenizer)

    def as_text(self, content: Any) -> str:
        """A newline follows each image, which marks the boundary between several."""
        if isinstance(content, str):
            return self._escape(content)
        return "".join(self._escape(part["text"]) if part["type"] == "text" else f"{IMAGE_TOKEN}\n" for part in content)

    def apply_chat_template(self, conversation: Chat, add_generation_prompt: bool = False, **options: Any) -> Any:  # type: ignore[override]
        """Return the prompt's text, with one placeholder an image; with `tokenize`, the model's inputs."""
        turns = [{"role": turn["role"], "content": self.as_text(turn["content"])} for turn in conversation]
        if self.system_prompt is not None and turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": self.system_prompt})
        text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=add_generation_prompt, tokenize=False)
        if not options.get("tokenize"):
            return text
        parts = [part for turn in conversation if not isinstance(turn["content"], str) for part in turn["content"]]
        return self(text=text, images=[part["image"] for part in parts if part["type"] == "image"])

    def image_tokens(self, width: int, height: int) -> int:
        return count_tiles(width, height, self.image_processor.tile_size) * self.tokens_per_tile

    def __call__(self, images: Any = None, text: Any = None, **_: Any) -> BatchFeature:
        """For a batch, `images` holds a list for each text. Padding goes on the left, after images are expanded."""
        texts, given = (
            [text] if isinstance(text, str) else text,
            [images] if isinstance(images, Image.Image) else images,
        )
        groups: Any = [given] if given and isinstance(given[0], Image.Image) else given or [[] for _ in texts]
        expanded = []
        for prompt, group in zip(texts, groups, strict=True):
            first, *rest = prompt.split(IMAGE_TOKEN)
            if len(rest) != len(group):
                raise ValueError(f"a prompt has {len(rest)} image placeholder(s) and {len(group)} image(s)")
            pieces = (
                IMAGE_TOKEN * self.image_tokens(*image.size) + after for image, after in zip(group, rest, strict=True)
            )
            expanded.append(first + "".join(pieces))
        inputs = self.tokenizer(
            expanded,
            padding=True,
            padding_side="left",
            add_special_tokens=False,
            return_token_type_ids=False,
            return_tensors="pt",
        )
        everything = [image for group in groups for image in group]
        return BatchFeature({**inputs, **(self.image_processor.preprocess(everything) if everything else {})})
