"""Notices tissue unlike a checkpoint's training data.

A tile's distance to its nearest training tiles is set against how far those lie from their own neighbours. One limit
on the distance alone would be set by the most varied tissue, and let strangers pass beside the most uniform.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

FILE = "familiarity.safetensors"
_NEIGHBOURS = 3
_NEIGHBOURHOOD = 10
_QUANTILE = 0.95
_SMALLEST_SPREAD = 1e-3  # repeated tiles have none


def signature(features: Tensor) -> Tensor:
    """(tiles, positions, width) to a unit vector a tile: the first token, and the mean of the rest."""
    parts = [features[:, 0].float(), features[:, 1:].float().mean(dim=1)]
    return torch.cat([torch.nn.functional.normalize(part, dim=-1) for part in parts], dim=-1) / 2**0.5


def _nearest(distances: Tensor, count: int) -> tuple[Tensor, Tensor]:
    found = distances.topk(min(count, distances.shape[1]), largest=False)
    return found.values, found.indices


def _strangeness(distances: Tensor, spreads: Tensor) -> Tensor:
    apart, neighbours = _nearest(distances, _NEIGHBOURHOOD)
    return apart[:, :_NEIGHBOURS].mean(dim=1) / spreads[neighbours].mean(dim=1)


@dataclass(frozen=True)
class Familiarity:
    bank: Tensor  # signatures of training tiles
    spreads: Tensor  # how far each lies from the nearest tiles of other groups
    limit: float

    @classmethod
    def fit(cls, signatures: Tensor, groups: Tensor) -> "Familiarity | None":
        """The limit is a strangeness that training tiles seldom exceed when their own group is hidden from them."""
        distances = (1 - signatures @ signatures.T).masked_fill(groups[:, None] == groups[None], torch.inf)
        spreads = _nearest(distances, _NEIGHBOURS)[0].mean(dim=1)
        known = spreads.isfinite()
        if not known.any():
            return None
        spreads = spreads.clamp(max=float(spreads[known].max())).clamp(min=_SMALLEST_SPREAD)
        return cls(signatures.half(), spreads, float(_strangeness(distances[known], spreads).quantile(_QUANTILE)))

    def is_unfamiliar(self, features: Tensor) -> bool:
        distances = 1 - signature(features).cpu() @ self.bank.float().T
        return bool(_strangeness(distances, self.spreads).median() > self.limit)

    def save(self, checkpoint: Path) -> None:
        stored = {"bank": self.bank.contiguous(), "spreads": self.spreads, "limit": torch.tensor(self.limit)}
        save_file(stored, checkpoint / FILE)

    @classmethod
    def load(cls, file: str | Path) -> "Familiarity":
        """In a file with no spreads, the limit is on the distance itself."""
        stored = load_file(file)
        return cls(stored["bank"], stored.get("spreads", torch.ones(len(stored["bank"]))), float(stored["limit"]))
