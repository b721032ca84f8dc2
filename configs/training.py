"""Settings of `slideseek train`. The defaults are the paper's; profiles are in `profiles/`."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from slideseek.configs.base import Settings
from slideseek.configs.errors import InputError

PROFILES = Path(__file__).parent / "profiles"


class ArchitectureSettings(Settings):
    encoder: str
    """A transformers ViT, `timm:NAME`, `MahmoodLab/conchv1_5`, or the path of a CONCH v1.5 file."""
    llm: str
    """Any transformers chat model."""
    llm_layers: int | None = Field(None, ge=1)
    """Keep only the LLM's first layers, for quick trials. It no longer speaks well until it is trained."""
    tile_size: int = Field(448, ge=28)
    tokens_per_tile: int = Field(128, ge=1)
    pooler_heads: int = Field(8, ge=1)
    system_prompt: str | None = None
    """Used where a chat has none. The default is the LLM's own."""


class StageSettings(Settings):
    learning_rate: float = Field(gt=0)
    adapter_learning_rate: float | None = Field(None, gt=0)
    """For the pooler and projector in stage 2, when it should differ."""
    batch_size: int | None = Field(None, ge=1)
    """Samples a step over all devices. Without it, the next two settings and the device count decide."""
    batch_size_per_device: int = Field(2, ge=1)
    gradient_accumulation_steps: int = Field(2, ge=1)
    epochs: float = Field(1, ge=0)
    """0 skips the stage."""
    warmup_ratio: float = Field(0.03, ge=0, lt=1)
    adam_betas: tuple[float, float] = (0.9, 0.999)
    adam_epsilon: float = Field(1e-8, gt=0)
    weight_decay: float = Field(0, ge=0)
    max_gradient_norm: float = Field(1.0, ge=0)
    lora_rank: int = Field(0, ge=0)
    """Above 0, stage 2 trains LoRA weights in place of the LLM's, and merges them at the end."""

    def global_batch(self, ranks: int) -> int:
        return self.batch_size or self.batch_size_per_device * self.gradient_accumulation_steps * ranks


class Recipe(Settings):
    """What decides the trained weights, given the data."""

    model: ArchitectureSettings
    stage1: StageSettings
    stage2: StageSettings
    precision: Literal["auto", "bfloat16", "float32"] = "bfloat16"
    """`auto` is float32 on a CPU that has no bfloat16 instructions."""
    tf32: bool = True
    max_length: int = Field(8192, ge=16)
    """Tokens in a sample, images included. Later turns that do not fit are cut, and counted."""
    max_captions: int = Field(100_000, ge=1)
    skip_bad_samples: bool = False
    """List bad samples and go on without them, instead of stopping."""
    seed: int = 0


class TrainSettings(Recipe):
    devices: int | None = Field(None, ge=1)
    """Ranks on each node. The default is every GPU, or else one CPU rank."""
    nodes: int = Field(1, ge=1)
    launcher: list[str] = Field(default_factory=list)
    """A command that runs its arguments once on each node, such as `[srun, --ntasks-per-node=1]`."""
    rendezvous: str | None = None
    """HOST:PORT at which nodes meet. The default is this host, port 29400."""
    gradient_checkpointing: bool = True
    pack_tokens: int = Field(8192, ge=1)
    """Tokens in one forward pass. Lower it to save memory; the gradients stay the same."""
    feature_cache_gb: float = Field(50, ge=0)
    """Disk for the encoder's features of images that are used more than once."""
    checkpoint_minutes: float = Field(20, ge=0)
    """0 saves after every step."""
    validation_samples: int = Field(512, ge=0)
    validations_per_stage: int = Field(4, ge=1)
    timeout_minutes: float = Field(30, gt=0)
    """How long a rank waits for the others."""
    register_as: str = Field("pathchat", pattern=r"^[\w.-]+$")
    device_tflops: float = Field(125, gt=0)
    """Sustained speed of one device, for the dry run. The default is 40% of an A100's bfloat16 peak."""

    @classmethod
    def from_profile(cls, profile: str, config: os.PathLike[str] | str | None = None, **overrides: Any) -> Self:
        file = PROFILES / f"{profile.lower()}.yaml"
        if not file.is_file():
            raise InputError(
                f"there is no profile {profile}; choose {' or '.join(sorted(p.stem for p in PROFILES.iterdir()))}"
            )
        return cls.load(file, config, **overrides)

    def recipe(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Recipe.model_fields))
