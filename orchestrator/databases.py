"""Creates and checks the SQLite files of MLflow and Optuna.

A new file is written atomically, so it never appears with only some of its tables.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from trainers.errors import InputError
from trainers.store.storage import Store

Initialiser = Callable[[str], object]
"""A function that creates a library's tables in the database at a given URI."""
BOOKKEEPING = {"alembic_version", "workspaces"}
"""The tables that MLflow fills during its set-up. Rows in them are not results."""
ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}


def sqlite_uri(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"


def prepare_optuna(file: Path, initialise: Initialiser) -> None:
    """Create Optuna's database if it is missing or damaged.

    Replacing it loses nothing, because the job has a copy of every trial.
    """
    if not file.exists() or not _tables(file, check=True):
        _create(file, initialise)


def prepare_mlflow(file: Path, initialise: Initialiser) -> None:
    """Create MLflow's database if it is missing or holds no results.

    An interrupted set-up leaves such an empty database. A damaged or foreign file raises
    `InputError`, and is never replaced.
    """
    tables = _tables(file) if file.exists() else {}
    if tables is None:
        raise InputError(
            f"{file} is damaged, or is no database. Move it away: each command then logs its "
            "results again, and trains nothing again."
        )
    if tables and "experiments" not in tables:
        raise InputError(f"{file} is not MLflow's database. Move it, or use another workspace.")
    if not any(has_rows for name, has_rows in tables.items() if name not in BOOKKEEPING):
        _create(file, initialise)


def relocate_artifacts(file: Path, artifacts: str) -> None:
    """Point the artifact paths in MLflow's database at the folder `artifacts`.

    MLflow stores absolute paths, so a moved or copied workspace would otherwise use its old folder.
    """
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        elsewhere = database.execute(
            "SELECT DISTINCT artifact_location FROM experiments "
            "WHERE artifact_location LIKE 'file://%/artifacts' AND artifact_location != ? "
            "AND experiment_id IN (SELECT experiment_id FROM runs JOIN tags USING (run_uuid) "
            "WHERE key = 'everlearn.job')",  # Leave the user's own experiments alone.
            [artifacts],
        )
        for (old,) in elsewhere.fetchall():
            for table, column in ARTIFACT_COLUMNS.items():
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old, "new": artifacts},
                )


def is_read_only(file: Path) -> bool:
    """Whether the database cannot be written.

    Its folder counts too, because SQLite writes a journal there.
    """
    return any(path.exists() and not os.access(path, os.W_OK) for path in (file, file.parent))


def _tables(file: Path, check: bool = False) -> dict[str, bool] | None:
    """Map each table's name to whether it has rows, or return None if the file is damaged.

    With `check`, SQLite reads the whole file to look for damage.
    """
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            if check and database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                return None
            names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            return {
                name: bool(database.execute(f"SELECT 1 FROM [{name}] LIMIT 1").fetchall())
                for (name,) in names.fetchall()
            }
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return None
        raise


def _create(file: Path, initialise: Initialiser) -> None:
    folder = Store(str(file.absolute().parent))
    folder.delete(f"{file.name}-journal")  # SQLite would apply an old journal to the new file.
    folder.write(file.name, _empty_database(initialise))


@cache
def _empty_database(initialise: Initialiser) -> bytes:
    with TemporaryDirectory() as folder:
        initialise(sqlite_uri(file := Path(folder, "new.db")))
        return file.read_bytes()
