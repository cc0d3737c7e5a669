"""The command line."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from everlearn.cli.interrupts import handle_interrupts, interrupt_is_pending
from orchestrator.launch import slurm

QUIET_HUB = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
"""Environment variables that turn off the Hugging Face Hub's usage reports."""


def main(program: Callable[[], int] | None = None) -> None:
    """Run the command line, or `program` in its place, and exit.

    The exit status is 0 on success, 2 for bad input, 130 after an interrupt and 1 otherwise.
    """
    handle_interrupts()
    os.environ.update(QUIET_HUB | slurm.variables() | dict(os.environ))
    _prefer_own_packages()
    try:
        from everlearn.cli.app import execute

        status = program() if program else execute(sys.argv[1:])
        if interrupt_is_pending():
            status = 130
    except KeyboardInterrupt:
        status = 130
    if status and "ray" in sys.modules:  # threads inside Ray could crash a normal exit
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _prefer_own_packages() -> None:
    """Put Everlearn first on the import path if another folder has a package of the same name.

    A Ray job imports from its working directory first, and a user may have a `trainers` there.
    """
    own = Path(__file__).parents[2]
    folders = [Path(entry) for entry in sys.path if Path(entry) != own]
    if any(
        (folder / name).is_dir() for folder in folders for name in ("trainers", "search_spaces")
    ):
        sys.path.insert(0, str(own))
