"""The descriptions that MLflow shows at the top of a run's page, in Markdown."""

import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.display import settings_text
from orchestrator.jobs import Sweep
from orchestrator.report.markdown import escape, markdown_table
from orchestrator.report.results import Result
from orchestrator.statistics.tables import PROTOCOLS, Table, number, rows_kept, scores_table
from orchestrator.workspace import Workspace
from trainers.stream.record import EvalSplit, Record

MAX_PART_LENGTH = 3000
"""The most characters in one part of a description. Older servers allow 5,000 in all."""
METHODS_SHOWN = 10
GAP = "&emsp;"
"""The space after each table cell. MLflow's viewer leaves none between columns."""


def winner(sweep: Sweep) -> str:
    """Name the winner of a search, with its settings. Empty if there is none yet."""
    if sweep.defaults_won:
        return "the defaults"
    if sweep.best is None:
        return ""
    return f"trial {sweep.best} ({settings_text(sweep.trials[sweep.best].params)})"


def outcome(result: Result) -> str:
    """The job's result in one line."""
    sweep = result.job.sweep
    parts = [winner(sweep) if sweep else "", result.headline if result.job.arms else ""]
    return ": ".join(filter(None, parts))[:MAX_PART_LENGTH]


def describe_job(workspace: Workspace, result: Result, links: Mapping[str, str]) -> str:
    """The job's result, its links and scores, and the commands that repeat it."""
    job = result.job
    configs = [workspace.local.path(f"configs/{name}") for name in job.config_files()]
    commands = [*([job.kind, file] for file in configs[-3:]), ["report", "--job", job.key]]
    table = scores_table(result.analysis)
    shown = markdown_table(replace(table, rows=table.rows[:METHODS_SHOWN]), GAP)
    details = f"{shown}\n\n{escape(rows_kept(result.analysis))}" if table.rows else ""
    if job.kind == "run" and table.rows:
        details = describe_stream(next(iter(result.arms.values()))[0])
    facts = f"On {result.data}, {PROTOCOLS[job.protocol]}. {result.progress}."
    parts = [
        f"**{escape(outcome(result)[:300] or 'No result yet')}.** "
        + " · ".join(f"[{text}]({address})" for text, address in links.items()),
        escape(facts),
        details if len(details) <= MAX_PART_LENGTH else "",
        "To continue or repeat it, and to write its report:",
        textwrap.indent(
            "\n".join(shlex.join(["everlearn", *c, *workspace.options]) for c in commands), "    "
        ),
    ]
    return "\n\n".join(filter(None, parts))


def describe_stream(record: Record) -> str:
    """The stream's score matrix or, if that is too long, the name of the artifact that has it."""
    split: EvalSplit = "test" if record.spec.test else "dev"
    tasks = record.spec.order
    rows = [
        [task, *("" if score is None else number(score) for score in row)]
        for task, row in zip(tasks, record.matrix(split), strict=True)
    ]
    title = f"{split.capitalize()} scores, {PROTOCOLS[record.spec.protocol]}"
    text = f"{title}.\n\n{markdown_table(Table('', ['After learning', *tasks], rows), GAP)}"
    return text if len(text) <= MAX_PART_LENGTH else f"{title}, are in `{split}_matrix.svg`."
