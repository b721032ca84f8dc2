"""DeepSpeed ZeRO-3 around the packed model."""

from collections.abc import Iterable
from typing import Any

import deepspeed
import torch
import torch.distributed as distributed
from torch import Tensor

from slideseek.configs.training import StageSettings, TrainSettings
from slideseek.models.pathchat import PathChatModel
from slideseek.tasks.training.packed import Pack, PackedModel

_RESIDENT_PARAMETERS = 500_000_000  # a model this small stays gathered between uses, which saves most of ZeRO's cost


def with_lora(model: PathChatModel, rank: int) -> Any:
    """Add LoRA weights to the LLM in place; return the wrapper that can merge them."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return get_peft_model(model.language_model, config, autocast_adapter_dtype=False)


class Engine:
    """Stage 1 trains the pooler and projector. Stage 2 trains the LLM, or its LoRA weights, too."""

    def __init__(self, model: PathChatModel, number: int, stage: StageSettings, settings: TrainSettings) -> None:
        model.encoder.requires_grad_(False).eval()
        self.module = module = PackedModel(model)
        model.language_model.requires_grad_(number == 2)
        if number == 2 and stage.lora_rank:
            with_lora(model, stage.lora_rank)
        if settings.gradient_checkpointing:
            # ZeRO-3 releases weights after use, which the non-reentrant kind takes for a change of shape.
            model.language_model.gradient_checkpointing_enable({"use_reentrant": True})
        adapter = [*model.pooler.parameters(), *model.projector.parameters()]
        llm = [parameter for parameter in model.language_model.parameters() if parameter.requires_grad]
        self._peak_rates = [stage.adapter_learning_rate or stage.learning_rate, stage.learning_rate]
        optimiser = torch.optim.AdamW(
            [{"params": group} for group in (adapter, llm) if group],
            betas=stage.adam_betas,
            eps=stage.adam_epsilon,
            weight_decay=stage.weight_decay,
            fused=True,
        )
        size = sum(parameter.numel() for parameter in module.parameters())
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "gradient_accumulation_steps": 1,
            "gradient_clipping": stage.max_gradient_norm,
            "bf16": {"enabled": adapter[0].dtype == torch.bfloat16},
            "zero_optimization": {
                "stage": 3,
                "overlap_comm": adapter[0].is_cuda,
                "reduce_bucket_size": min(size, 200_000_000),
                "stage3_param_persistence_threshold": size if size <= _RESIDENT_PARAMETERS else 100_000,
            },
        }
        self.deepspeed = deepspeed.initialize(model=module, optimizer=optimiser, config=config)[0]

    def step(self, packs: Iterable[tuple[Pack, float]], passes: int, answer_tokens: int, rate: float) -> float:
        """Take one step on packs with weights of 1 or 0; return the mean loss over all ranks' answer tokens."""
        engine, total = self.deepspeed, torch.zeros((), device=self.deepspeed.device)
        engine.train()
        for group, peak in zip(engine.optimizer.param_groups, self._peak_rates, strict=False):
            group["lr"] = peak * rate
        for number, (pack, weight) in enumerate(packs, start=1):
            engine.set_gradient_accumulation_boundary(number == passes)
            # Dividing by the whole step's tokens makes the gradient the same however the step is split up.
            loss = engine(pack).sum() * weight / answer_tokens
            engine.backward(loss * distributed.get_world_size())  # DeepSpeed averages over ranks
            engine.step()
            total += loss.detach()
        distributed.all_reduce(total)
        return float(total)

    @torch.no_grad()
    def losses(self, pack: Pack) -> Tensor:
        self.deepspeed.eval()
        losses: Tensor = self.deepspeed(pack)
        return losses

    def trained_weights(self) -> dict[str, Tensor]:
        """Gather them one at a time. Every rank must call this, and only rank 0 gets them."""
        weights = {}
        for name, parameter in self.module.named_parameters():
            if parameter.requires_grad:
                with deepspeed.zero.GatheredParameters(parameter):
                    if distributed.get_rank() == 0:
                        weights[name] = parameter.detach().cpu().clone()
        return weights
