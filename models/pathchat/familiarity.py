"""Notices tissue unlike a checkpoint's training data, by each tile's distance to the nearest training tiles."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

FILE = "familiarity.safetensors"
_NEIGHBOURS = 3
_QUANTILE = 0.99


def signature(features: Tensor) -> Tensor:
    """(tiles, positions, width) to a unit vector a tile: the first token, and the mean of the rest."""
    parts = [features[:, 0].float(), features[:, 1:].float().mean(dim=1)]
    return torch.cat([torch.nn.functional.normalize(part, dim=-1) for part in parts], dim=-1) / 2**0.5


@dataclass(frozen=True)
class Familiarity:
    bank: Tensor  # signatures of training tiles
    limit: float

    @classmethod
    def fit(cls, signatures: Tensor, groups: Tensor) -> "Familiarity | None":
        """The limit is a distance that training tiles seldom exceed when their own group is hidden from them."""
        distances = (1 - signatures @ signatures.T).masked_fill(groups[:, None] == groups[None], torch.inf)
        nearest = distances.topk(min(_NEIGHBOURS, len(signatures)), largest=False).values.mean(dim=1)
        nearest = nearest[nearest.isfinite()]
        return cls(signatures.half(), float(nearest.quantile(_QUANTILE))) if len(nearest) else None

    def distances(self, features: Tensor) -> Tensor:
        apart = 1 - signature(features).cpu() @ self.bank.float().T
        nearest: Tensor = apart.topk(min(_NEIGHBOURS, len(self.bank)), largest=False).values.mean(dim=1)
        return nearest

    def is_unfamiliar(self, features: Tensor) -> bool:
        return bool(self.distances(features).median() > self.limit)

    def save(self, checkpoint: Path) -> None:
        save_file({"bank": self.bank.contiguous(), "limit": torch.tensor(self.limit)}, checkpoint / FILE)

    @classmethod
    def load(cls, file: str | Path) -> "Familiarity":
        stored = load_file(file)
        return cls(stored["bank"], float(stored["limit"]))
