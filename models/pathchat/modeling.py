"""Vision encoder, attention pooler, MLP projector and decoder LLM.

`pixel_values` holds the tiles of a whole batch in order: (tiles, 3, size, size).
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, PreTrainedModel

from slideseek.models.pathchat.configuration import PathChatConfig
from slideseek.models.pathchat.encoders import Encoder

_TILES_AT_ONCE = 16


class AttentionPooler(nn.Module):
    """Learned queries attend over a tile's features. It is built of plain layers, which ZeRO-3 can gather."""

    def __init__(self, width: int, queries: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.norm_in, self.norm_out = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_query, self.to_key_value = nn.Linear(width, width, bias=False), nn.Linear(width, 2 * width, bias=False)
        self.to_output = nn.Linear(width, width, bias=False)

    @torch.no_grad()
    def centre_on(self, features: Tensor) -> None:
        """Most of an encoder's output is the same for all tissue. Taking that out first makes stage 1 learn faster."""
        normalised = nn.functional.layer_norm(features.float(), features.shape[-1:])
        self.norm_in.bias.copy_(-normalised.mean(dim=(0, 1)))

    def forward(self, features: Tensor) -> Tensor:
        queries = self.to_query(self.queries).expand(len(features), -1, -1)
        parts = (queries, *self.to_key_value(self.norm_in(features)).chunk(2, dim=-1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        pooled = nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens: Tensor = self.norm_out(self.to_output(pooled))
        return tokens


def place_image_tokens(embed: nn.Module, input_ids: Tensor, image_token_id: int, image_tokens: Tensor | None) -> Tensor:
    """Embed the text, and put the image tokens in their placeholders, in order."""
    is_image = input_ids == image_token_id
    given = 0 if image_tokens is None else image_tokens.shape[:-1].numel()
    if int(is_image.sum()) != given:
        raise ValueError(f"the text has {int(is_image.sum())} image placeholders, but the images give {given} tokens")
    embeddings: Tensor = embed(input_ids)
    if image_tokens is None:
        return embeddings
    return embeddings.masked_scatter(is_image.unsqueeze(-1), image_tokens.to(embeddings.dtype))


class PathChatModel(PreTrainedModel):
    config_class = PathChatConfig
    config: PathChatConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_attention_backend = True

    def __init__(self, config: PathChatConfig, encoder: Encoder | None = None, language_model: Any = None) -> None:
        super().__init__(config)
        self.encoder = Encoder(config.encoder) if encoder is None else encoder
        self.language_model: Any = (
            AutoModelForCausalLM.from_config(config.text_config) if language_model is None else language_model
        )
        width, hidden = self.encoder.width, config.text_config.hidden_size
        self.pooler = AttentionPooler(width, config.tokens_per_tile, config.pooler_heads)
        self.projector = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, hidden))
        self.post_init()  # type: ignore[no-untyped-call]

    def _init_weights(self, module: nn.Module) -> None:
        """Every part sets its own weights up, or arrives with trained ones that must stay."""

    def init_weights(self) -> None:
        self.tie_weights(recompute_mapping=False)

    def get_input_embeddings(self) -> nn.Module:
        embeddings: nn.Module = self.language_model.get_input_embeddings()
        return embeddings

    def encode(self, pixel_values: Tensor) -> Tensor:
        return torch.cat([self.encoder(tiles) for tiles in pixel_values.split(_TILES_AT_ONCE)])

    def embed(self, input_ids: Tensor, pixel_values: Tensor | None, features: Tensor | None = None) -> Tensor:
        """`features` stands in for `pixel_values` when the tiles are already encoded."""
        if features is None and pixel_values is not None:
            features = self.encode(pixel_values)
        tokens = None if features is None else self.projector(self.pooler(features))
        return place_image_tokens(self.get_input_embeddings(), input_ids, self.config.image_token_id, tokens)

    def forward(
        self,
        input_ids: Tensor,
        pixel_values: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        **options: Any,
    ) -> Any:
        embeddings = self.embed(input_ids, pixel_values)
        return self.language_model(inputs_embeds=embeddings, attention_mask=attention_mask, labels=labels, **options)

    @torch.no_grad()
    def generate(
        self, input_ids: Tensor, pixel_values: Tensor | None = None, features: Tensor | None = None, **options: Any
    ) -> Any:
        """As transformers' `generate`: the output starts with the prompt. Pad batches on the left."""
        embeddings = self.embed(input_ids, pixel_values, features)
        return self.language_model.generate(input_ids=input_ids, inputs_embeds=embeddings, **options)
