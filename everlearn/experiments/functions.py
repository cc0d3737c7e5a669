"""`everlearn.run`, `.study`, `.sweep`, `.results` and `.report`."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from everlearn.experiments.classes import reference
from everlearn.experiments.process import run_in_process
from everlearn.experiments.starting import Kind, configure
from orchestrator.config import VARIABLES, Objective, WorkspaceConfig
from orchestrator.upkeep.frame import COLUMNS, stream_rows
from orchestrator.workspace import Workspace
from trainers.options import ProtocolName, Target
from trainers.store.manifest import Location
from trainers.store.storage import Store

if TYPE_CHECKING:
    import pandas

Method = str | type
"""A method's name, 'FILE.py:NAME', or its class."""
Result = dict[str, Any]


class JobOptions(TypedDict, total=False):
    """The options of every job. `everlearn run --help` describes them."""

    workspace: Location
    storage: Location
    tracking_uri: str
    benchmark: str
    data: Location | Sequence[Location]
    tasks: Sequence[str]
    target: Target
    shots: int
    seed: int
    set: Mapping[str, Any]
    preset: str
    precision: Literal["auto", "float32", "bfloat16"]
    protocol: ProtocolName
    name: str
    address: str
    gpus_per_stream: float
    cpus_per_stream: int
    parallel: int
    no_ray: bool
    fresh: bool
    dry_run: bool


class RunOptions(JobOptions, total=False):
    method: Method
    order: Sequence[str] | int


class GridOptions(JobOptions, total=False):
    orders: int | str | Sequence[Sequence[str]]
    seeds: int | Sequence[int]
    final_streams: int


class StudyOptions(GridOptions, total=False):
    methods: Sequence[Method]
    arms: Mapping[str, Mapping[str, Any] | Location]
    against: str
    tune: int
    tune_streams: int
    shard: str


class SweepOptions(GridOptions, total=False):
    method: Method | Sequence[Method]
    search: Mapping[str, Any]
    trials: int
    minutes: float
    objective: Objective
    no_prune: bool
    confirm_orders: int
    confirm_seeds: int


def run(config: Location | None = None, **options: Unpack[RunOptions]) -> Result:
    """Learn one stream of tasks with one method, and return what `everlearn run --json` prints.

    `options` override those of `config`, a YAML file. Bad ones raise `InputError`, and a stream
    that fails raises `JobFailed`. The same call continues a job that was cut short.
    """
    return _run_job("run", config, options)


def study(config: Location | None = None, **options: Unpack[StudyOptions]) -> Result:
    """Compare methods over task orders and seeds.

    It takes options and raises errors as `run` does. `config` may name a built-in study.
    """
    return _run_job("study", config, options)


def sweep(space: Location | None = None, **options: Unpack[SweepOptions]) -> Result:
    """Search settings on dev, and confirm the best on test.

    It takes options and raises errors as `run` does. `space` may name a built-in search space.
    """
    return _run_job("sweep", space, options)


def results(workspace: Location | None = None, *, storage: str | None = None) -> "pandas.DataFrame":
    """Return a data frame with the metrics and the settings of each job's finished streams.

    `score` and the other metrics are on test. A trial's streams have a `trial` and a `dev_score`.
    """
    import pandas

    with _open_workspace(workspace=workspace, storage=storage) as opened:
        rows = list(stream_rows(opened.store))
    return pandas.DataFrame(rows, columns=None if rows else list(COLUMNS))


def report(
    workspace: Location | None = None,
    *,
    output: Location | None = None,
    tables: Location | None = None,
    jobs: Collection[str] = (),
    storage: str | None = None,
) -> list[Path]:
    """Write the HTML report and, into the folder `tables`, tables and figures for a paper.

    It covers the named `jobs`, or the whole workspace. Returns the files, the report first.
    """
    from orchestrator.report.command import write_report

    page, folder = (Path(place) if place else None for place in (output, tables))
    with _open_workspace(workspace=workspace, storage=storage) as opened:
        return write_report(opened, page, folder, [jobs] if isinstance(jobs, str) else jobs, False)


@contextmanager
def _open_workspace(**locations: Any) -> Iterator[Workspace]:
    """Open a workspace, and afterwards remove the environment variables that it set for MLflow."""
    before = set(os.environ)
    try:
        yield Workspace.existing(WorkspaceConfig.from_python(locations))
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]


def _run_job(kind: Kind, file: Location | None, options: Mapping[str, Any]) -> Result:
    """Run a job in a child process, with method classes replaced by importable references."""
    given = {
        name: value for name, variable in VARIABLES.items() if (value := os.environ.get(variable))
    }
    given |= {name: value for name, value in options.items() if value is not None}
    path = None if file is None else os.fspath(file)

    def with_references(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: with_references(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(with_references, value))
        if not isinstance(value, type):
            return value
        where = {key: given[key] for key in given.keys() & {"workspace"}}
        folder = configure(kind, path, where).workspace.expanduser().resolve()
        return reference(value, Store(str(folder)) / "methods")

    return run_in_process(kind, path, with_references(given))
