"""All that is needed to rebuild the model without a download."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig

FORMAT_VERSION = 1


class PathChatConfig(PreTrainedConfig):
    model_type = "pathchat"
    sub_configs = {"text_config": AutoConfig}  # noqa: RUF012
    has_no_defaults_at_init = True

    def __init__(
        self,
        text_config: Any,
        encoder: dict[str, Any],
        image_token_id: int,
        tile_size: int = 448,
        tokens_per_tile: int = 128,
        pooler_heads: int = 8,
        format_version: int = FORMAT_VERSION,
        **options: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this checkpoint has format {format_version}, from a newer slideseek")
        self.text_config = AutoConfig.for_model(**text_config) if isinstance(text_config, dict) else text_config
        self.encoder, self.image_token_id, self.format_version = encoder, image_token_id, format_version
        self.tile_size, self.tokens_per_tile, self.pooler_heads = tile_size, tokens_per_tile, pooler_heads
        super().__init__(**options)
