"""The device, the number type and the free memory. Imports torch only when it must ask it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from coupled.engine.records import EngineOptions
from coupled.errors import UserError

if TYPE_CHECKING:
    import torch

DTYPES = ("float32", "bfloat16", "float16")


def spin_briefly() -> None:
    """Call before torch is imported. By default its threads spin for milliseconds as they wait for each
    other, hundreds of times a step, so one core that is busy elsewhere stalls them all."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count()


def resolve_device(options: EngineOptions) -> str:
    if options.device not in ("auto", "cpu", "cuda"):
        raise UserError(f"engine.device must be auto, cpu or cuda, not {options.device!r}.")
    if options.device != "cpu" and gpu_count():
        return "cuda"
    if options.device == "cuda":
        raise UserError("engine.device is cuda, but torch sees no GPU.")
    return "cpu"


def resolve_dtype(options: EngineOptions) -> str:
    """A CPU gets float32: bfloat16 is several times slower on many, and its text depends on the batch."""
    if options.dtype in DTYPES:
        return options.dtype
    if options.dtype != "auto":
        raise UserError(f"engine.dtype must be auto or one of {', '.join(DTYPES)}, not {options.dtype!r}.")
    if resolve_device(options) == "cpu":
        return "float32"
    import torch

    return "bfloat16" if torch.cuda.get_device_capability()[0] >= 8 else "float16"


def free_bytes(device: "torch.device") -> int:
    if device.type == "cuda":
        import torch

        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    import psutil

    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


def out_of_memory(error: BaseException) -> bool:
    signs = "out of memory", "can't allocate memory", "cublas_status_alloc_failed"
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def _room_in_control_groups() -> list[int]:
    """What a container or a Slurm job leaves us. Cached files do not count, as they can be dropped."""
    room = []
    try:
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for group in (Path("/sys/fs/cgroup", part) for part in (own, *own.parents)):
            limit = (group / "memory.max").read_text().strip() if (group / "memory.max").exists() else "max"
            if limit != "max":
                use = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                room.append(int(limit) - int(use["anon"]))
    except (OSError, ValueError, KeyError):
        pass
    return room
