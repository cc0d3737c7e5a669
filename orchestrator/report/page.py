"""Renders the report as one HTML file, with no scripts and no external resources."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from orchestrator.report.figures import svg
from orchestrator.report.heat_maps import shades
from orchestrator.report.results import DETAILED, Result
from orchestrator.report.sections import job_blocks


def render_report(results: Sequence[Result]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"shades": shades, "svg": svg}
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["when"] = lambda time: (
        f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
    )
    sections = [(result, list(job_blocks(result))) for result in results]
    return templates.get_template("page.html.j2").render(sections=sections, detailed=DETAILED)
