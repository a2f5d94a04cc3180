"""What differs between the CPU, CUDA and Apple's MPS: whether it is there, and its memory."""

import gc

import torch

from hybrid.errors import InputError
from hybrid.training.job import Compute

_NEEDS = {"cuda": "a CUDA build of torch and an NVIDIA GPU", "mps": "a Mac with Apple silicon"}


def check(compute: Compute) -> None:
    """Raise InputError unless this process can compute in that way."""
    kind = compute.device_kind
    if kind != "cpu" and not getattr(torch, kind).is_available():
        raise InputError(
            f"torch can't use the device {compute.device!r} here, which needs {_NEEDS[kind]}. "
            "Use cpu."
        )


def free_bytes(device: str) -> int:
    """Return how much more the device can hold. The CPU keeps no copy of the data, so has none."""
    match torch.device(device).type:
        case "cuda":
            unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            return int(torch.cuda.mem_get_info(device)[0] + unused)
        case "mps":
            return int(torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory())
    return 0


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether the device ran out of memory, perhaps within a plug-in."""
    if error is None:
        return False
    of_mps = isinstance(error, RuntimeError) and "MPS backend out of memory" in str(error)
    return isinstance(error, torch.OutOfMemoryError) or of_mps or is_out_of_memory(error.__cause__)


def release(device: str) -> None:
    """Give back the memory of tensors that are no longer used."""
    gc.collect()
    if (kind := torch.device(device).type) in _NEEDS:
        getattr(torch, kind).empty_cache()
