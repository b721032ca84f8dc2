"""The trainable part of PathChat+, run on several samples laid end to end with no padding."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from slideseek.models.pathchat import PathChatModel
from slideseek.models.pathchat.modeling import place_image_tokens

_ATTENTION = "slideseek_packed"
_FASTER_BY_PRODUCTS = range(96, 1025)  # above this, keeping the scores takes too much memory


def _attend_within_samples(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, sample_lengths: list[int], **options: Any
) -> tuple[Tensor, None]:
    """Tensors are (1, heads, tokens, width). One causal call a sample costs less than one masked call for all."""
    scale, window = options.get("scaling") or query.shape[-1] ** -0.5, options.get("sliding_window")
    dropout, outputs = options.get("dropout", 0.0), []
    runs = [(length, len(list(run))) for length, run in groupby(sample_lengths)]  # equal lengths go as one batch
    pieces = (tensor[0].split([length * count for length, count in runs], dim=1) for tensor in (query, key, value))
    for (length, count), *parts in zip(runs, *pieces, strict=True):
        queries, keys, values = (part.unflatten(1, (count, length)).transpose(0, 1) for part in parts)
        band = _causal_bias(length, window, query.dtype, query.device) if window and length > window else None
        if query.is_cpu and length in _FASTER_BY_PRODUCTS and not dropout and band is None:
            attended = _attend_by_products(queries * scale, keys, values)
        else:
            attended = nn.functional.scaled_dot_product_attention(
                queries, keys, values, band, dropout, band is None, scale=scale, enable_gqa=True
            )
        outputs.append(attended.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).unsqueeze(0), None


@lru_cache(maxsize=64)
def _causal_bias(length: int, window: int | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    seen = torch.ones(length, length, dtype=torch.bool, device=device).tril().triu(1 - (window or length))
    return torch.zeros(length, length, dtype=dtype, device=device).masked_fill(~seen, -torch.inf)


def _attend_by_products(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """On a CPU, plain matrix products beat the fused kernel several times over at middling lengths."""
    count, _, length, width = query.shape
    grouped = query.reshape(count, key.shape[1], -1, width)  # the heads that share a key, end to end
    scores = (grouped @ key.mT).view(-1, length, length) + _causal_bias(length, None, query.dtype, query.device)
    return (scores.softmax(-1).view(count, key.shape[1], -1, length) @ value).view(count, -1, length, value.shape[3])


AttentionInterface.register(_ATTENTION, _attend_within_samples)


@dataclass(frozen=True)
class Pack:
    ids: Tensor  # (tokens,)
    supervised: Tensor  # (tokens,)
    lengths: list[int]
    features: Tensor  # (tiles, positions, width); one blank tile when the pack has no image
    has_images: bool


class PackedModel(nn.Module):
    """The frozen encoder stays outside, so ranks with different numbers of images make the same collective calls."""

    def __init__(self, model: PathChatModel) -> None:
        super().__init__()
        self.pooler, self.projector, self.language_model = model.pooler, model.projector, model.language_model
        self._image_id = model.config.image_token_id
        self.can_pack = _use_packed_attention(self.language_model)

    def forward(self, pack: Pack) -> Tensor:
        """Return the loss of each supervised token. Logits are computed at those positions only."""
        tokens, ids = self.projector(self.pooler(pack.features)), pack.ids.unsqueeze(0)
        embed = self.language_model.get_input_embeddings()
        embeddings = place_image_tokens(embed, ids, self._image_id, tokens if pack.has_images else None)
        if not pack.has_images:  # every rank must have a gradient for every weight
            embeddings = embeddings + 0 * tokens.sum()
        targets = pack.supervised.nonzero().squeeze(1)
        options = _packing_options(pack.lengths, ids.device) if self.can_pack else {}
        logits = self.language_model(
            inputs_embeds=embeddings, logits_to_keep=targets - 1, use_cache=False, **options
        ).logits
        return nn.functional.cross_entropy(logits[0].float(), pack.ids[targets], reduction="none")


def _packing_options(lengths: list[int], device: torch.device) -> dict[str, Any]:
    positions = torch.cat([torch.arange(length, device=device) for length in lengths])
    return {"position_ids": positions.unsqueeze(0), "sample_lengths": lengths}


@torch.no_grad()
def _use_packed_attention(llm: Any) -> bool:
    """Switch over only if nothing leaks between samples, as it would through a recurrent or convolutional layer."""
    usual = llm.config._attn_implementation
    if getattr(llm.config, "attn_logit_softcapping", None):
        return False
    llm.set_attn_implementation(_ATTENTION)
    try:
        packs = torch.tensor([[[1, 2, 3, 7, 8, 9]], [[4, 5, 6, 7, 8, 9]]], device=llm.device)
        first, second = (
            llm(ids, use_cache=False, **_packing_options([3, 3], ids.device)).logits[0, 3:] for ids in packs
        )
        sealed = torch.allclose(first, second, atol=1e-4)
    except TypeError:
        sealed = False
    if not sealed:
        llm.set_attn_implementation(usual)
    return sealed
