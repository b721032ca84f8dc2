"""Builds packs. The encoder is frozen, so an image's features are kept on disk when it will be seen again."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from slideseek.models.pathchat import PathChatModel, PathChatProcessor
from slideseek.models.pictures import open_rgb
from slideseek.tasks.files import write_atomically
from slideseek.tasks.training.packed import Pack
from slideseek.tasks.training.preparation import Prepared


@dataclass(frozen=True)
class Loaded:
    """A pack's rows, and for each image either its features or its tiles."""

    rows: list[dict[str, Any]]
    features: dict[str, Tensor]
    tiles: dict[str, Tensor]


class PackBuilder:
    """`load` does the disk and CPU work and may run ahead on a thread; `build` uses the device."""

    def __init__(
        self,
        model: PathChatModel,
        processor: PathChatProcessor,
        data: Prepared,
        folder: Path,
        room: float,
        reused: Collection[str],
    ) -> None:
        self._model, self._processor, self._data, self._folder, self._reused = model, processor, data, folder, reused
        self._room, self._pool = room, ThreadPoolExecutor(4)
        self._device = next(model.encoder.parameters()).device
        folder.mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            self._blank = model.encode(torch.zeros(1, 3, *[model.config.tile_size] * 2, device=self._device))

    def load(self, numbers: list[int]) -> Loaded:
        rows = [self._data.row(number) for number in numbers]
        paths = {key: Path(path) for row in rows for key, path in zip(row["image_keys"], row["images"], strict=True)}
        features = {}
        for key in paths:
            with suppress(FileNotFoundError, SafetensorError):
                features[key] = load((self._folder / key).read_bytes())["features"]
        missing = [key for key in paths if key not in features]
        tiles = self._pool.map(lambda key: self._processor.image_processor.preprocess([open_rgb(paths[key])]), missing)
        return Loaded(rows, features, {key: batch["pixel_values"] for key, batch in zip(missing, tiles, strict=True)})

    @torch.no_grad()
    def build(self, loaded: Loaded) -> Pack:
        features = dict(loaded.features)
        if loaded.tiles:
            encoded = self._model.encode(torch.cat(list(loaded.tiles.values())).to(self._device))
            for key, part in zip(
                loaded.tiles, encoded.split([len(tiles) for tiles in loaded.tiles.values()]), strict=True
            ):
                features[key] = part
                self._keep(key, part)
        # An empty pack is a rank's filler: the caller gives its loss no weight.
        rows = loaded.rows or [{"ids": [1, 1], "supervised": [False, True], "image_keys": []}]
        used = [features[key].to(self._device) for row in rows for key in row["image_keys"]]
        ids, supervised = (
            torch.tensor([v for row in rows for v in row[name]], device=self._device) for name in ("ids", "supervised")
        )
        return Pack(ids, supervised, [len(row["ids"]) for row in rows], torch.cat(used or [self._blank]), bool(used))

    def _keep(self, key: str, features: Tensor) -> None:
        if key in self._reused and features.nbytes <= self._room:
            self._room -= features.nbytes
            with suppress(OSError):  # a full disk costs only speed here
                write_atomically(self._folder / key, save({"features": features.cpu().contiguous().clone()}))
