"""Prints a job's JSON result as tables. Each public function is named after what it prints."""

import shlex
from collections.abc import Mapping
from typing import Any

from everlearn.cli.output import out, print_table
from orchestrator.display import printable, setting, warn

Document = Mapping[str, Any]
TRIALS_SHOWN = 20


def run(document: Document) -> None:
    if "metrics" not in document:
        return
    tasks = document["tasks"]
    rows = [[task, *row] for task, row in zip(tasks, document["test"], strict=True)]
    protocol = document["protocol"]
    title = "Test scores" + ("" if protocol == "task" else f", {protocol}-incremental")
    print_table(title, ["After learning", *tasks], rows)
    metrics = [item for item in document["metrics"].items() if item[1] is not None]
    print_table("Metrics on test", ["Metric", "Value"], metrics)
    out.print(f"Run {document['run_id']}")


def study(document: Document) -> None:
    from orchestrator.statistics.terminal import study_tables

    if "shard" in document:
        number, count = document["shard"]
        out.print(f"Shard {number} of {count} has ended. For the results, leave out --shard.")
    else:
        out.print(study_tables(dict(document)))


def sweep(document: Document) -> None:
    from orchestrator.statistics.tables import final_table

    objectives, trials = list(document["objectives"]), document["trials"]
    names = list(dict.fromkeys(name for trial in trials for name in trial["params"]))
    front = document["pareto"]
    ranked = sorted(trials, key=lambda t: (t["number"] not in front, -(t["values"] or [-1])[0]))
    rows = [
        [
            f"{trial['number']}{' (Pareto)' if trial['number'] in front else ''}",
            trial["state"],
            *(trial["values"] or [None] * len(objectives)),
            *(setting(trial["params"].get(name, "–")) for name in names),
        ]
        for trial in ranked[:TRIALS_SHOWN]
    ]
    title = "Trials on dev" + (f", the best {len(rows)}" if len(rows) < len(trials) else "")
    print_table(title, ["Trial", "State", *objectives, *names], rows, words=2)
    if document["final"]:
        table = final_table(dict(document))
        print_table(table.title, table.header, table.rows)
    if confirmation := document["confirmation"]:
        _confirmation(confirmation)
    for note in document["notes"]:
        warn(note)
    if best := document["best"]:
        file = shlex.quote(best["config"])
        name = "The defaults are" if document["defaults_won"] else f"Trial {best['number']} is"
        text = f"{name} the best. To repeat: everlearn run {file}"
        out.print(printable(text), soft_wrap=True)


def dry_run(document: Document) -> None:
    rows = [
        [each["name"], ", ".join(each["tasks"]), f"{each['tasks_done']} of {len(each['tasks'])}"]
        for each in document["streams"]
    ]
    total = document["total_streams"]
    title = "1 stream" if total == 1 else f"{total} streams"
    if "trials" in document:
        title = f"At most {title}, for {document['trials']} trials and what follows them"
    print_table(title, ["Stream", "Order", "Tasks done"], rows, words=2)
    resources = [
        [name.replace("_", " "), "by the cluster's nodes" if value is None else f"{value:g}"]
        for name, value in document["resources"].items()
    ]
    resources.append(["precision", document["precision"] or "by the cluster's nodes"])
    print_table("Resources", ["", "Needed"], resources)


def _confirmation(analysis: Document) -> None:
    from orchestrator.statistics.tables import comparisons_table, scores_table

    titles = "On test, with fresh orders and seeds", "Paired difference"
    for title, make in zip(titles, (scores_table, comparisons_table), strict=True):
        if (table := make(dict(analysis))).rows:
            print_table(title, table.header, table.rows)
    for note in analysis["notes"]:
        warn(note)
