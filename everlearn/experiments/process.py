"""Runs a job in a child process.

This leaves the caller's Ray connection, signal handlers, logging and environment unchanged. The job
is interrupted when its standard input closes, which also happens if the caller dies.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from everlearn.experiments.starting import Kind, configure, start
from orchestrator import INSTALLED_AT
from orchestrator.passwords import hide_passwords
from trainers.errors import InputError

PROGRAM = "from everlearn.experiments.process import main; main()"


class JobFailed(RuntimeError):
    """A stream or the job itself failed. Calling again continues the job."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result
        """The result of the streams that did finish, if there is one."""


def run_in_process(kind: Kind, file: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Run a job in a child process, and return its result or raise its error.

    One temporary JSON file carries the job to the child and the answer back.
    """
    with TemporaryDirectory() as folder:
        message = Path(folder, "message.json")
        message.write_text(json.dumps({"job": [kind, file, options]}, default=_to_json))
        status = _run_and_relay([sys.executable, "-P", "-c", PROGRAM, str(message)])
        answer = json.loads(message.read_text())
    if "refusal" in answer:
        raise InputError(answer["refusal"])
    if status == 130:
        raise KeyboardInterrupt
    if (result := answer.get("result")) is None:
        raise JobFailed(answer.get("failure", f"The {kind}'s process ended with status {status}."))
    if "errors" in result:
        raise JobFailed(" ".join(result["errors"]), result)
    return result


def _to_json(value: Any) -> Any:
    """Convert a path, a range or a NumPy value to a type that JSON supports."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") or isinstance(value, range):
        return list(value) if isinstance(value, range) else value.tolist()
    raise InputError(f"An option cannot be {value!r}. Give numbers, text, lists and dicts.")


def _run_and_relay(command: list[str]) -> int:
    """Run a command and return its exit status.

    Its error output is copied to `sys.stderr`, because a notebook shows nothing else.
    """
    path = os.pathsep.join([INSTALLED_AT, *(str(Path(entry).absolute()) for entry in sys.path)])
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=None if sys.stderr.isatty() else subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path},
        text=True,
        errors="replace",
        start_new_session=True,
    ) as job:
        try:
            for line in job.stderr or ():
                sys.stderr.write(line)
            return job.wait()
        except KeyboardInterrupt:
            sys.stderr.write(job.communicate()[1] or "")
            raise


def main() -> None:
    """Run the job in the file that the first argument names, and write the answer to that file."""
    from everlearn.cli import main as run_program
    from everlearn.cli.app import explain

    message = Path(sys.argv[1])
    kind, file, options = json.loads(message.read_text())["job"]

    def interrupt_when_stdin_closes() -> None:
        with suppress(OSError):
            os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def program() -> int:
        threading.Thread(target=interrupt_when_stdin_closes, daemon=True).start()
        try:
            answer: dict[str, Any] = {"result": start(kind, configure(kind, file, options))}
            status = 0
        except Exception as error:
            status, text = explain(error)
            cause = hide_passwords(text.removeprefix("Error: "))
            answer = {"refusal" if status == 2 else "failure": cause}
        message.write_text(json.dumps(answer))
        return status

    run_program(program)
