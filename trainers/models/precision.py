"""The number format of a backbone's matrix products. Everything else is in float32."""

from functools import cache

import torch

from trainers.errors import unknown
from trainers.options import Precision

DTYPES: dict[str, torch.dtype] = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def resolve_precision(wanted: str, device: str) -> Precision:
    """Resolve `auto` to bfloat16 if the device supports it natively, and otherwise to float32."""
    if wanted not in ("auto", *DTYPES):
        raise unknown("precision", wanted, ("auto", *DTYPES))
    low = has_bfloat16(torch.device(device)) if wanted == "auto" else wanted == "bfloat16"
    return "bfloat16" if low else "float32"


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    native = torch.cpu._is_avx512_bf16_supported()
    return native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def rounded(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Round a tensor to `dtype`, for use in a matrix product.

    A CPU without bfloat16 instructions is very slow in that format. There, the rounded values are
    returned in float32, which gives the same arithmetic.
    """
    low = tensor.to(dtype)
    return low if dtype != torch.bfloat16 or _is_native(tensor.device) else low.float()


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """A bfloat16 autocast context, which is disabled unless it is wanted and supported."""
    enabled = dtype == torch.bfloat16 and _is_native(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def _is_native(device: torch.device) -> bool:
    """Whether to compute in bfloat16. On a GPU that lacks it, torch converts by itself."""
    return device.type == "cuda" or has_bfloat16(device)
