"""Makes Ctrl-C and SIGTERM end a command, whatever code is running when they arrive."""

import signal
import sys
from types import FrameType
from typing import Any

DELAY_SECONDS = 0.01


def handle_interrupts() -> None:
    """Treat SIGTERM as Ctrl-C, and raise again any interrupt that Python would ignore."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _interrupt_later


def interrupt_is_pending() -> bool:
    """Return whether an interrupt is scheduled to be raised again, and cancel it."""
    return signal.getsignal(signal.SIGALRM) is _interrupt and any(
        signal.setitimer(signal.ITIMER_REAL, 0)
    )


def _interrupt_later(unraisable: Any) -> None:
    """Schedule an ignored `KeyboardInterrupt` to be raised again after a short delay.

    Python ignores exceptions in `__del__` methods and similar callbacks, and passes them here.
    """
    if isinstance(unraisable.exc_value, KeyboardInterrupt):
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, DELAY_SECONDS)
    else:
        sys.__unraisablehook__(unraisable)


def _interrupt(number: int, frame: FrameType | None) -> None:
    if frame and frame.f_code is _interrupt_later.__code__:  # raised there, it would be lost
        signal.setitimer(signal.ITIMER_REAL, DELAY_SECONDS)
    else:
        raise KeyboardInterrupt
