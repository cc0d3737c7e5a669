"""The rows of `everlearn.results()`: one for each finished stream of each job."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from orchestrator.jobs import read_jobs, stored_overview
from trainers.store.storage import Store

COLUMNS = ("job", "method", "order", "seed", "run_id", "score", "dev_score", "trial")


def stream_rows(store: Store) -> Iterator[dict[str, Any]]:
    """Yield the rows, the oldest job first.

    `score` and the other metrics are on test. The streams of a search have only `dev_score`.
    """
    overview = cache(partial(stored_overview, store))
    for job in reversed(read_jobs(store)):
        about = job.model_dump(include={"kind", "benchmark", "subset", "protocol", "precision"})
        for label, trial, key in job.stream_roles():
            if (stream := overview(key)) and stream.finished:
                method = label or stream.method.rpartition(":")[2]
                run_id = job.run_id if job.kind == "run" else job.run_ids.get(key)
                row = {
                    "job": job.name,
                    "method": method,
                    "order": ",".join(stream.order),
                    "seed": stream.seed,
                    "run_id": run_id,
                    "score": stream.test.get("score"),
                    "dev_score": stream.dev["score"],
                    "trial": trial,
                    **about,
                    "job_key": job.key,
                    **stream.test,
                }
                yield row | {f"set.{n}" if n in row else n: v for n, v in stream.settings.items()}
