"""The dry run: tokens, memory and time, worked out from shapes alone."""

from dataclasses import dataclass

import numpy as np
import torch

from slideseek.configs.training import TrainSettings
from slideseek.models.pathchat import PathChatProcessor
from slideseek.models.pathchat.assembly import assemble_model
from slideseek.tasks.training.batches import plan_steps
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.preparation import Prepared

_OPTIMISER_BYTES = 2 + 4 + 4 + 4 + 4  # a gradient, and in float32 its copy, the weight and Adam's two moments


@dataclass(frozen=True)
class StageEstimate:
    stage: int
    samples: int
    steps: int
    tokens: int
    answer_tokens: int
    trained_parameters: int
    memory_gb: float  # on each device
    hours: float


def estimate(job: TrainJob, processor: PathChatProcessor, ranks: int) -> list[StageEstimate]:
    settings: TrainSettings = job.settings
    data, model = (
        Prepared(job.prepared, settings),
        assemble_model(settings.model, processor, torch.bfloat16, weights=False),
    )
    encoder, llm, whole = (
        sum(p.numel() for p in part.parameters()) for part in (model.encoder, model.language_model, model)
    )
    linear = sum(sum(m.weight.shape) for m in model.language_model.modules() if isinstance(m, torch.nn.Linear))
    text, positions = model.config.text_config, (settings.model.tile_size // 16) ** 2
    estimates = []
    for number in (1, 2):
        stage = job.stage(number)
        steps = plan_steps(data.rows_for(number, held_out=False), stage, ranks, settings.seed)
        if not steps:
            continue
        rows = np.concatenate(steps)
        tokens, answers, tiles = (int(data.column(name)[rows].sum()) for name in ("length", "answer_tokens", "tiles"))
        trains_llm = number == 2 and not stage.lora_rank
        trained = whole - encoder - llm + (llm if trains_llm else stage.lora_rank * linear if number == 2 else 0)
        # A forward pass is 2 operations a weight a token, and so is each kind of gradient and any recomputation.
        operations = (
            2 * llm * tokens * (2 + trains_llm + settings.gradient_checkpointing) + 2 * encoder * tiles * positions
        )
        at_once = max(int(data.lengths[rows].max()), min(settings.pack_tokens, tokens // len(steps) // ranks))
        kept_per_layer = 2 if settings.gradient_checkpointing else 34
        activations = at_once * text.hidden_size * (kept_per_layer * text.num_hidden_layers + 34)
        logits = at_once * answers / tokens * text.vocab_size * 10
        memory = 2 * encoder + (2 * (whole - encoder) + _OPTIMISER_BYTES * trained) / ranks + activations + logits
        hours = operations / (settings.device_tflops * 1e12 * ranks) / 3600
        estimates.append(StageEstimate(number, len(rows), len(steps), tokens, answers, trained, memory / 1e9, hours))
    return estimates
