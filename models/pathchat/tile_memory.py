"""Screening asks several questions about each field, so recent images stay encoded."""

import hashlib
from collections import OrderedDict

import torch
from torch import Tensor
from transformers.utils.hub import cached_file

from slideseek.models.interface import Picture, Request
from slideseek.models.pathchat import PathChatModel, familiarity

_BYTES_KEPT = 1 << 29


class TileMemory:
    def __init__(self, model: PathChatModel, name: str, revision: str | None) -> None:
        self._model = model
        self._recent: OrderedDict[bytes, Tensor] = OrderedDict()
        file = cached_file(name, familiarity.FILE, revision=revision, _raise_exceptions_for_missing_entries=False)
        self._familiarity = familiarity.Familiarity.load(file) if file else None

    def features(self, pictures: list[Picture], tiles: list[Tensor]) -> Tensor:
        keys = list(map(_key, pictures))
        fresh = {key: pixels for key, pixels in zip(keys, tiles, strict=True) if key not in self._recent}
        if fresh:
            encoded = self._model.encode(torch.cat(list(fresh.values()))).split([len(part) for part in fresh.values()])
            self._recent.update(zip(fresh, (part.clone() for part in encoded), strict=True))
        for key in keys:
            self._recent.move_to_end(key)
        while len(self._recent) > max(len(keys), _BYTES_KEPT // (5 * self._recent[keys[0]][0].nbytes)):
            self._recent.popitem(last=False)
        return torch.cat([self._recent[key] for key in keys])

    def is_unfamiliar(self, request: Request) -> bool:
        """For a request of the latest batch."""
        if self._familiarity is None or not request.pictures:
            return False
        return self._familiarity.is_unfamiliar(torch.cat([self._recent[_key(p)] for p in request.pictures]))


def _key(picture: Picture) -> bytes:
    return hashlib.sha256(picture.data).digest()
