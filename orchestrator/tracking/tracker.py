"""A queue of logging actions, which are held back while the tracking server is down."""

import time
from collections import Counter
from collections.abc import Callable

from orchestrator.outages import as_outage, one_line
from orchestrator.tracking.refusals import refusal
from orchestrator.tracking.runs import Runs, RunSpec
from orchestrator.workspace import Workspace
from trainers.errors import InputError

RETRY_SECONDS = 5
MAX_ERRORS = 3
"""How often an action may fail, while the server is up, before it is dropped."""

Action = Callable[[Runs], None]


class Tracker:
    """Runs the queued actions in order, and retries those that fail."""

    def __init__(
        self, workspace: Workspace, job: str, warn: Callable[[str], None], is_on: bool = True
    ) -> None:
        self.workspace, self.job, self.warn, self.is_on = workspace, job, warn, is_on
        self.runs: Runs | None = None
        self.queue: dict[str, Action] = {}
        self.errors: Counter[str] = Counter()
        self.lost: set[str] = set()
        """The names of the actions that were dropped."""
        self.retry_at = 0.0
        self.down = False
        self.refusal: str | None = None
        """Why MLflow refused access after the job had begun. Nothing more is logged after that."""

    def put(self, name: str, action: Action) -> None:
        """Queue an action, in place of any that is waiting under the same name."""
        if self.is_on:
            self.queue[name] = action

    def flush(self, seconds: float = float("inf")) -> None:
        """Run queued actions for about this many `seconds`, unless a retry is not yet due.

        Raises `InputError` if MLflow refuses access from the start, and `OutageError` on a full
        disk.
        """
        deadline = time.monotonic() + seconds
        while self.queue and not self.refusal and self.retry_at <= time.monotonic() < deadline:
            name = next(iter(self.queue))
            try:
                self.runs = self.runs or Runs(self.workspace, self.job)
                self.queue[name](self.runs)
            except Exception as error:
                if not self._is_refused(error):
                    self._retry(name, error)
            else:
                del self.queue[name], self.errors[name]
                self.lost.discard(name)
                self.down = False

    def drain(self, patience: float) -> bool:
        """Log everything, waiting up to `patience` seconds for the server.

        Returns whether all was logged.
        """
        deadline, self.retry_at = time.monotonic() + patience, 0
        self.flush()
        while self.queue and not self.refusal and self.retry_at < deadline:
            time.sleep(max(0, self.retry_at - time.monotonic()))
            self.flush()
        return not (self.queue or self.lost)

    def run_id(self, entry: RunSpec) -> str | None:
        return self.runs.known[entry.id].id if self.runs and entry.id in self.runs.known else None

    def _is_refused(self, error: Exception) -> bool:
        """Whether the error is a refusal, which retrying cannot fix.

        A refusal at the very start is raised. A later one is only recorded, so that training
        continues.
        """
        if not self.workspace.is_served and (outage := as_outage(error)):
            raise outage from None
        unusable = self.runs is None and isinstance(error, InputError)
        if reason := str(error) if unusable else refusal(error, self.workspace):
            if not (self.down or (self.runs and self.runs.known)):
                raise InputError(reason) from error
            self.refusal = reason
        return bool(reason)

    def _retry(self, name: str, error: Exception) -> None:
        """Schedule another attempt at a failed action, or drop it if it keeps failing."""
        cause = f"{type(error).__name__}: {one_line(error)}"
        try:  # The failed call may have taken effect, so read the runs again.
            self.runs = self.runs and Runs(self.workspace, self.job)
        except Exception:
            self.runs = None
        if self.runs is None:
            if not self.down:
                self.warn(f"MLflow does not answer. Results are kept until it does. {cause}")
            self.down, self.retry_at = True, time.monotonic() + RETRY_SECONDS
            return
        self.errors[name] += 1
        if self.errors[name] >= MAX_ERRORS:
            self.warn(f"Could not log {name} to MLflow. {cause}")
            del self.queue[name], self.errors[name]
            self.lost.add(name)
        elif self.errors[name] > 1:  # The artifact store may be down for a moment.
            self.retry_at = time.monotonic() + RETRY_SECONDS
