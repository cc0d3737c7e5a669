"""The specification of a stream, and the digests that identify it."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import trainers
from trainers.data.task import Target, Task
from trainers.errors import InputError
from trainers.hashing import digest, syntax_digest
from trainers.options import Options, Precision, ProtocolName


class StreamSpec(Options):
    """Everything that determines a stream's result. Equal specs have the same `key`."""

    method: str
    """A registered name, `file.py:name` or `module:name`."""
    settings: dict[str, Any]
    """Every setting of the method, with the preset and defaults filled in."""
    target: Target
    order: tuple[str, ...]
    """Task names, in learning order."""
    data: dict[str, str]
    """Each task's digest."""
    seed: int
    test: bool
    """Whether test data is scored. It is off for streams that are used to choose settings."""
    revision: str
    """The backbone's commit, or the digest of its folder."""
    code: str
    """The digest of the training code, a user's method included."""
    precision: Precision = "float32"
    """The precision of the backbone's matrix products."""
    protocol: ProtocolName = "task"
    salt: str = ""
    """Any text that changes the key, so that an otherwise equal stream is run again."""

    @cached_property
    def key(self) -> str:
        """The spec's digest. It covers a user's method by name and code, not by file path."""
        return digest(self.model_dump(mode="json") | {"method": self.method.rpartition(":")[2]})

    def __hash__(self) -> int:
        return hash(self.key)


def make_spec(
    method: str,
    tasks: Sequence[Task],
    *,
    target: Target = "intent",
    preset: str = "small",
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    test: bool = True,
    precision: Precision = "float32",
    protocol: ProtocolName = "task",
    salt: str = "",
) -> StreamSpec:
    """Build the spec for learning `tasks` in the given order, or raise `InputError`."""
    from trainers.methods.presets import resolve_settings  # these import torch
    from trainers.methods.registry import find_method
    from trainers.models.backbone import Backbone

    kind = find_method(method)
    if kind.needs_task and protocol != "task":
        raise InputError(
            f"{kind.name} needs each utterance's task, and has no way to find it, so it cannot "
            f"run under --protocol {protocol}."
        )
    settings = resolve_settings(kind, preset, target, overrides or {})
    backbone = Backbone.find(settings.backbone)
    kind.check(settings, backbone)
    return StreamSpec(
        method=method if ":" in method else kind.name,
        settings={**settings.model_dump(mode="json"), "backbone": backbone.name},
        target=target,
        order=tuple(task.name for task in tasks),
        data={task.name: task.digest for task in tasks},
        seed=seed,
        test=test,
        revision=backbone.revision,
        code=code_digest(kind),
        precision=precision,
        protocol=protocol,
        salt=salt,
    )


def code_digest(method: type) -> str:
    """Return the digest of the code that a method runs: `trainers`, and a user's own method."""
    from trainers.methods.registry import plugin_digest

    return digest(source_digest(), plugin_digest(method))


@cache
def source_digest() -> str:
    """Return the digest of the code in `trainers` and of the torch and transformers versions.

    The readers of users' files are left out, since a spec has the digests of the rows themselves.
    """
    root = Path(trainers.__file__).parent
    files = sorted(set(root.rglob("*.py")) - set(root.glob("data/files/**/*.py")))
    libraries = [version(name).partition("+")[0] for name in ("torch", "transformers")]
    return digest(syntax_digest(file.read_text("utf-8") for file in files), libraries)
