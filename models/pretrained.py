"""Loading from the Hugging Face hub or a folder, strictly and with errors that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pickle import UnpicklingError
from typing import Any

import torch
from huggingface_hub.errors import GatedRepoError
from safetensors import SafetensorError

from slideseek.configs.errors import InputError


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, ImportError, UnpicklingError, SafetensorError) as error:
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise InputError(
                f"{name} is gated. Ask for access at https://huggingface.co/{name}, then put your token in HF_TOKEN"
            ) from None
        raise InputError(f"cannot load the model {name}: {str(error).strip().splitlines()[0][:400]}") from None


def load_strictly(loader: Any, name: str, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """transformers only warns when it leaves a weight random, or ignores one that the checkpoint has."""
    with loading(name):
        model, report = loader.from_pretrained(name, output_loading_info=True, **options)
    for fault in ("missing", "unexpected", "mismatched"):
        if keys := sorted(str(key) for key in report.get(f"{fault}_keys", ()) if not str(key).startswith(unused)):
            raise InputError(f"{name} has {len(keys)} {fault} weight(s), such as {', '.join(keys[:3])}")
    return model


def choose_device(device: str | None) -> torch.device:
    if device and device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"the device {device} was asked for, but this machine has no GPU that torch can use")
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def choose_dtype(dtype: str, device: torch.device) -> torch.dtype:
    if dtype != "auto":
        chosen: torch.dtype = getattr(torch, dtype)
        return chosen
    # A CPU without bfloat16 instructions emulates them many times slower than float32.
    fast = torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32
