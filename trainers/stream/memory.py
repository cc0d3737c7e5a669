"""Memory settings for a process that runs many streams one after another."""

import ctypes
import gc
import os
import platform
from functools import cache
from typing import Any

KERNELS_KEPT = 32
TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
"""The numeric ids of two parameters of glibc's `mallopt`."""


def set_up_memory() -> None:
    """Tune oneDNN's kernel cache and glibc's allocator. Call it before the first matrix product.

    By default, oneDNN keeps a kernel and its buffers for each of 1,024 shapes. That takes much
    memory for little gain, because packed batches rarely repeat a shape.

    By default, glibc returns large blocks to the system at once, so every step has to page them in
    again. Here it keeps blocks of up to 32 MB, which is the most that it allows.
    """
    for name in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(name, str(KERNELS_KEPT))
    if library := _glibc():
        library.mallopt(MMAP_THRESHOLD, 32 * 2**20)
        library.mallopt(TRIM_THRESHOLD, 2**29)


def release_memory() -> None:
    """Return the memory of a finished stream to the system."""
    import torch

    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if library := _glibc():
        library.malloc_trim(0)


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
