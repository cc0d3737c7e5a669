"""The files for a paper: each table as LaTeX, and each figure as PDF and SVG."""

import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from matplotlib.lines import Line2D

from orchestrator.display import warn_once
from orchestrator.report import charts
from orchestrator.report.blocks import Chart
from orchestrator.report.figures import MUTED, short, styled, svg
from orchestrator.report.files import PDF_INFO, SVG_START
from orchestrator.report.latex import latex_file
from orchestrator.report.paper_tables import job_tables, studies_table
from orchestrator.report.results import Result
from orchestrator.report.search import (
    best_so_far,
    search_charts,
    trials_table,
    tuned_settings_table,
)
from orchestrator.report.styles import Layout
from orchestrator.statistics import tables
from orchestrator.statistics.tables import PROTOCOLS, Table, ranked

COLUMN = 3.25
"""The width of a figure in inches, which is about one column of a two-column paper."""
STUDIES_PER_TABLE = 4
MISSING_GLYPHS = "The PDF figures' font lacks some letters of your names. The SVG files have them."


def print_files(results: Sequence[Result]) -> dict[str, bytes]:
    """The contents of all files, by name. `tables.tex` holds the terminal's tables of all jobs."""
    files, named, together = {}, list(_across_studies(results)), []
    for stem, result in zip(_file_prefixes(results), results, strict=True):
        own = _terminal_tables(result)
        together += own
        printed = [replace(t, title=f"{t.title}: {result.job.name}") for t in job_tables(result)]
        printed += [table for table in own if table.name not in {t.name for t in printed}]
        named += [(f"{stem}-{_slug(table.name)}", table) for table in printed]
        for name, chart in _charts(result).items() if result.detailed else ():
            files[f"{stem}-{name}.pdf"], files[f"{stem}-{name}.svg"] = _print(chart, result)
    seen = Counter[str]()
    for name, table in named:
        seen[name] += 1
        suffix = f"-{seen[name]}" if seen[name] > 1 else ""
        files[f"{name}{suffix}.tex"] = latex_file([table])
    return {"tables.tex": latex_file(together), **dict(sorted(files.items()))}


def _slug(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))[:80].strip("-")


def _file_prefixes(results: Sequence[Result]) -> list[str]:
    """The start of each job's file names. Jobs that would share one get their keys appended."""
    slugs = [_slug(result.job.name) or result.job.kind for result in results]
    counts = Counter(slugs)
    return [
        slug if counts[slug] == 1 else f"{slug}-{result.job.key[:8]}"
        for slug, result in zip(slugs, results, strict=True)
    ]


def _terminal_tables(result: Result) -> list[Table]:
    """The tables that the terminal shows, with captions that make each one self-contained."""
    job, analysis = result.job, result.analysis
    found = tables.all_tables(analysis)
    if job.tuning:
        found.append(tuned_settings_table(job.tuning))
    if job.sweep:
        found.append(trials_table(job.sweep))
        found += [tables.final_table(job.sweep.describe())] if job.sweep.final else []

    def complete(table: Table) -> Table:
        protocol = "" if table.name.startswith("variant") else f", {PROTOCOLS[job.protocol]}"
        facts = [table.caption, f"On {result.data}{protocol}."]
        if table.name == "scores":  # Its caption already names the protocol and the subset.
            facts = [f"On {job.benchmark}.", table.caption]
        elif table.name not in ("trials", "final"):
            facts.append(tables.rows_kept(analysis))
        return replace(table, title=f"{table.title}: {job.name}", caption=" ".join(facts))

    return [complete(table) for table in found if table.rows]


def _across_studies(results: Sequence[Result]) -> Iterator[tuple[str, Table]]:
    """Tables that put studies with the same protocol side by side, with their names."""
    studies = [r for r in reversed(results) if r.job.kind == "study" and ranked(r.analysis)]
    for protocol in PROTOCOLS:
        alike = [study for study in studies if study.job.protocol == protocol]
        for start in range(0, len(alike), STUDIES_PER_TABLE) if len(alike) > 1 else ():
            table = studies_table(alike[start : start + STUDIES_PER_TABLE])
            yield table.name, table


def _charts(result: Result) -> dict[str, Chart]:
    job, analysis = result.job, result.analysis
    layout = Layout(result.styles, COLUMN, 2.1, COLUMN, panels=3, panel_height=1.05)
    found = search_charts(job.sweep, layout) if job.sweep else {}
    if job.tuning:
        found["tuning"] = best_so_far(job.tuning, layout)
    if ranked(analysis):
        found["scores"] = charts.step_scores(analysis, layout)
        found["tasks"] = charts.task_curves(analysis, layout)
        found["learning"] = charts.learning_curves(result.arms, layout)
        if job.kind != "run":
            found["spread"] = charts.spread(analysis, layout)
    return found


@styled()
def _print(chart: Chart, result: Result) -> tuple[bytes, bytes]:
    """Render a chart as PDF and SVG, with the data and protocol above it and the legend below."""
    figure, protocol = chart.figure, result.job.protocol
    given = "task given" if protocol == "task" else f"{protocol}-incremental"
    heading = textwrap.wrap(f"{result.data}, {given}", 58)
    figure.suptitle("\n".join(heading), fontsize=7, color=MUTED)
    for axes in figure.axes:
        axes.tick_params(labelsize=7.5)
        for text in axes.title, axes.xaxis.label, axes.yaxis.label:
            text.set_fontsize(7.5 if text is axes.title else 8)
    names, lines = list(map(short, chart.legend)), len(heading)
    if names:
        per_row = min(len(names), 54 // (max(map(len, names)) + 8))
        handles = [Line2D([], [], **style.line) for style in chart.legend.values()]
        options = {"ncols": per_row, "fontsize": 7.5, "handlelength": 2.8, "columnspacing": 1}
        figure.legend(handles, names, loc="outside lower center", frameon=False, **options)
        lines += math.ceil(len(names) / per_row)
    figure.set_figheight(figure.get_figheight() + 0.16 * lines)
    file = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing from font")
        figure.savefig(file, format="pdf", metadata=PDF_INFO)
    if any("Glyph" in str(warning.message) for warning in caught):
        warn_once(MISSING_GLYPHS)
    return file.getvalue(), svg(figure).replace("<svg", SVG_START, 1).encode()
