"""One training process: `python -m slideseek.tasks.training.rank JOB_FILE`."""

import gc
import json
import os
import shutil
import sys
import threading
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch.distributed as distributed
import transformers
from safetensors.torch import load_file, save

from slideseek.configs.errors import InputError, SlideSeekError
from slideseek.models.pathchat import PathChatModel
from slideseek.models.pathchat.assembly import assemble_model, assemble_processor
from slideseek.models.pathchat.familiarity import Familiarity, signature
from slideseek.models.pretrained import choose_device, choose_dtype
from slideseek.tasks.files import temporary_name, write_atomically
from slideseek.tasks.training.engine import Engine, with_lora
from slideseek.tasks.training.features import PackBuilder
from slideseek.tasks.training.job import TrainJob
from slideseek.tasks.training.preparation import Prepared
from slideseek.tasks.training.stage import Stage
from slideseek.tasks.training.verification import PROBE_FILE

_FAMILIAR_TILES = 6000


class Rank:
    def __init__(self, job: TrainJob, device: torch.device) -> None:
        self._job, self._device, self._settings = job, device, job.settings
        self._data, self._processor = Prepared(job.prepared, job.settings), assemble_processor(job.settings.model)
        self._dtype = choose_dtype(job.settings.precision, device)
        self._stages = [number for number in (1, 2) if job.stage(number).epochs]

    def run(self) -> None:
        for number in self._stages:
            if not self._weights_file(number).exists():
                self._train(number)
                gc.collect()
        if distributed.get_rank() == 0:
            self._export()

    def _weights_file(self, number: int) -> Path:
        return self._job.work / f"stage{number}.safetensors"

    def _model_after(self, stages: list[int]) -> PathChatModel:
        """A plain model with no trace of DeepSpeed: the pretrained parts, and what these stages trained."""
        model = assemble_model(self._settings.model, self._processor, self._dtype, self._settings.seed)
        for number in stages:
            lora_rank = self._job.stage(number).lora_rank if number == 2 else 0
            lora = with_lora(model, lora_rank) if lora_rank else None
            if unexpected := model.load_state_dict(load_file(self._weights_file(number)), strict=False).unexpected_keys:
                raise SlideSeekError(f"stage {number} saved a weight that the model lacks: {unexpected[0]}")
            if lora:
                model.language_model = lora.merge_and_unload()
        model.to(self._device)
        return model

    def _builder(self, model: PathChatModel) -> PackBuilder:
        uses: Counter[str] = Counter()
        for number in self._stages:
            rows = self._data.table["image_keys"].take(self._data.rows_for(number, held_out=False))
            for _ in range(1 + (self._job.stage(number).epochs > 1)):
                uses.update(rows.combine_chunks().flatten().to_pylist())
        folder = self._job.work / "features"
        room = self._settings.feature_cache_gb * 1e9 - sum(file.stat().st_size for file in folder.glob("[!.]*"))
        reused = {key for key, count in uses.items() if count > 1}
        return PackBuilder(model, self._processor, self._data, folder, room / distributed.get_world_size(), reused)

    def _train(self, number: int) -> None:
        model = self._model_after(self._stages[: self._stages.index(number)])
        builder = self._builder(model)
        if number == 1:
            rows = self._data.rows_for(1, held_out=False)
            model.pooler.centre_on(builder.build(builder.load(rows[:: max(1, len(rows) // 48)].tolist())).features)
        engine = Engine(model, number, self._job.stage(number), self._settings)
        Stage(self._job, number, self._data, engine, builder).run()
        # The sample with the fewest tiles that has any, for the driver to run through the saved model.
        tiles = self._data.column("tiles")
        probe = int(np.where(tiles > 0, tiles, tiles.max() + 1).argmin())
        losses, weights = engine.losses(builder.build(builder.load([probe]))), engine.trained_weights()
        if distributed.get_rank() == 0:
            write_atomically(
                self._job.work / PROBE_FILE, json.dumps({"row": probe, "losses": losses.tolist()}).encode()
            )
            write_atomically(self._weights_file(number), save(weights))
            shutil.rmtree(self._job.work / f"stage{number}", ignore_errors=True)
        distributed.barrier()
        engine.deepspeed.destroy()

    def _export(self) -> None:
        model, folder = self._model_after(self._stages), temporary_name(self._job.candidate)
        model.train(False)
        model.save_pretrained(folder)
        self._processor.save_pretrained(folder)
        if familiarity := self._familiarity(self._builder(model)):
            familiarity.save(folder)
        shutil.rmtree(self._job.candidate, ignore_errors=True)
        folder.rename(self._job.candidate)

    def _familiarity(self, builder: PackBuilder) -> Familiarity | None:
        data, signatures, groups, seen = self._data, [], list[str](), set[str]()
        wanted = data.column("is_pathology") & ~data.column("held_out") & (data.column("tiles") > 0)
        for number in np.random.default_rng(self._settings.seed).permutation(np.flatnonzero(wanted)).tolist():
            row = data.row(number)
            if len(groups) >= _FAMILIAR_TILES:
                break
            if not seen.intersection(row["image_keys"]):
                seen.update(row["image_keys"])
                signatures.append(signature(builder.build(builder.load([number])).features).cpu())
                groups += [row["group"]] * len(signatures[-1])
        if not signatures:
            return None
        return Familiarity.fit(torch.cat(signatures), torch.from_numpy(np.unique(groups, return_inverse=True)[1]))


def _join(job: TrainJob) -> torch.device:
    import deepspeed

    device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.set_float32_matmul_precision("high" if job.settings.tf32 and device.type == "cuda" else "highest")
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(
        backend,
        os.environ.get("SLIDESEEK_RENDEZVOUS", "env://"),
        timedelta(minutes=job.settings.timeout_minutes),
        int(os.environ["WORLD_SIZE"]),
        int(os.environ["RANK"]),
    )
    # On a CPU, DeepSpeed would spend a minute compiling a shared-memory all-reduce that ZeRO-3 does not use.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed(backend, auto_mpi_discovery=False, verbose=False)
    return device


def _end_with_the_driver() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    if "SLIDESEEK_RENDEZVOUS" in os.environ:  # started by the driver itself, which holds the other end of stdin
        threading.Thread(target=_end_with_the_driver, daemon=True).start()
    transformers.logging.disable_progress_bar()
    job = TrainJob.model_validate_json(Path(sys.argv[1]).read_bytes())
    try:
        Rank(job, _join(job)).run()
    except SlideSeekError as error:
        print(f"Error: {error}", flush=True)
        os._exit(2 if isinstance(error, InputError) else 1)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
