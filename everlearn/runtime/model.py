"""A packed model, which runs `modular`'s router, heads and taggers on the ONNX encoder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from everlearn.runtime.encoder import OnnxReader
from everlearn.runtime.folder import PackedManifest, Part, read_manifest, read_part
from trainers.answering.answers import Answering, Serving
from trainers.answering.experts import Experts
from trainers.errors import InputError, summarise
from trainers.hashing import digest
from trainers.store.manifest import PACKED, Location, damaged


class PackedModel(Answering):
    """A model that `everlearn pack` wrote. It can only predict, and needs no torch."""

    batch = 2048

    def __init__(self, packed: PackedManifest, read: Callable[[Part], bytes]) -> None:
        """Build the model from its manifest. `read` returns the content of a part."""
        super().__init__(packed.model)
        arrays = safetensors.numpy.load(read("arrays.safetensors"))
        for name, array in arrays.items():
            arrays[name] = array.astype(np.float32) if array.dtype == np.float16 else array
        if "router/rows" in arrays:  # the router's anchors are stored as indices into the tasks'
            frozen = [arrays[f"{digest(task)}/frozen/anchors"] for task in sorted(packed.intents)]
            arrays["router/anchors"] = np.concatenate(frozen)[arrays["router/rows"]]
        tokenizer, settings = read("tokenizer.json").decode(), packed.model.settings
        reader = OnnxReader(read("encoder.onnx"), tokenizer, packed.wording, arrays)
        self.experts = Experts(reader, self.target, settings["sharpness"], settings["ridge"])
        self.experts.restore(arrays, packed.intents, packed.slot_types)

    @classmethod
    def load(cls, path: Location) -> Self:
        """Open a folder that `everlearn pack` wrote."""
        folder = Path(path).expanduser().resolve()
        while True:
            packed = read_manifest(folder)
            try:
                return cls(packed, partial(read_part, folder, packed))
            except InputError:
                if read_manifest(folder) == packed:  # if it was replaced meanwhile, try again
                    raise
            except (KeyError, ValueError) as error:
                raise damaged(
                    folder, PACKED, f"does not fit its parts ({summarise(error)})"
                ) from error

    @property
    def serving(self) -> Serving:
        return self.experts
