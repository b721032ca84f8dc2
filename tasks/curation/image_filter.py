"""Tells pathology images from the rest, with an encoder whose last block is fine-tuned on a small labelled set."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from safetensors.torch import load_file, save
from torch import Tensor, nn

from slideseek.configs.curation import ImageFilterSettings
from slideseek.models.pathchat.encoders import load_encoder
from slideseek.models.pictures import open_rgb
from slideseek.models.pretrained import choose_device, choose_dtype
from slideseek.tasks.files import write_atomically

_BATCH = 16


@dataclass(frozen=True)
class Examples:
    pathology: list[str]
    other: list[str]


class ImageClassifier(nn.Module):
    def __init__(self, settings: ImageFilterSettings) -> None:
        super().__init__()
        assert settings.encoder
        self._settings, self.encoder = settings, load_encoder(settings.encoder, settings.tile_size)
        self.head = nn.Linear(self.encoder.width, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        blocks = max((m for m in self.encoder.modules() if isinstance(m, nn.ModuleList | nn.Sequential)), key=len)
        self.encoder.requires_grad_(False)
        self._last_block = list(blocks[-1].requires_grad_(True).parameters())
        self.to(choose_device(None)).float().eval()

    def forward(self, images: list[Image.Image]) -> Tensor:
        size, described = (self._settings.tile_size,) * 2, self.encoder.description
        pixels = (np.stack([np.asarray(image.resize(size)) for image in images]) / 255 - described["mean"]) / described[
            "std"
        ]
        device = self.head.weight.device
        with torch.autocast(device.type, torch.bfloat16, enabled=choose_dtype("auto", device) == torch.bfloat16):
            features = self.encoder(torch.from_numpy(pixels).permute(0, 3, 1, 2).to(device)).float()
        logits: Tensor = self.head(nn.functional.layer_norm(features[:, 0], features.shape[-1:]))[:, 0]
        return logits

    def fit(self, examples: Examples, weights: Path, seed: int) -> None:
        """Train, unless `weights` is there from an earlier run."""
        if not weights.exists():
            rng = random.Random(seed)
            optimiser = torch.optim.AdamW(
                [{"params": self.head.parameters(), "lr": 2e-3}, {"params": self._last_block, "lr": 2e-5}]
            )
            truth = torch.tensor([1.0, 0.0], device=self.head.weight.device).repeat_interleave(_BATCH // 2)
            for _ in range(self._settings.steps):
                tissue = [
                    _as_overview(_varied(path, rng), rng) for path in rng.choices(examples.pathology, k=_BATCH // 2)
                ]
                other = [_varied(path, rng) for path in rng.choices(examples.other, k=_BATCH // 2)]
                nn.functional.binary_cross_entropy_with_logits(self(tissue + other), truth).backward()
                optimiser.step()
                optimiser.zero_grad()
            write_atomically(
                weights, save({n: p.detach().cpu() for n, p in self.named_parameters() if p.requires_grad})
            )
        self.load_state_dict(load_file(weights), strict=False)

    @torch.inference_mode()
    def is_pathology(self, paths: list[str]) -> list[bool]:
        return list((self([open_rgb(Path(path)) for path in paths]) > 0).tolist())


def _varied(path: str, rng: random.Random) -> Image.Image:
    image, kept = open_rgb(Path(path)), rng.uniform(0.6, 1)
    left, top = (rng.uniform(0, side * (1 - kept)) for side in image.size)
    image = image.resize((224, 224), box=(left, top, left + image.width * kept, top + image.height * kept))
    return ImageEnhance.Color(ImageOps.mirror(image) if rng.random() < 0.5 else image).enhance(rng.uniform(0.3, 1.3))


def _as_overview(image: Image.Image, rng: random.Random) -> Image.Image:
    """Half the time, cut the tissue into pieces on glass: labelled sets are close-ups, and sources often are not."""
    if rng.random() < 0.5:
        return image
    noise = Image.frombytes("L", (5, 5), rng.randbytes(25)).resize(image.size, Image.Resampling.BICUBIC)
    cut = rng.randint(110, 170)
    mask = noise.point(lambda value: 255 * (value > cut)).filter(ImageFilter.GaussianBlur(1))
    small = Image.fromarray(np.tile(np.asarray(image.reduce(4)), (4, 4, 1)))
    return Image.composite(small, Image.new("RGB", image.size, (244, 243, 245)), mask)
