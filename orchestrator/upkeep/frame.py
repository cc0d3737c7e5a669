"""A workspace's finished streams as the rows of one table."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from orchestrator.jobs import Job, read_jobs, stored_overview
from trainers.store.storage import Store

COLUMNS = ("job", "method", "order", "seed", "run_id", "score", "dev_score", "trial")


def stream_rows(store: Store) -> Iterator[dict[str, Any]]:
    """`score` and the other metrics are on test. A search's streams have `dev_score` alone."""
    overview = cache(partial(stored_overview, store))
    for job in reversed(read_jobs(store)):
        about = job.model_dump(include={"kind", "benchmark", "subset", "protocol", "precision"})
        for label, trial, key in _streams(job):
            if (stream := overview(key)) and stream.finished:
                method = label or stream.method.rpartition(":")[2]
                run_id = job.run_id if job.kind == "run" else job.run_ids.get(key)
                scores = stream.test.get("score"), stream.dev["score"]
                first = (
                    job.name,
                    method,
                    ",".join(stream.order),
                    stream.seed,
                    run_id,
                    *scores,
                    trial,
                )
                row = dict(zip(COLUMNS, first, strict=True)) | about | {"job_key": job.key}
                row |= stream.test
                yield row | {f"set.{n}" if n in row else n: v for n, v in stream.settings.items()}


def _streams(job: Job) -> Iterator[tuple[str | None, int | None, str]]:
    """Each stream's arm, trial and key."""
    for label, keys in job.arms.items():
        yield from ((label, None, key) for key in keys)
    for tuned, search in job.searches.items():
        yield from ((tuned, trial.number, key) for trial in search.trials for key in trial.streams)
        yield from ((tuned, each.trial, key) for each in search.final for key in each.streams)
