"""`pack`, which converts a `modular` model to a small ONNX model that can only predict."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from everlearn.runtime import PackedModel
from everlearn.runtime.folder import PART_FILE, PackedManifest, Part
from trainers.answering.answers import Answering
from trainers.errors import InputError
from trainers.hashing import derive_rng
from trainers.methods.abilities import Packable
from trainers.methods.registry import find_method
from trainers.store.folder import LOCK, Folder
from trainers.store.manifest import PACKED, Location
from trainers.store.model import Model
from trainers.store.storage import Store
from trainers.training import sample

LEAST_AGREEMENT = 97.0
"""The percentage of probes that must get the original model's answer."""
CONFIDENCE_TOLERANCE = 0.05
PROBES, CALIBRATION_ROWS = 1000, 500
_PACKED_FILE = re.compile(
    rf"({PART_FILE.pattern}|{re.escape(PACKED)}|{LOCK}\.lock)(\..+\.partial)?"
)
"""Matches the names of the files that packing writes."""
Parts = dict[Part, bytes]


@dataclass
class Packed:
    """The result of `pack`."""

    model: str
    """The path of the packed model."""
    precision: str
    agreement: float
    """The percentage of probes that get the original's task, intent, slots and confidence."""
    probes: int
    """The number of utterances on which the two models were compared."""
    megabytes: float
    notes: list[str]


def pack(model_dir: Location, out_dir: Location, *, precision: str = "auto") -> Packed:
    """Write a packed copy of a `modular` model to `out_dir`.

    The precision `auto` chooses int8, or float32 if int8 agrees too rarely with the original.
    """
    if precision not in ("auto", "int8", "float32"):
        raise InputError(f"The precision must be auto, int8 or float32, not {precision!r}.")
    name, out = Folder(model_dir).manifest().method, Path(out_dir).expanduser().resolve()
    if ":" in name or not issubclass(find_method(name), Packable):
        raise InputError(
            f"Only a modular model can be packed. `everlearn serve` takes this {name}."
        )
    _check_writable(out)
    model, notes = Model.load(model_dir), list[str]()
    texts = [row.text for rows in model.kept_rows().values() for row in rows]
    if not texts:
        raise InputError("This model was logged without its rows. Pack what `export` gives.")
    rng = derive_rng(0, "", "packing")
    probes, calibration = _make_probes(texts, rng), sample(texts, CALIBRATION_ROWS, rng)
    for choice in ("int8", "float32") if precision == "auto" else [precision]:
        manifest, parts = _build_parts(model, calibration if choice == "int8" else None)
        agreement = _agreement(model, PackedModel(manifest, parts.__getitem__), probes)
        if agreement >= LEAST_AGREEMENT or choice == precision == "int8":
            _write(out, manifest, parts)
            size = sum(map(len, parts.values())) / 1e6
            return Packed(str(out), choice, agreement, len(probes), size, notes)
        notes.append(f"In {choice}, it agrees with the original on only {agreement:.1f}%.")
    raise InputError(f"This model cannot be packed. {' '.join(notes)}")


def _build_parts(model: Model, calibration: Sequence[str] | None) -> tuple[PackedManifest, Parts]:
    """Build the manifest and the files, in int8 if there are `calibration` texts."""
    from trainers.store.onnx_graph import adapter_inputs, export_graph

    assert isinstance(model.method, Packable)
    reader, experts, adapters = model.method.export_parts()
    arrays = experts.arrays()
    if "router/anchors" in arrays:  # they are a subset of the tasks' anchors: store indices
        indices = {row.tobytes(): index for index, row in enumerate(experts.anchors()[0])}
        arrays["router/rows"] = np.array(
            [indices[r.tobytes()] for r in arrays.pop("router/anchors")]
        )
    weights = {
        f"{k}/{n}": w for k, each in adapters.items() for n, w in adapter_inputs(each).items()
    }
    if calibration:  # the heads' weights stay in float32, because their terms nearly cancel
        halved = weights | {name: each for name, each in arrays.items() if "anchors" in name}
        weights = {name: each.astype(np.float16) for name, each in halved.items()}
    stored = {name: np.ascontiguousarray(each) for name, each in (arrays | weights).items()}
    observed = (lambda: model.predict(calibration)) if calibration else None
    parts: Parts = {
        "encoder.onnx": export_graph(reader, observed),
        "tokenizer.json": reader.encoder.bare_tokenizer.to_str().encode(),
        "arrays.safetensors": safetensors.numpy.save(stored),
    }
    manifest = PackedManifest(
        precision="int8" if calibration else "float32",
        model=model.manifest.model_copy(update={"files": {}, "answers_only": True}),
        wording=reader.encoder.wording,
        intents={task: expert.intents for task, expert in experts.tasks.items()},
        slot_types=experts.slot_types(),
        parts={name: hashlib.sha256(content).hexdigest() for name, content in parts.items()},
    )
    return manifest, parts


def _make_probes(texts: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Sample training texts and drop a word from each, since unchanged ones would be too easy."""
    probes = []
    for text in sample(texts, PROBES, rng):
        if len(words := text.split()) > 2:
            del words[rng.integers(len(words))]
        probes.append(" ".join(words))
    return probes


def _agreement(original: Answering, packed: Answering, texts: Sequence[str]) -> float:
    """Return the percentage of the texts on which the two models give the same answer."""
    pairs = zip(original.predict(texts), packed.predict(texts), strict=True)
    same = [
        (a.task, a.intent, a.slots) == (b.task, b.intent, b.slots)
        and abs(a.confidence - b.confidence) <= CONFIDENCE_TOLERANCE
        for a, b in pairs
    ]
    return 100 * sum(same) / len(same)


def _check_writable(out: Path) -> None:
    try:
        names = [entry.name for entry in out.iterdir()] if out.exists() else []
    except OSError as error:
        raise InputError(f"Cannot keep a model in {out}: {error.strerror}.") from error
    if PACKED not in names and not all(map(_PACKED_FILE.fullmatch, names)):
        raise InputError(f"{out} holds other files, and no packed model. Name a new folder.")


def _write(out: Path, manifest: PackedManifest, parts: Parts) -> None:
    """Write the parts, then the manifest, and then delete the parts of any earlier model."""
    store, kept = Store(str(out)), {PACKED, f"{LOCK}.lock", *map(manifest.file, parts)}
    with store.lock(LOCK):
        for part, content in parts.items():
            store.write(manifest.file(part), content)
        store.write(PACKED, manifest.model_dump_json(indent=1).encode())
        for name in set(filter(_PACKED_FILE.fullmatch, store.names())) - kept:
            store.delete(name)
