"""The stored description of a job: what a command was asked to do, and which streams do it.

A job and the records of its streams are all that a report needs.
"""

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel, Field

import search_spaces
from orchestrator.display import warn_once
from trainers.errors import DamagedError, unknown
from trainers.hashing import digest
from trainers.options import Precision, ProtocolName
from trainers.store.formats import FORMAT, read_document
from trainers.store.storage import Store
from trainers.stream.record import OVERVIEW, Overview, Record, stream_folder


class Trial(BaseModel):
    """One trial of a search: the settings that were drawn, and how they scored on dev."""

    number: int
    state: Literal["running", "complete", "pruned", "failed"]
    params: dict[str, Any] = {}
    values: list[float] = []
    """The dev value of each objective. Only a complete trial's values are compared."""
    progress: list[tuple[int, float]] = []
    """The trial's intermediate values, as (tasks learned over all its streams, dev value)."""
    streams: list[str] = []
    error: str | None = None
    outage: bool = False
    """Whether it failed because of a file, a disk or a network. The next command then reruns it."""

    def describe(self) -> dict[str, Any]:
        """The trial as it appears in a command's JSON output."""
        shown = self.model_dump(exclude={"progress", "streams", "outage"})
        return shown | {"value": self.values[0] if self.values else None}


class Finalist(BaseModel):
    """A setting in the final of a search, which compares the best trials with the defaults."""

    trial: int | None
    """The trial's number.

    None for defaults that lie outside the space, and so were never a trial.
    """
    value: float | None
    """The first objective on the final's dev streams, or None if one of them failed."""
    streams: list[str] = []


class Sweep(BaseModel):
    """The state of one search: its trials, its final and its winner."""

    objectives: dict[str, Literal["maximize", "minimize"]] = {"score": "maximize"}
    """The direction of each objective, in the order of a trial's `values`."""
    trials: list[Trial] = []
    best: int | None = None
    """The number of the trial that won or, before the final, of the one that leads."""
    pareto: list[int] = []
    """With two objectives, the numbers of the trials that no other beats on both."""
    final: list[Finalist] = []
    """The finalists: the leading trials, followed by the defaults."""
    defaults_won: bool = False
    exported: str | None = None
    """The key of the winner's dev stream whose weights are kept."""

    def completed(self) -> list[Trial]:
        """The complete trials, the best first."""
        trials = [trial for trial in self.trials if trial.state == "complete"]
        return sorted(trials, key=lambda trial: -trial.values[0])

    def needed_streams(self) -> set[str]:
        """The keys of the streams whose weights must be kept."""
        kept = (self.best, *self.pareto)
        trials = [t for t in self.trials if t.state == "running" or t.number in kept]
        keys = {key for trial in trials for key in trial.streams}
        return keys | {self.exported} if self.exported else keys

    def describe(self) -> dict[str, Any]:
        """The search as it appears in a command's JSON output."""
        return {
            **self.model_dump(include={"objectives", "pareto", "defaults_won"}),
            "trials": [trial.describe() for trial in self.trials],
            "final": [finalist.model_dump(exclude={"streams"}) for finalist in self.final],
        }

    def describe_best(self) -> dict[str, Any]:
        """The best trial as it appears in the JSON output.

        If the defaults won without having been a trial, the result has no number and no settings.
        """
        if self.best is None:
            return Trial(number=0, state="complete").describe() | {"number": None}
        return self.trials[self.best].describe()


class Job(BaseModel):
    """A run, a study or a sweep, stored as `jobs/<key>.json`."""

    format: int = FORMAT
    key: str
    """Identifies the job. It stays the same when a command is continued or extended."""
    kind: Literal["run", "study", "sweep"]
    name: str
    benchmark: str = ""
    subset: str = ""
    """Which part of the data was used, such as "4 of 9 tasks, 5 shots". Empty for all of it."""
    config: dict[str, Any] = {}
    """The resolved options, which repeat the job from any directory. Format 1 has none."""
    earlier_configs: list[dict[str, Any]] = []
    """The configs of the earlier commands that extended this study, the oldest first."""
    built_in: bool = False
    """Whether the data is a built-in benchmark. No text from any other may reach MLflow."""
    precision: Precision | None = None
    """The precision of all its streams, including any added later. Format 1 has none."""
    protocol: ProtocolName = "task"
    run_id: str | None = None
    """The id of the job's MLflow run."""
    run_ids: dict[str, str] = {}
    """The id of each stream's MLflow run, by the stream's key."""
    end: Literal["done", "failed"] | None = None
    """How its latest command ended. None while that runs, or if it was interrupted or killed."""
    placement: list[str] = []
    """The latest command's options that say where it ran, such as `--address`."""
    slots: int = 1
    """How many streams that command ran at once."""
    updated: float = Field(default_factory=time.time)
    arms: dict[str, list[str]] = {}
    """The keys of each arm's planned streams, finished or not, by the arm's label.

    A sweep has the arms `best` and `defaults`, which confirm its choice on test.
    """
    sweep: Sweep | None = None
    tested: list[str] = []
    """An identifying key for each winner of a sweep that was scored on test, the latest last."""
    signatures: dict[str, str] = {}
    """A digest of the settings behind each label of a study.

    The label "" has that of the tuning budget.
    """
    orders: list[tuple[str, ...]] = []
    """A study's task orders. A stream's name, such as `o2 s0`, gives a position in this list."""
    against: str | None = None
    """The only arm that is tested, against each of the others."""
    tuning: dict[str, Sweep] = {}
    """The search of each arm of a study that was tuned."""
    raced: list[tuple[tuple[str, ...], int]] = []
    """The (order, seed) pairs on which the trials of those searches run."""
    final: list[tuple[tuple[str, ...], int]] = []
    """The (order, seed) pairs on which their finals run."""
    notes: list[str] = []

    @property
    def has_work(self) -> bool:
        """Whether any streams are planned.

        A study is first stored with none, to reserve its name and fix its precision.
        """
        return bool(self.arms or self.sweep or self.tuning)

    def continue_from(self, earlier: "Job") -> None:
        """Take over the state that the previous command stored.

        A sweep's trials are not copied here, because `OptunaStudy` restores them.
        """
        for name in "arms", "tested", "orders", "tuning", "raced", "final", "notes", "run_ids":
            setattr(self, name, copy.copy(getattr(earlier, name)))
        self.signatures = earlier.signatures | self.signatures
        if self.kind == "study":
            configs = [*earlier.earlier_configs, earlier.config]
            self.earlier_configs = [each for each in configs if each and each != self.config]

    def config_files(self) -> dict[str, str]:
        """The YAML text of each config, by file name. The current config comes last."""
        texts = [search_spaces.dump(each) for each in (*self.earlier_configs, self.config) if each]
        return {f"{self.kind}-{digest(text)[:8]}.yaml": text for text in texts}

    def write_configs(self, workspace: Store) -> None:
        """Write the files of `config_files` into the workspace's `configs` folder."""
        folder = workspace / "configs"
        for name, text in self.config_files().items():
            if folder.read(name) != text.encode():
                folder.write(name, text.encode())

    @property
    def searches(self) -> dict[str | None, Sweep]:
        """The job's searches, by the label of the arm that each tunes.

        A sweep's search has the label None.
        """
        return {None: self.sweep} if self.sweep else dict(self.tuning.items())

    def stream_roles(self) -> Iterator[tuple[str | None, int | None, str]]:
        """Yield (arm, trial number, stream key) for the streams of arms, trials and finalists."""
        for label, keys in self.arms.items():
            yield from ((label, None, key) for key in keys)
        for tuned, search in self.searches.items():
            for trial in search.trials:
                yield from ((tuned, trial.number, key) for key in trial.streams)
            for finalist in search.final:
                yield from ((tuned, finalist.trial, key) for key in finalist.streams)

    def streams(self) -> set[str]:
        """The keys of all the job's streams."""
        return {key for _, _, key in self.stream_roles()}

    def search(self, label: str | None) -> Sweep | None:
        """The search that tunes the arm `label` or, if that is None, the sweep's own search."""
        return self.sweep if label is None else self.tuning.get(label)

    def search_key(self, label: str | None) -> str:
        """The name of the folder that holds the files of `search(label)`."""
        return self.key if label is None else digest(self.key, label)

    def note(self, text: str, holds: bool) -> None:
        """Add the note if it `holds`, and remove it otherwise."""
        self.notes = [note for note in self.notes if note != text]
        if holds:
            self.notes.append(text)

    def write(self, store: Store) -> None:
        self.updated = time.time()
        (store / "jobs").write(f"{self.key}.json", self.model_dump_json().encode())

    def delete(self, store: Store) -> None:
        (store / "jobs").delete(f"{self.key}.json")

    @classmethod
    def read(cls, store: Store, key: str) -> "Job | None":
        """Read a stored job. Returns None if there is no such job, or its file is damaged."""
        with _skipping_damage():
            return (store / "jobs").load(
                f"{key}.json",
                lambda data: cls.model_validate(read_document(data, "job", store.root)),
            )
        return None

    def records(self, store: Store) -> dict[str, list[Record]]:
        """Read the records of each arm's finished streams.

        Features make up most of a record, so only each arm's first record keeps them.
        """
        found: dict[str, list[Record]] = {label: [] for label in self.arms}
        for label, keys in self.arms.items():
            for key in keys:
                if (record := stored_record(store, key)) and record.finished:
                    if found[label]:
                        record.closing.features = {}
                    found[label].append(record)
        return found


def read_jobs(store: Store) -> list[Job]:
    """A workspace's jobs, the latest first."""
    names = [name for name in (store / "jobs").names() if name.endswith(".json")]
    jobs = [Job.read(store, name.removesuffix(".json")) for name in names]
    return sorted(filter(None, jobs), key=lambda job: -job.updated)


def jobs_named(jobs: Sequence[Job], name: str) -> list[Job]:
    """The jobs with this name, key or MLflow run id. Raises `InputError` if there is none."""
    if found := [job for job in jobs if name in (job.name, job.key, job.run_id)]:
        return found
    raise unknown("job", name, (job.name for job in jobs))


def stored_record(store: Store, key: str) -> Record | None:
    """Read a stream's record. Returns None if it is missing or damaged."""
    with _skipping_damage():
        return Record.read(stream_folder(store, key))
    return None


def stored_overview(store: Store, key: str) -> Overview | None:
    """Read the short summary of a stream's record, or return None if the stream has not begun.

    Unfinished streams and those of format 1 store no summary, so it is computed from the record.
    """
    if found := stream_folder(store, key).load_if_intact(OVERVIEW, Overview.model_validate_json):
        return found
    record = stored_record(store, key)
    return record.overview() if record and record.stages else None


@contextmanager
def _skipping_damage() -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        warn_once(f"{error} It is skipped, and the command that wrote it makes it again.")
