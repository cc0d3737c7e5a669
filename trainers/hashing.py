"""Digests and random seeds that are the same in every process and every task order."""

import ast
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np


def digest(*parts: object) -> str:
    """Return a 20-digit hexadecimal hash of JSON-serialisable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def syntax_digest(sources: Iterable[str]) -> str:
    """Return a digest of Python sources that ignores their comments, docstrings and layout."""
    return digest([_syntax(ast.parse(text)) for text in sources])


def _syntax(node: object) -> object:
    """Convert a syntax tree to JSON values.

    Empty fields are left out, because newer versions of Python add some.
    """
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return [type(node).__name__, {name: _syntax(value) for name, value in fields}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def derive_seed(seed: int, task: str, purpose: str) -> int:
    """Return a 60-bit seed for one purpose in one task. The task's position plays no part."""
    return int(digest(seed, task, purpose)[:15], 16)


def derive_rng(seed: int, task: str, purpose: str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, task, purpose))
