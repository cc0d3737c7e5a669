"""The report: one HTML file, with no script and nothing to fetch."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from orchestrator.jobs import Job, read_jobs
from orchestrator.report.figures import shades
from orchestrator.report.sections import make_section
from trainers.errors import InputError
from trainers.storage import Store

DETAILED = 5
"""So many of the latest runs, of the latest studies and of the latest sweeps get figures."""


def find_jobs(store: Store, keys: Collection[str] | None = None) -> list[Job]:
    jobs = [job for job in read_jobs(store) if keys is None or job.key in keys]
    if not jobs:
        raise InputError(f"{store.root} holds no run, study or sweep to report on.")
    return jobs


def write_file(path: Path, content: bytes) -> Path:
    """Write a whole file or, if that cannot be done, leave the old one."""
    try:
        Store(str(path.absolute().parent)).write(path.name, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def write_report(store: Store, path: Path, keys: Collection[str] | None = None) -> Path:
    """Report on the jobs with these keys, or on the whole workspace."""
    sections, seen = [], Counter[str]()
    for job in find_jobs(store, keys):
        seen[job.kind] += 1
        sections.append(make_section(job, store, keys is not None or seen[job.kind] <= DETAILED))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["shades"] = shades
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["when"] = lambda time: (
        f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
    )
    page = templates.get_template("page.html.j2").render(sections=sections, detailed=DETAILED)
    return write_file(path, page.encode())
