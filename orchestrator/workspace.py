"""The workspace: the folder with MLflow's database and the Optuna studies, and its storage."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from orchestrator.config import WorkspaceConfig
from orchestrator.databases import is_read_only, prepare_mlflow, relocate_artifacts, sqlite_uri
from orchestrator.launch import slurm
from orchestrator.passwords import hide_passwords
from trainers.errors import InputError
from trainers.store.storage import Store

MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",  # MLflow logs a traceback for errors that it raises.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # `Tracker` retries without blocking a sweep.
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
TRACKING_SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")
STORAGE_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs")


def set_defaults(variables: dict[str, str]) -> None:
    """Set these environment variables, unless the user has already set them."""
    os.environ.update(variables | dict(os.environ))


@dataclass
class Workspace:
    """The places where a command keeps its results."""

    folder: Path
    storage: str | None = None
    """Where streams and jobs are stored, if not in `folder`: a shared folder or an S3 address."""
    server: str | None = None
    """A tracking URI, in place of the workspace's own database."""

    def __post_init__(self) -> None:
        set_defaults(MLFLOW_DEFAULTS)
        self.folder = self.folder.expanduser().resolve()
        self.store = _store(self.storage or str(self.folder))
        self.database = self.folder / "mlflow.db"
        self.ray_home = self.folder / "ray-home"
        self.artifacts = (self.folder / "artifacts").as_uri()
        self.tracking_uri = _tracking_uri(self.server) if self.server else sqlite_uri(self.database)

    @classmethod
    def of(cls, config: WorkspaceConfig) -> Self:
        return cls(config.workspace, config.storage, config.tracking_uri)

    @classmethod
    def existing(cls, config: WorkspaceConfig) -> Self:
        """Open a workspace for reading. Raises `InputError` if no command has written to it."""
        workspace = cls.of(config)
        with _using(workspace.store, "read"):
            if not {"jobs", "streams", "mlflow.db"} & set(workspace.store.names()):
                raise InputError(f"{workspace.store.root} is no workspace. Give the folder of one.")
        return workspace

    @property
    def local(self) -> Store:
        """The workspace's own folder, wherever the storage is."""
        return Store(str(self.folder))

    @property
    def is_served(self) -> bool:
        """Whether the tracking URI is a server, which stores artifacts itself, or a database."""
        return self.tracking_uri.startswith(("http", "databricks"))

    @property
    def options(self) -> list[str]:
        """The command-line options that select this workspace from any directory."""
        given = {"--workspace": str(self.folder), "--tracking-uri": self.server}
        given["--storage"] = self.storage and self.store.root
        return [part for name, at in given.items() if at for part in (name, hide_passwords(at))]

    def running_jobs(self) -> set[str]:
        """The keys of the jobs whose lock is held by a command or a shard."""
        locks = self.local / "locks"
        names = (name.removesuffix(".lock") for name in locks.names())
        return {name.partition(".")[0] for name in names if locks.is_locked(name)}

    def create(self) -> None:
        """Create the workspace and the storage. Raises `InputError` if either cannot be written."""
        for store in self.local, self.store:
            name = f"probe-{uuid.uuid4().hex}"
            with _using(store, "write to"):
                store.write(name, b"probe")
                store.delete(name)

    def client(self) -> Any:
        """Return an `MlflowClient`.

        A lock makes sure that only one process creates a new database.
        """
        from mlflow import MlflowClient
        from sqlalchemy.exc import NoSuchModuleError

        file = _sqlite_file(self.tracking_uri)
        with self.setup_lock():
            if file:
                prepare_mlflow(file, MlflowClient)
            try:
                client = MlflowClient(self.tracking_uri)
            except (ImportError, NoSuchModuleError) as error:
                uri = hide_passwords(self.tracking_uri)
                raise InputError(f"Install the database driver for {uri}. {error}.") from error
            if not self.server and not is_read_only(self.database):
                relocate_artifacts(self.database, self.artifacts)
            return client

    def job_files_lock(self) -> AbstractContextManager[None]:
        """A lock to hold briefly while changing a job that other commands may change too."""
        return (self.local / "locks").lock("jobs")

    @contextmanager
    def setup_lock(self) -> Iterator[None]:
        """A lock for setting MLflow up.

        It is skipped in a read-only workspace, where nothing is set up.
        """
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.folder / "locks" / "mlflow.lock"))
            except OSError as error:
                if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                    raise
            yield

    def salt(self, key: str, fresh: bool, keep: bool = True) -> str:
        """Return the random string that distinguishes a job's latest `--fresh` run, or "" if it has
        none.

        With `fresh`, a new salt is drawn. If `keep` is true, it is stored as the name of a file
        `fresh/KEY.NUMBER.SALT`, so that later commands continue that run. A requeued Slurm job
        keeps the salt that it drew the first time.
        """
        marks = self.store / "fresh"
        with _using(self.store, "read"):
            found = (re.fullmatch(rf"{key}\.(\d+)\.(\w+)", name) for name in marks.names())
        number, salt = max(((int(mark[1]), mark[2]) for mark in found if mark), default=(0, ""))
        own = f"slurm{slurm.job_id()}_" if slurm.job_id() else ""
        if fresh and not (slurm.is_requeued() and salt.startswith(own)):
            salt = own + uuid.uuid4().hex[:12]
            if keep:
                self.create()
                marks.write_json(f"{key}.{number + 1}.{salt}", salt)
        return salt


@contextmanager
def _using(store: Store, action: str) -> Iterator[None]:
    """Turn a failure to use the storage into an `InputError`."""
    try:
        yield
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot {action} {store.root}: {reason}") from error


def _store(place: str) -> Store:
    root = place.removeprefix("file://")
    if "://" not in root:
        return Store(str(Path(root).expanduser().resolve()))
    if "@" in root or hide_passwords(root) != root:  # The URI is logged, and shown in errors.
        raise InputError("Give the storage's credentials in the environment, not in its URI.")
    if root.partition("://")[0] not in STORAGE_SCHEMES:
        raise InputError(f"--storage takes a folder or an s3:// address, not {root}.")
    return Store(root.rstrip("/"))


def _tracking_uri(server: str) -> str:
    scheme = urlsplit(server).scheme or server
    if scheme.partition("+")[0] not in TRACKING_SCHEMES:
        raise InputError("--tracking-uri must be a URL, such as http://127.0.0.1:5000.")
    # Encode spaces: `hide_passwords` takes a URL to end at a space, and would show the rest of the
    # password.
    credentials, at, place = server.rpartition("@")
    return credentials.replace(" ", "%20") + at + place


def _sqlite_file(uri: str) -> Path | None:
    found = re.fullmatch(r"sqlite:///([^?:][^?]*)", uri)
    return Path(unquote(found[1])) if found else None
