"""Starts the ranks, and follows their log."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch

from slideseek.configs.errors import InputError, SlideSeekError
from slideseek.configs.training import TrainSettings
from slideseek.tasks.files import temporary_name
from slideseek.tasks.training.checkpoints import check_checkpoint
from slideseek.tasks.training.job import TrainJob

_RANK_MODULE = "slideseek.tasks.training.rank"
# Left alone, glibc returns every large tensor's memory to the system, and faulting it back costs a third of a step.
_KEEP_FREED_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736:glibc.malloc.hugetlb=1"


def devices_per_node(settings: TrainSettings) -> int:
    return settings.devices or torch.cuda.device_count() or 1


def read_log(job: TrainJob) -> list[dict[str, Any]]:
    """Return the steps that a resumed run will not do again, and cut the log back to them."""
    ranks = devices_per_node(job.settings) * job.settings.nodes
    done = {}
    for stage in (1, 2):
        finished = (job.work / f"stage{stage}.safetensors").exists()
        done[stage] = (
            sys.maxsize if finished else (check_checkpoint(job.work / f"stage{stage}", ranks) or {}).get("step", 0)
        )
    lines = job.log.read_text().splitlines(keepends=True) if job.log.exists() else []
    records = [json.loads(line) for line in lines if line.endswith("\n")]
    records = [record for record in records if record["step"] <= done[record["stage"]]]
    job.log.write_text("".join(json.dumps(record) + "\n" for record in records))
    return records


def run_ranks(job: TrainJob) -> Iterator[dict[str, Any]]:
    """Yield each new step's record. When one rank fails, the others are stopped."""
    output = job.out / "ranks.log"
    with ExitStack() as running, output.open("w") as sink, job.log.open() as log:
        log.seek(0, os.SEEK_END)
        processes = []
        for command, environment in _commands(job):
            process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=sink, stderr=sink)
            processes.append(running.enter_context(process))
            running.callback(process.terminate)
        pending = ""
        while True:
            statuses = [process.poll() for process in processes]
            *lines, pending = (pending + log.read()).split("\n")
            yield from map(json.loads, lines)
            if any(statuses) or None not in statuses:
                break
            time.sleep(0.2)
    if status := next(filter(None, statuses), None):
        errors = [line for line in output.read_text(errors="replace").splitlines() if "Error" in line]
        cause = errors[-1].removeprefix("Error: ") if errors else f"a rank ended with status {status}"
        raise (InputError if status == 2 else SlideSeekError)(f"training stopped: {cause}. See {output}")


def _commands(job: TrainJob) -> Iterator[tuple[list[str], dict[str, str]]]:
    settings, devices = job.settings, devices_per_node(job.settings)
    job_file = job.work / "job.json"
    job_file.write_text(job.model_dump_json())
    environment = dict(os.environ)
    if not settings.launcher and not torch.cuda.is_available():
        environment |= {"DS_ACCELERATOR": "cpu", "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // devices))}
        environment.setdefault("GLIBC_TUNABLES", _KEEP_FREED_MEMORY)
    if settings.launcher:
        meeting = settings.rendezvous or f"{socket.gethostname()}:29400"
        torchrun = [f"--nnodes={settings.nodes}", f"--nproc-per-node={devices}", "--rdzv-backend=c10d"]
        torchrun += [f"--rdzv-endpoint={meeting}", f"--rdzv-id={job.key}", "-m", _RANK_MODULE, str(job_file)]
        yield [*settings.launcher, sys.executable, "-m", "torch.distributed.run", *torchrun], environment
        return
    if settings.nodes > 1:
        raise InputError("several nodes need a `launcher`, such as [srun, --ntasks-per-node=1]")
    if 0 < torch.cuda.device_count() < devices:
        raise InputError(f"{devices} devices were asked for, but this machine has {torch.cuda.device_count()} GPU(s)")
    # Ranks on one machine meet through a file and talk over loopback, so no port opens to the network.
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback, "WORLD_SIZE": str(devices)}
    environment["SLIDESEEK_RENDEZVOUS"] = temporary_name(job.work / "rendezvous").as_uri()
    for rank in map(str, range(devices)):
        yield (
            [sys.executable, "-P", "-m", _RANK_MODULE, str(job_file)],
            environment | {"RANK": rank, "LOCAL_RANK": rank},
        )
