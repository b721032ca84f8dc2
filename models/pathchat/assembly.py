"""A new PathChat+ from a pretrained encoder and a pretrained chat model."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from slideseek.configs.errors import InputError
from slideseek.configs.training import ArchitectureSettings
from slideseek.models.pathchat import PathChatConfig, PathChatModel, PathChatProcessor
from slideseek.models.pathchat.encoders import load_encoder
from slideseek.models.pathchat.processing import IMAGE_TOKEN, PathChatImageProcessor
from slideseek.models.pretrained import load_strictly, loading


def assemble_processor(settings: ArchitectureSettings) -> PathChatProcessor:
    with torch.device("meta"):
        described = load_encoder(settings.encoder, settings.tile_size, weights=False).description
    with loading(settings.llm):
        tokenizer = AutoTokenizer.from_pretrained(settings.llm)
    if not tokenizer.chat_template:
        raise InputError(f"{settings.llm} is not a chat model: its tokenizer has no chat template")
    tokenizer.add_tokens([IMAGE_TOKEN], special_tokens=True)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    images = PathChatImageProcessor(settings.tile_size, list(described["mean"]), list(described["std"]))
    return PathChatProcessor(images, tokenizer, settings.tokens_per_tile, settings.system_prompt)


def assemble_model(
    settings: ArchitectureSettings,
    processor: PathChatProcessor,
    dtype: torch.dtype,
    seed: int = 0,
    *,
    weights: bool = True,
) -> PathChatModel:
    """Without `weights`, the model is on the meta device: it has shapes and takes no memory."""
    with torch.device("cpu" if weights else "meta"), loading(settings.llm):
        encoder = load_encoder(settings.encoder, settings.tile_size, weights=weights)
        shape, left_out = AutoConfig.from_pretrained(settings.llm), ()
        if settings.llm_layers:
            left_out = tuple(f"model.layers.{layer}." for layer in range(settings.llm_layers, shape.num_hidden_layers))  # type: ignore[assignment]
            shape.num_hidden_layers = min(settings.llm_layers, shape.num_hidden_layers)
            if getattr(shape, "layer_types", None):
                shape.layer_types = shape.layer_types[: settings.llm_layers]
        if weights:
            llm = load_strictly(AutoModelForCausalLM, settings.llm, left_out, config=shape, dtype=dtype)
        else:
            llm = AutoModelForCausalLM.from_config(shape)
        if encoder.width % settings.pooler_heads:
            raise InputError(f"pooler_heads must divide the encoder's width, which is {encoder.width}")
        torch.manual_seed(seed)
        tokenizer, rows = processor.tokenizer, llm.get_input_embeddings().num_embeddings
        if len(tokenizer) > rows:
            llm.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
            for table in (llm.get_input_embeddings(), llm.get_output_embeddings()):
                table.weight.data[rows:] = table.weight.data[:rows].mean(dim=0)  # never the likeliest token
        # Sampling defaults and repetition penalties suit the chat model's own use, and not this one.
        ends = llm.generation_config.eos_token_id or tokenizer.eos_token_id
        llm.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=tokenizer.pad_token_id)
        llm.config.eos_token_id, llm.config.pad_token_id = ends, tokenizer.pad_token_id
        config = PathChatConfig(
            llm.config,
            encoder.description,
            tokenizer.convert_tokens_to_ids(IMAGE_TOKEN),
            **settings.model_dump(include={"tile_size", "tokens_per_tile", "pooler_heads"}),
            attn_implementation=llm.config._attn_implementation,  # left out, it would unset the LLM's causal mask
        )
        model = PathChatModel(config, encoder, llm)
    for parameter in model.parameters():  # not `to`, which would round the LLM's rotary frequencies too
        parameter.data = parameter.data.to(dtype)
    return model
