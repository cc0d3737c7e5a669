"""Finding the GPUs that the installed PyTorch can use.

`torch.cuda.device_count` also counts those that it cannot.
"""

import os
import re
import socket
import warnings

from trainers.errors import InputError


def usable_gpus() -> list[int]:
    """Return the indices of the usable GPUs, without allocating memory on them."""
    return [index for index, problem in enumerate(_problem_of_each_gpu()) if not problem]


def visible_devices() -> list[str]:
    """The usable GPUs, by the names that `CUDA_VISIBLE_DEVICES` takes."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [names.split(",")[index].strip() if names else str(index) for index in usable_gpus()]


def problems() -> list[str]:
    """Return the distinct reasons why the other GPUs cannot be used."""
    return list(dict.fromkeys(filter(None, _problem_of_each_gpu())))


def require_gpu() -> int:
    """The index of the first usable GPU. If there is none, `InputError` says why."""
    if found := usable_gpus():
        return found[0]
    raise _refusal(_problem(0))


def select() -> str:
    """Make the first usable GPU the current one, try it, and return its name as a device."""
    import torch

    index = require_gpu()
    try:
        torch.cuda.set_device(index)
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:  # the card may be full, faulty, or reserved for another process
        raise _refusal(_first_sentence(error)) from error
    return "cuda"


def _problem_of_each_gpu() -> list[str | None]:
    """The problem of each card, or None if it has none."""
    import torch

    with warnings.catch_warnings(action="ignore"):  # torch's warnings repeat these causes
        return [_problem(index) for index in range(torch.cuda.device_count())]


def _problem(index: int) -> str | None:
    import torch

    try:
        torch.cuda.init()
        major, minor = torch.cuda.get_device_capability(index)
    except (RuntimeError, AssertionError) as error:
        return _first_sentence(error)
    built = torch.cuda.get_arch_list()
    if torch.version.hip or not built or any(_runs_on(code, major, minor) for code in built):
        return None
    name = torch.cuda.get_device_name(index)
    return f"{name} is sm_{major}{minor}, and this PyTorch was built for {', '.join(built)}."


def _runs_on(code: str, major: int, minor: int) -> bool:
    """Whether code that was compiled for the architecture `code` runs on a GPU.

    Machine code (sm_86) runs on later GPUs of the same major version, and PTX (compute_86) on all
    later ones.
    """
    kind, _, version = code.partition("_")
    built_for = divmod(int(version.rstrip("af")), 10)
    return built_for <= (major, minor) and (kind == "compute" or built_for[0] == major)


def _first_sentence(error: Exception) -> str:
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".") + "."


def _refusal(cause: str | None) -> InputError:
    return InputError(
        f"PyTorch cannot use a GPU on {socket.gethostname()}: {cause} "
        "For the CPU, give --gpus-per-stream 0, or --device cpu."
    )
