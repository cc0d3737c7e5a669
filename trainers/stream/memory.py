"""The memory of a process that runs stream after stream."""

import ctypes
import gc
import os
import platform
from functools import cache
from typing import Any

KERNELS_KEPT = 32
TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
"""The numbers of two of glibc's `mallopt` parameters."""


def set_up_memory() -> None:
    """Call it before the first matrix product.

    oneDNN would keep a kernel and its buffers for each of 1,024 shapes, over a gigabyte, though a
    packed batch's shape seldom comes again. And glibc gives large tensors back to the system at
    once, so that each step faults in its pages again: it is to keep those of up to 32 MB, its most.
    """
    for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(name, str(KERNELS_KEPT))
    if library := _glibc():
        library.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(TRIM_THRESHOLD, 2**29)


def release_memory() -> None:
    """Give back what a stream that has ended still holds."""
    import torch

    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if library := _glibc():
        library.malloc_trim(0)


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
