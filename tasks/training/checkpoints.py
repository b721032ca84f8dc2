"""DeepSpeed checkpoints for resuming. One counts only after every rank has written its shard."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch.distributed as distributed

from slideseek.configs.errors import InputError
from slideseek.tasks.files import write_atomically

_MARKER = "complete.json"


def save_checkpoint(engine: Any, folder: Path, step: int) -> None:
    tag = f"step-{step}"
    engine.save_checkpoint(str(folder), tag, save_latest=False, exclude_frozen_parameters=True)
    distributed.barrier()
    if distributed.get_rank() == 0:
        shards = {file.name: file.stat().st_size for file in (folder / tag).iterdir()}
        record = {"tag": tag, "step": step, "ranks": distributed.get_world_size(), "shards": shards}
        write_atomically(folder / _MARKER, json.dumps(record).encode())
        for older in folder.glob("step-*"):
            if older.name != tag:
                shutil.rmtree(older)


def check_checkpoint(folder: Path, ranks: int) -> dict[str, Any] | None:
    """Return the last complete checkpoint's record; refuse one that these ranks cannot resume."""
    if not (folder / _MARKER).exists():
        return None
    record: dict[str, Any] = json.loads((folder / _MARKER).read_bytes())
    advice = f"or delete {folder} to start this stage again"
    if record["ranks"] != ranks:
        raise InputError(
            f"the checkpoint was made on {record['ranks']} rank(s), and this run has {ranks}. Use as many, {advice}"
        )
    for name, size in record["shards"].items():
        shard = folder / record["tag"] / name
        if not shard.exists() or shard.stat().st_size != size:
            raise InputError(f"the checkpoint's shard {name} is missing or cut short. Restore it, {advice}")
    return record


def resume(engine: Any, folder: Path) -> int:
    """Return the number of steps already done."""
    record = check_checkpoint(folder, distributed.get_world_size())
    if record is None:
        return 0
    # Frozen weights are not in the checkpoint; they come from the pretrained models again.
    engine.load_checkpoint(str(folder), record["tag"], load_module_strict=False, load_lr_scheduler_states=False)
    return int(record["step"])
