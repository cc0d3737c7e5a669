"""The Parquet cache of prepared benchmark tasks."""

from contextlib import suppress
from functools import cache
from importlib.resources import files

from trainers.data.benchmarks import Recipe
from trainers.data.catalog import catalog
from trainers.data.download import cache_folder
from trainers.data.parquet import task_from_bytes, task_to_bytes
from trainers.data.recipes import prepare, source_of
from trainers.data.task import Task
from trainers.hashing import digest
from trainers.store.storage import Store

_PREPARING_MODULES = ("parquet", "readers", "recipes", "sampling", "splits", "tags", "task")


def prepared_task(name: str, recipe: Recipe) -> Task:
    """Return a benchmark's task from the cache, preparing it first if necessary.

    The cache key covers the source files and the preparing code, so a change to either causes the
    task to be prepared again.
    """
    key = digest(catalog()[source_of(name)].files, _code_digest())
    path = cache_folder("tasks") / f"{name}-{recipe}-{key}.parquet"
    with suppress(OSError, ValueError):  # An absent or damaged file is prepared again.
        return task_from_bytes(path.read_bytes())
    task = prepare(name, recipe)
    Store(str(path.parent.absolute())).write(path.name, task_to_bytes(task))
    return task


@cache
def _code_digest() -> str:
    """Hash the source text of the modules that prepare and serialise a task."""
    paths = ["hashing.py", *(f"data/{module}.py" for module in _PREPARING_MODULES)]
    return digest([files("trainers").joinpath(path).read_text("utf-8") for path in paths])
