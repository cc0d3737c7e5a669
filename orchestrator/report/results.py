"""Jobs with their analyses, from which the report, its files and MLflow's pages are made."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.jobs import Job, jobs_named, read_jobs
from orchestrator.privacy import job_without_text, record_without_text
from orchestrator.report.styles import Style, styles_of
from orchestrator.statistics.study import Analysis, analyse_study
from orchestrator.statistics.tables import number, ranked
from trainers.errors import InputError
from trainers.store.storage import Store
from trainers.stream.record import Record

DETAILED = 5
"""How many of the latest jobs of each kind (run, study, sweep) get figures."""


@dataclass(frozen=True)
class Result:
    """A job with the analysis of its finished streams."""

    job: Job
    analysis: Analysis
    detailed: bool = False
    """Whether it gets figures."""
    arms: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    """The records of each arm's finished streams. They are kept only for a detailed result."""
    styles: Mapping[str, Style] = field(default_factory=dict)

    @property
    def data(self) -> str:
        return self.job.benchmark + (f" ({self.job.subset})" if self.job.subset else "")

    @property
    def progress(self) -> str:
        if self.job.sweep:
            states = Counter(trial.state for trial in self.job.sweep.trials).most_common()
            return "Trials: " + (", ".join(f"{n} {state}" for state, n in states) or "0")
        done = sum(len(method["runs"]) for method in self.analysis["methods"].values())
        planned = sum(map(len, self.job.arms.values()))
        return f"{done} of {planned} {'run' if planned == 1 else 'runs'} finished"

    @property
    def headline(self) -> str:
        """The three best methods, or a sweep's best trial before it is confirmed."""
        job, methods = self.job, ranked(self.analysis)
        protocol = "" if job.protocol == "task" else f", {job.protocol}-incremental"
        if leaders := [f"{name} {number(method['mean'])}" for name, method in methods.items()]:
            return f"{', '.join(leaders[:3])} on {self.analysis['split']}{protocol}"
        if job.sweep and (best := job.sweep.describe_best())["values"]:
            return f"trial {best['number']}: {number(best['value'])} on dev{protocol}"
        return ""

    @property
    def notes(self) -> list[str]:
        return self.job.notes + (self.analysis["notes"] if self.job.kind != "run" else [])

    def without_text(self) -> "Result":
        """The result as it is logged to MLflow, without any text from the user's own data."""
        if self.job.built_in:
            return self
        arms = {label: list(map(record_without_text, runs)) for label, runs in self.arms.items()}
        return replace(self, job=job_without_text(self.job), arms=arms)


def read_results(store: Store, names: Collection[str] = ()) -> list[Result]:
    """Analyse the jobs with these `names`, or else all jobs. The latest comes first."""
    if not (jobs := read_jobs(store)):
        raise InputError(f"{store.root} holds no run, study or sweep to report on.")
    wanted = {job.key for name in names for job in jobs_named(jobs, name)}
    # Assign styles over the whole workspace, so that a method looks the same in every report.
    oldest_first = sorted(jobs, key=lambda job: (job.kind != "study", job.updated))
    styles = styles_of(label for job in oldest_first for label in (*job.arms, *job.tuning))
    results, seen = [], Counter[str]()
    for job in (job for job in jobs if job.key in wanted or not names):
        seen[job.kind] += 1
        arms, detailed = job.records(store), bool(names) or seen[job.kind] <= DETAILED
        analysis = analyse_study(arms, job.against) | {"subset": job.subset}
        results.append(Result(job, analysis, detailed, arms if detailed else {}, styles))
    return results
