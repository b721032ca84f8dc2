"""Reloads the saved model without DeepSpeed, and compares it with the one that was trained."""

import json
from pathlib import Path

import torch
import transformers

from slideseek.configs.errors import SlideSeekError
from slideseek.models.pathchat import PathChatModel, PathChatProcessor
from slideseek.models.pictures import open_rgb
from slideseek.models.pretrained import choose_device, load_strictly
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.preparation import Prepared

PROBE_FILE = "probe.json"


@torch.inference_mode()
def verify(job: TrainJob) -> float:
    """Return the mean difference in the loss of each answer token of one sample."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    probe = json.loads((job.work / PROBE_FILE).read_bytes())
    row, device = Prepared(job.prepared, job.settings).row(probe["row"]), choose_device(None)
    model = load_strictly(PathChatModel, str(job.candidate), dtype="auto", device_map=device).eval()
    images = [open_rgb(Path(path)) for path in row["images"]]
    tiles = PathChatProcessor.from_pretrained(job.candidate).image_processor.preprocess(images) if images else None
    ids, supervised = torch.tensor(row["ids"], device=device), torch.tensor(row["supervised"], device=device)
    logits = model(ids.unsqueeze(0), tiles["pixel_values"].to(device) if tiles else None).logits[0, :-1]
    losses = torch.nn.functional.cross_entropy(logits[supervised[1:]].float(), ids[supervised], reduction="none").cpu()
    trained = torch.tensor(probe["losses"])
    difference = float((losses - trained).abs().mean())
    # bfloat16 keeps three digits, and the two runs add up in different orders.
    if not difference <= (1e-3 if model.dtype == torch.float32 else 0.05 + 0.03 * float(trained.mean())):
        raise SlideSeekError(
            f"the saved model differs from the trained one by {difference:.3g} in loss, so it was not kept"
        )
    return difference
