"""Ends a command's child processes when the command ends, even if it is killed with SIGKILL.

Ray's agents would otherwise stay for a minute. Run as a script, this file is the watchdog: it kills
the given processes when its standard input closes, which happens when the command dies.
"""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil


@contextmanager
def ending_children() -> Iterator[Callable[[], None]]:
    """Kill the processes started in this block when the block ends.

    It yields a function. Call that once the processes are running, and they are also killed if this
    process is.
    """
    earlier = set(psutil.Process().children())

    def started() -> set[psutil.Process]:
        return set(psutil.Process().children()) - earlier

    def end_on_kill() -> None:
        pids = [str(each.pid) for each in _with_descendants(started())]
        command = [sys.executable, "-P", __file__, *pids]
        watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        stack.enter_context(watchdog)

    with ExitStack() as stack:
        try:
            yield end_on_kill
        finally:
            _end(started())


def _with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process, *process.children(recursive=True)]
    return found


def _end(processes: Iterable[psutil.Process]) -> None:
    for process in _with_descendants(processes):
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    watched = []
    for pid in sys.argv[1:]:
        with suppress(psutil.Error):
            watched.append(psutil.Process(int(pid)))
    sys.stdin.read()
    _end(watched)
