"""Runs a packed model's encoder and adapters on ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from trainers.answering.spans import Words
from trainers.answering.text import TextPreprocessor
from trainers.hashing import digest

BATCH_TOKENS = 512
MAX_THREADS = 8


class OnnxReader:
    """Implements `answering.experts.Reading` on ONNX Runtime.

    A batch holds only rows of equal length, so it needs no padding.
    """

    def __init__(
        self,
        graph: bytes,
        tokenizer: str,
        wording: TextPreprocessor,
        arrays: Mapping[str, np.ndarray],
    ) -> None:
        self.session, self.wording = _session(graph), wording
        self.tokenizer = Tokenizer.from_str(tokenizer)
        self.tokenizer.encode_special_tokens = True
        inputs = {each.name: each.shape for each in self.session.get_inputs() if each.name != "ids"}
        self.no_adapter = {
            name: np.zeros([size if isinstance(size, int) else 1 for size in shape], np.float32)
            for name, shape in inputs.items()
        }
        self.adapters: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for key, array in arrays.items():
            adapter, _, name = key.rpartition("/")
            if name in inputs:
                self.adapters[adapter][name] = array
        self._encodings: dict[str, Any] = {}
        self._features: dict[tuple[str, str], np.ndarray] = {}
        """Features of the latest texts by (adapter, text), because ranking needs them again."""

    def frozen(self, texts: Sequence[str]) -> np.ndarray:
        return self._embed(texts, "")

    def merged(self, texts: Sequence[str]) -> np.ndarray:
        return self._embed(texts, "mean")

    def adapted(
        self, task: str, texts: Sequence[str], words: Words
    ) -> tuple[np.ndarray, np.ndarray]:
        key = digest(task)
        states = self._run(words.tokens, f"{key}/slot_adapter", "states")
        firsts = [row[indices] for row, indices in zip(states, words.firsts, strict=True)]
        return self._embed(texts, f"{key}/adapter"), np.concatenate(firsts or [np.empty(0)])

    def words(self, rows: Sequence[Sequence[str]]) -> Words:
        return Words.of(rows, self.tokenizer, self.wording)

    def shortened(self, texts: Sequence[str]) -> list[bool]:
        return [bool(encoding.overflowing) for encoding in self._encode(texts)]

    def _encode(self, texts: Sequence[str]) -> list[Any]:
        """Tokenize the texts, unless they are all in the latest batch."""
        if not all(text in self._encodings for text in texts):
            encodings = self.tokenizer.encode_batch_fast(self.wording(texts))
            self._encodings, self._features = dict(zip(texts, encodings, strict=True)), {}
        return [self._encodings[text] for text in texts]

    def _embed(self, texts: Sequence[str], adapter: str) -> np.ndarray:
        """Return the texts' features through an adapter, or through none if it does not exist."""
        self._encode(texts)
        adapter = adapter if adapter in self.adapters else ""
        new = [text for text in dict.fromkeys(texts) if (adapter, text) not in self._features]
        found = self._run([self._encodings[text].ids or [0] for text in new], adapter, "features")
        self._features |= {(adapter, t): row[0] for t, row in zip(new, found, strict=True)}
        return np.array([self._features[adapter, text] for text in texts])

    def _run(self, rows: Sequence[Sequence[int]], adapter: str, output: str) -> list[np.ndarray]:
        """Run the graph on rows of token ids, and return the named output for each row."""
        weights, by_length = self.adapters.get(adapter, self.no_adapter), defaultdict(list)
        for index, row in enumerate(rows):
            by_length[len(row)].append(index)
        found: dict[int, np.ndarray] = {}
        for length, indices in by_length.items():
            size = max(1, BATCH_TOKENS // length)
            for batch in (indices[start : start + size] for start in range(0, len(indices), size)):
                ids = np.array([rows[index] for index in batch], np.int64)
                [result] = self.session.run([output], {"ids": ids, **weights})
                found |= zip(batch, result.reshape(len(batch), -1, result.shape[-1]), strict=True)
        return [found[index] for index in range(len(rows))]


def _session(graph: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it must be set before the import
    import onnxruntime

    options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    options.intra_op_num_threads = (
        int(threads) if threads.isdecimal() else min(cores or 1, MAX_THREADS)
    )
    # Idle threads must not spin, because NumPy needs the cores between two runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    slow = ["SkipLayerNormFusion"]  # the fused kernel is slower than the two that it replaces
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow
    )
