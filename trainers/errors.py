"""Errors that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or configuration. The message names the cause; the command line exits 2."""


class BackboneError(InputError):
    """A pretrained model cannot be used, so every stream that needs it would fail."""


class DivergedError(ArithmeticError):
    """Training produced a value that is not finite."""


class DamagedError(InputError):
    """A stored file is truncated or unreadable. The message names the file."""


class OutageError(OSError):
    """The disk is full or the storage stays unavailable, so other streams would fail too."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """Return the error for an unknown name, which suggests the most similar valid name."""
    names = {choice.lower(): choice for choice in valid}
    if not names:
        return InputError(f"Unknown {kind} {name!r}: there are none.")
    nearest = names[get_close_matches(name.lower(), names, n=1, cutoff=0)[0]]
    choices = f" Choose from: {', '.join(names.values())}." if 1 < len(names) <= 40 else ""
    return InputError(f"Unknown {kind} {name!r}. Did you mean {nearest!r}?{choices}")


def summarise(error: BaseException) -> str:
    """Return an exception's type and message as one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".strip(": ")
