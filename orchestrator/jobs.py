"""What a command was asked to do, and by which streams. With their records, all a report needs."""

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
    number: int
    state: Literal["running", "complete", "pruned", "failed"]
    params: dict[str, Any] = {}
    values: list[float] = []
    """One for each objective, on dev. Only a complete trial's values compete."""
    progress: list[tuple[int, float]] = []
    """(Tasks learned, the dev value that the pruner saw)."""
    streams: list[str] = []
    error: str | None = None
    outage: bool = False
    """It failed for want of a file, a disk or a network, so the next command runs it again."""

    def describe(self) -> dict[str, Any]:
        """Its part of a command's JSON output."""
        shown = self.model_dump(exclude={"progress", "streams", "outage"})
        return shown | {"value": self.values[0] if self.values else None}


class Finalist(BaseModel):
    trial: int | None
    """None for defaults that were no trial, because they lie outside the space."""
    value: float | None
    """On the final's dev streams. None if one of them failed."""
    streams: list[str] = []


class Sweep(BaseModel):
    objectives: dict[str, Literal["maximize", "minimize"]] = {"score": "maximize"}
    """In the order of each trial's `values`."""
    trials: list[Trial] = []
    best: int | None = None
    """The trial that won; before the final, the one that leads."""
    pareto: list[int] = []
    """With two objectives, the numbers of the trials that no other beats on both."""
    final: list[Finalist] = []
    """The leading trials, and last the defaults."""
    defaults_won: bool = False
    exported: str | None = None
    """The key of the winner's dev stream whose weights are kept."""

    def completed(self) -> list[Trial]:
        """The best first."""
        trials = [trial for trial in self.trials if trial.state == "complete"]
        return sorted(trials, key=lambda trial: -trial.values[0])

    def needed_streams(self) -> set[str]:
        """Those whose weights must stay."""
        kept = (self.best, *self.pareto)
        trials = [t for t in self.trials if t.state == "running" or t.number in kept]
        return {key for trial in trials for key in trial.streams} | {self.exported or ""} - {""}

    def describe(self) -> dict[str, Any]:
        """Its part of a command's JSON output."""
        return {
            **self.model_dump(include={"objectives", "pareto", "defaults_won"}),
            "trials": [trial.describe() for trial in self.trials],
            "final": [finalist.model_dump(exclude={"streams"}) for finalist in self.final],
        }

    def describe_best(self) -> dict[str, Any]:
        """Defaults that were no trial have no number, and change no setting."""
        if self.best is None:
            return Trial(number=0, state="complete").describe() | {"number": None}
        return self.trials[self.best].describe()


class Job(BaseModel):
    """Stored as `jobs/<key>.json`. Writing the same key again replaces it."""

    format: int = FORMAT
    key: str
    """The same for a command that is continued or extended. Safe as a file name."""
    kind: Literal["run", "study", "sweep"]
    name: str
    benchmark: str = ""
    subset: str = ""
    """What it had of the data, such as "4 of 9 tasks, 5 shots". Empty for all of it."""
    config: dict[str, Any] = {}
    """The resolved options, which repeat it from any directory. Format 1 has none."""
    earlier_configs: list[dict[str, Any]] = []
    """Those of the other commands by which a study grew, in their order."""
    built_in: bool = False
    """Whether the data is a built-in benchmark. No text from any other may reach MLflow."""
    precision: Precision | None = None
    """Of all its streams, and of those that a later command adds. Format 1 has none."""
    protocol: ProtocolName = "task"
    run_id: str | None = None
    """The MLflow run."""
    run_ids: dict[str, str] = {}
    """Those of its streams, by their keys."""
    end: Literal["done", "failed"] | None = None
    """How its latest command ended. None while that runs, or if it was interrupted or killed."""
    placement: list[str] = []
    """That command's options that say where it ran."""
    slots: int = 1
    """How many streams it ran at once."""
    updated: float = Field(default_factory=time.time)
    arms: dict[str, list[str]] = {}
    """The keys of all streams planned, finished or not, by label: a method's name, or for a sweep
    `best` and `defaults`, which confirm its choice on test."""
    sweep: Sweep | None = None
    tested: list[str] = []
    """What tells apart each of a sweep's winners that was scored on test, the latest last."""
    signatures: dict[str, str] = {}
    """A digest of what each of a study's labels stands for; under "", of its tuning's budget."""
    orders: list[tuple[str, ...]] = []
    """A study's, as its streams' names number them."""
    against: str | None = None
    """The only arm that is tested, against each of the others."""
    tuning: dict[str, Sweep] = {}
    """The search of each arm of a study that was tuned."""
    raced: list[tuple[tuple[str, ...], int]] = []
    final: list[tuple[tuple[str, ...], int]] = []
    """The orders and seeds of those searches' trials, and of their finals."""
    notes: list[str] = []

    @property
    def has_work(self) -> bool:
        """A study is first written with none, to claim its name and its precision."""
        return bool(self.arms or self.sweep or self.tuning)

    def continue_from(self, earlier: "Job") -> None:
        """Take up what the last command left, but for the searches, which their ledgers restore."""
        for name in "arms", "tested", "orders", "tuning", "raced", "final", "notes", "run_ids":
            setattr(self, name, copy.copy(getattr(earlier, name)))
        self.signatures = earlier.signatures | self.signatures
        if self.kind == "study":
            configs = [*earlier.earlier_configs, earlier.config]
            self.earlier_configs = [each for each in configs if each and each != self.config]

    def config_files(self) -> dict[str, str]:
        """The YAML of each config by its file's name, with `config` last."""
        texts = [search_spaces.dump(each) for each in (*self.earlier_configs, self.config) if each]
        return {f"{self.kind}-{digest(text)[:8]}.yaml": text for text in texts}

    def write_configs(self, workspace: Store) -> None:
        """Put those files into the workspace's own folder."""
        folder = workspace / "configs"
        for name, text in self.config_files().items():
            if folder.read(name) != text.encode():
                folder.write(name, text.encode())

    @property
    def searches(self) -> dict[str | None, Sweep]:
        """By the arm that each tunes. A sweep's own has none."""
        return {None: self.sweep} if self.sweep else dict(self.tuning.items())

    def streams(self) -> set[str]:
        """The keys of its arms', its trials' and its finalists' streams."""
        raced = [trial.streams for each in self.searches.values() for trial in each.trials]
        final = [finalist.streams for each in self.searches.values() for finalist in each.final]
        return {key for keys in (*self.arms.values(), *raced, *final) for key in keys}

    def search(self, label: str | None) -> Sweep | None:
        """The sweep itself, or the tuning of a study's arm."""
        return self.sweep if label is None else self.tuning.get(label)

    def search_key(self, label: str | None) -> str:
        """The name of that search's folder."""
        return self.key if label is None else digest(self.key, label)

    def note(self, text: str, holds: bool) -> None:
        self.notes = [note for note in self.notes if note != text] + [text] * holds

    def write(self, store: Store) -> None:
        self.updated = time.time()
        (store / "jobs").write(f"{self.key}.json", self.model_dump_json().encode())

    def delete(self, store: Store) -> None:
        (store / "jobs").delete(f"{self.key}.json")

    @classmethod
    def read(cls, store: Store, key: str) -> "Job | None":
        """None if there is no such job, or its file is damaged."""
        with _skipping_damage():
            return (store / "jobs").load(
                f"{key}.json",
                lambda data: cls.model_validate(read_document(data, "job", store.root)),
            )
        return None

    def records(self, store: Store) -> dict[str, list[Record]]:
        """Each arm's finished streams. Features, most of a record, are kept for the first only."""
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
    """Those with this name, key or MLflow run."""
    if found := [job for job in jobs if name in (job.name, job.key, job.run_id)]:
        return found
    raise unknown("job", name, (job.name for job in jobs))


def stored_record(store: Store, key: str) -> Record | None:
    """None if the stream has no record, or a damaged one."""
    with _skipping_damage():
        return Record.read(stream_folder(store, key))
    return None


def stored_overview(store: Store, key: str) -> Overview | None:
    """None if the stream has not begun. An unfinished one's, or format 1's, is from its record."""
    if found := stream_folder(store, key).load_if_whole(OVERVIEW, Overview.model_validate_json):
        return found
    record = stored_record(store, key)
    return record.overview() if record and record.stages else None


@contextmanager
def _skipping_damage() -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        warn_once(f"{error} It is skipped, and the command that wrote it makes it again.")
