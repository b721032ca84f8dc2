"""Training and inference beside plain transformers loops: `python -m benchmarks.model_speed [training] [inference]`."""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

from benchmarks import measuring
from benchmarks.measuring import SCRATCH, SHARED, print_header, print_row
from slideseek.configs.models import ModelSettings
from slideseek.configs.training import TrainSettings
from slideseek.models.interface import Request, user
from slideseek.models.local import LocalModel
from slideseek.models.pathchat.assembly import assemble_model, assemble_processor
from slideseek.models.pictures import load_picture, open_rgb
from slideseek.tasks.dataset import read_samples
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.launching import read_log, run_ranks
from slideseek.tasks.training.preparation import Prepared, prepare

# Each format's count in the paper, with its turns and the median words in an answer. The paper gives only the
# overall 4.8 turns a sample and 0.74 images a sample with an image; the rest are assumptions.
MIX = {
    "conversation": (238_983, 10, 25),
    "description": (163_342, 1, 90),
    "multiple_choice": (78_443, 1, 1),
    "free_response": (354_558, 5, 30),
    "text_only": (289_881, 4, 40),
    "guardrail": (8_034, 1, 11),
}
SAMPLES, BATCH, PLAIN_MICRO_BATCH = 48, 16, 4
WORDS = "the cells show nuclear atypia with glands in a fibrous stroma and there is no necrosis of tissue".split()


def mixed_data(folder: Path) -> Path:
    rng, images = np.random.default_rng(0), sorted((SHARED / "data/captions").glob("*.jpg"))
    shares = np.array([count for count, _, _ in MIX.values()])
    records = []
    for name in rng.choice(list(MIX), SAMPLES, p=shares / shares.sum()):
        _, turns, words = MIX[name]
        said = []
        for _ in range(1 + rng.poisson(turns - 1)):
            question, answer = (
                " ".join(rng.choice(WORDS, max(1, int(rng.lognormal(np.log(n), 0.5))))) for n in (12, words)
            )
            said += [{"from": "human", "value": question}, {"from": "gpt", "value": answer}]
        shown = [] if name == "text_only" else [str(images[rng.integers(len(images))])]
        said[0]["value"] = "<image>\n" * len(shown) + said[0]["value"]
        records.append({"image": shown, "conversations": said, "split": "train"})
    (folder / "mix.json").write_text(json.dumps(records))
    return folder / "mix.json"


class StepClock(TrainerCallback):
    def on_train_begin(self, *_, **__):
        self.started = time.perf_counter()

    def on_step_end(self, *_, **__):
        self.seconds = time.perf_counter() - self.started


def plain_training(job: TrainJob, processor) -> float:
    """Return the seconds that a Trainer takes, with padded batches, full logits and bfloat16 autocast."""
    model, data = assemble_model(job.settings.model, processor, torch.float32), Prepared(job.prepared, job.settings)
    model.encoder.requires_grad_(False)

    def collate(rows):
        ids, supervised = (
            torch.nn.utils.rnn.pad_sequence([torch.tensor(row[name]) for row in rows], batch_first=True)
            for name in ("ids", "supervised")
        )
        images = [open_rgb(Path(path)) for row in rows for path in row["images"]]
        mask = torch.arange(ids.shape[1]) < torch.tensor([row["length"] for row in rows])[:, None]
        tiles = processor.image_processor.preprocess(images) if images else {}
        return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(~supervised, -100), **tiles}

    options = TrainingArguments(
        str(job.out / "plain"),
        per_device_train_batch_size=PLAIN_MICRO_BATCH,
        gradient_accumulation_steps=BATCH // PLAIN_MICRO_BATCH,
        num_train_epochs=1,
        bf16=True,
        use_cpu=not torch.cuda.is_available(),
        remove_unused_columns=False,
        save_strategy="no",
        disable_tqdm=True,
    )
    clock = StepClock()
    Trainer(model, options, collate, [data.row(number) for number in range(SAMPLES)], callbacks=[clock]).train()
    return clock.seconds


def training_table() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        stages = {"stage1": {"epochs": 0}, "stage2": {"batch_size": BATCH, "epochs": 1}}
        settings = TrainSettings.from_profile("tiny", precision="bfloat16", devices=1, **stages)
        job, processor = (
            TrainJob(settings=settings, out=Path(scratch), key="benchmark"),
            assemble_processor(settings.model),
        )
        job.work.mkdir(parents=True)
        prepare(read_samples(mixed_data(job.out)), processor, settings, job.prepared, job.out / "left_out.csv")
        read_log(job)
        ours = sum(BATCH / record["samples_per_second"] for record in run_ranks(job))
        plain, tokens = plain_training(job, processor), Prepared(job.prepared, settings).lengths.mean()
    print_header("Tokens a sample", "Plain Trainer, samples/s", "`slideseek train`, samples/s")
    print_row(round(tokens), SAMPLES / plain, f"{SAMPLES / ours:.2f} ({plain / ours:.1f}x)")


@torch.inference_mode()
def inference_table() -> None:
    """Each model is asked to describe 32 patches in at most 48 tokens."""
    paths = sorted((SHARED / "data/patches").glob("*/*.jpeg"))[::80][:32]
    question, untrained = "Describe this image in detail.", SCRATCH / "untrained"
    architecture = TrainSettings.from_profile("tiny").model
    processor = assemble_processor(architecture)
    assemble_model(architecture, processor, torch.bfloat16).save_pretrained(untrained)
    processor.save_pretrained(untrained)
    print_header("Model", "One at a time, answers/s", "Batched, answers/s")
    for name, source in {
        "PathChat+ tiny": str(untrained),
        "SmolVLM-256M": "HuggingFaceTB/SmolVLM-256M-Instruct",
    }.items():
        local = LocalModel(ModelSettings(name=source))
        reader, started = local.processor, time.perf_counter()
        for path in paths:
            chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
            text = reader.apply_chat_template(chat, add_generation_prompt=True)
            inputs = reader(text=[text], images=[[open_rgb(path)]], add_special_tokens=False, return_tensors="pt")
            local.model.generate(**inputs.to(local.model.device, local.model.dtype), max_new_tokens=48, do_sample=False)
        plain, started = time.perf_counter() - started, time.perf_counter()
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(local.complete, [Request((user(load_picture(path), question),), 48) for path in paths]))
        ours = time.perf_counter() - started
        print_row(name, len(paths) / plain, f"{len(paths) / ours:.2f} ({plain / ours:.1f}x)")


if __name__ == "__main__":
    measuring.require_shared()
    for wanted in sys.argv[1:] or ["training", "inference"]:
        {"training": training_table, "inference": inference_table}[wanted]()
