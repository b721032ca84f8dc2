"""Vision encoders: any timm or transformers ViT, or a CONCH v1.5 checkpoint."""

import inspect
import json
import math
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel

from slideseek.configs.errors import InputError
from slideseek.models.pretrained import load_strictly, loading

CONCH = "MahmoodLab/conchv1_5"
_CONCH_FILE = "pytorch_model_vision.bin"
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_CONCH_TRUNK = {"architecture": "vit_large_patch16_224", "options": {"init_values": 1.0}}


class Encoder(nn.Module):
    """Maps normalised tiles to (tiles, positions, width). `description` is JSON, and rebuilds it without weights."""

    def __init__(self, description: dict[str, Any], trunk: Any = None) -> None:
        super().__init__()
        self.description, self._is_timm = description, "architecture" in description
        if trunk is None and self._is_timm:
            trunk = _create_timm(description["architecture"], description["options"], pretrained=False)
        elif trunk is None:
            trunk = _vision_tower(AutoModel.from_config(AutoConfig.for_model(**description["config"])))
        self.trunk: Any = trunk
        self.width: int = trunk.num_features if self._is_timm else trunk.config.hidden_size
        resizes = "interpolate_pos_encoding" in inspect.signature(trunk.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, tiles: Tensor) -> Tensor:
        tiles = tiles.to(next(self.parameters()).dtype)
        features: Tensor = (
            self.trunk.forward_features(tiles) if self._is_timm else self.trunk(tiles, **self._options)[0]
        )
        return features


def load_encoder(name: str, tile_size: int, *, weights: bool = True) -> Encoder:
    """`name` is a transformers id or folder, `timm:NAME`, CONCH's id, or the path of a CONCH file."""
    with loading(name):
        if name == CONCH or Path(name).is_file():
            encoder = Encoder(_CONCH_TRUNK | _IMAGENET | {"options": _CONCH_TRUNK["options"] | {"img_size": tile_size}})  # type: ignore[operator]
            if weights:
                load_conch(encoder.trunk, Path(hf_hub_download(CONCH, _CONCH_FILE) if name == CONCH else name))
            return encoder
        if name.startswith(("timm:", "timm/")):
            return _load_timm(name.removeprefix("timm:"), tile_size, weights)
        config = AutoConfig.from_pretrained(name)
        if config.model_type == "timm_wrapper":
            return _load_timm(name, tile_size, weights)
        # A classifier's head is expected to be left over, and a bare ViT's pooler to be unused.
        loaded = (
            load_strictly(AutoModel, name, unused=("classifier.", "pooler."))
            if weights
            else AutoModel.from_config(config)
        )
        trunk, preparation = _vision_tower(loaded), AutoImageProcessor.from_pretrained(name)
    described = json.loads(trunk.config.to_json_string(use_diff=False))
    described |= {"dtype": None}  # so that it is rebuilt in the dtype of the whole model
    return Encoder(
        {"config": described, "mean": list(preparation.image_mean), "std": list(preparation.image_std)}, trunk
    )


def _vision_tower(model: Any) -> Any:
    """CLIP and its kin bring a text tower along, and plain ViTs a pooler that nothing here uses."""
    if hasattr(model, "text_model"):
        tower = AutoModel.from_config(model.config.vision_config)
        getattr(tower, "vision_model", tower).load_state_dict(model.vision_model.state_dict())
        model = tower
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    return model


def _create_timm(name: str, options: dict[str, Any], *, pretrained: bool) -> Any:
    import timm

    headless: dict[str, Any] = {"num_classes": 0} | options
    return timm.create_model(name, pretrained=pretrained, **headless)


def _load_timm(name: str, tile_size: int, weights: bool) -> Encoder:
    from timm.models import load_model_config_from_hf
    from timm.models._hub import load_model_config_from_path

    options: dict[str, Any] = {}
    if Path(name).is_dir():
        name, options = f"local-dir:{name}", load_model_config_from_path(name)[2]
    elif "/" in name:
        name, options = f"hf-hub:{name}", load_model_config_from_hf(name)[2]
    options |= {"img_size": tile_size, "num_classes": 0}
    try:
        trunk = _create_timm(name, options, pretrained=weights)
    except TypeError:
        raise InputError(f"{name} is not a vision transformer") from None
    known = trunk.pretrained_cfg
    return Encoder(
        {"architecture": known["architecture"], "options": options, "mean": known["mean"], "std": known["std"]}, trunk
    )


def load_conch(trunk: Any, file: Path) -> None:
    """Load `trunk.*` strictly. CONCH's own pooler has one query, so PathChat+ trains another."""
    from timm.layers.pos_embed import resample_abs_pos_embed

    stored = torch.load(file, map_location="cpu", weights_only=True)
    weights = {
        k.removeprefix("trunk."): v
        for k, v in stored.items()
        if not k.startswith(("attn_pool_contrast.", "ln_contrast."))
    }
    wanted = trunk.state_dict().keys()
    for fault, keys in (("missing", wanted - weights.keys()), ("unexpected", weights.keys() - wanted)):
        if keys:
            raise InputError(f"{file} is not CONCH v1.5: {len(keys)} {fault} weight(s), such as {min(keys)}")
    side = math.isqrt(weights["pos_embed"].shape[1] - 1)
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], list(trunk.patch_embed.grid_size), [side, side])
    trunk.load_state_dict(weights)
