"""Turns a study's analysis into tables of text, for the terminal, the report and LaTeX."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.display import settings_text
from orchestrator.statistics.study import Analysis

UNDEFINED = "–"
INTERFERENCES_SHOWN, METHODS_PER_TABLE = 3, 4
VARIANTS = {
    "task_free": "without the task's name",
    "task_given": "with the task's name",
    "constrained": "among known labels only",
}
PROTOCOLS = {
    "task": "with the task's name given",
    "class": "class-incremental: over all rows, among all intents so far, with no task given",
    "domain": "domain-incremental: the mean over the tasks, with no task given",
}
TARGETS = {"intent_score": "Intents", "slots_score": "Slots"}
FINAL = {"forgetting": "Forgetting", "learning_accuracy": "Learning accuracy"}
FINAL |= {"macro_f1": "Macro-F1", "lca": "LCA"}
OVER_STEPS = {"avg_score": "Score", "avg_forgetting": "Forgetting"}
OVER_STEPS |= {"avg_learning_accuracy": "Learning accuracy"}
LCA = "LCA is the area under the dev learning curve."
AVERAGED = "Each figure after every task, averaged, as in PLE's Tables 3 and 5."


@dataclass(frozen=True)
class Table:
    """A table whose cells are already formatted as text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    words: tuple[int, ...] = (0,)
    """The indices of the columns that hold text, which are aligned left."""
    name: str = ""
    """The suffix of its file name."""
    bold: frozenset[tuple[int, int]] = frozenset()
    """The (row, column) of each cell to set in bold."""


def number(value: float | None, style: str = ".1f") -> str:
    """Format a number, with a dash for None and no negative zero."""
    return UNDEFINED if value is None else f"{value:z{style}}"


def span(interval: list[float] | None) -> str:
    """Format an interval as `[low, high]`."""
    return f"[{number(interval[0])}, {number(interval[1])}]" if interval else UNDEFINED


def ranked(analysis: Analysis) -> dict[str, Analysis]:
    """The methods that have a score, the best first."""
    scored = [item for item in analysis["methods"].items() if item[1]["mean"] is not None]
    return dict(sorted(scored, key=lambda item: -item[1]["mean"]))


def metric(method: Analysis, name: str) -> float | None:
    """A method's mean of one metric, or None if it lacks that metric."""
    return method["metrics"].get(name, {}).get("mean")


def conditions(analysis: Analysis) -> str:
    """The sentence that names the protocol, and any subset of the data."""
    subset = f" Data: {analysis['subset']}." if analysis.get("subset") else ""
    return f"Percentages, {PROTOCOLS[analysis.get('protocol') or 'task']}.{subset}"


def rows_kept(analysis: Analysis) -> str:
    """The sentence that says which methods keep training rows. Empty if that is not known."""
    counts = {name: metric(m, "stored_examples") for name, m in ranked(analysis).items()}
    if keeping := [f"{name} ({count:,.0f})" for name, count in counts.items() if count]:
        return f"Training rows are kept by {', '.join(keeping)}."
    return "No training rows are kept." if set(counts.values()) == {0} else ""


def final_columns(analysis: Analysis) -> dict[str, str]:
    """The headers of the metrics beside the score. With both targets, each has its own score."""
    known = {name for method in analysis["methods"].values() for name in method["metrics"]}
    return {name: header for name, header in TARGETS.items() if name in known} | FINAL


def scores_table(analysis: Analysis) -> Table:
    columns = final_columns(analysis)
    return Table(
        f"Final {analysis['split']} scores",
        ["Method", "Runs", "Mean", "95% interval", *columns.values()],
        [
            [name, str(len(m["runs"])), number(m["mean"]), span(m["ci95"])]
            + [number(metric(m, column)) for column in columns]
            for name, m in ranked(analysis).items()
        ],
        f"{conditions(analysis)} {LCA} {rows_kept(analysis)}".strip(),
        name="scores",
    )


def steps_table(analysis: Analysis) -> Table:
    return Table(
        "Averaged over the steps",
        ["Method", *OVER_STEPS.values()],
        [
            [name, *(number(metric(m, column)) for column in OVER_STEPS)]
            for name, m in ranked(analysis).items()
            if metric(m, "avg_forgetting") is not None
        ],
        AVERAGED,
        name="steps",
    )


def robustness_table(analysis: Analysis) -> Table:
    return Table(
        "Robustness to the order",
        ["Method", "Orders", "Worst order", "AOPD", "MOPD", "Order variance", "Seed variance"],
        [
            [name, str(len(m["orders"]))]
            + [number(value) for value in (m["worst_order"]["mean"], m["aopd"], m["mopd"])]
            + [number(m[f"{factor}_variance"], ".2f") for factor in ("order", "seed")]
            for name, m in ranked(analysis).items()
            if len(m["orders"]) > 1
        ],
        "AOPD and MOPD are the mean and the greatest range of a task's score over the orders. "
        "Each variance is with the other factor held fixed.",
        name="robustness",
    )


def comparisons_table(analysis: Analysis) -> Table:
    def row(pair: Analysis) -> list[str]:
        a, b, interval = pair["a"], pair["b"], pair["ci95"]
        if pair["difference"] < 0:
            a, b, interval = b, a, interval and [-interval[1], -interval[0]]
        verdict = "significant" if pair["significant"] else "not significant"
        if pair["significant"] and 1 in (pair["seeds"], pair["orders"]):
            verdict += " for this seed" if pair["seeds"] == 1 else " for this order"
        return [
            a,
            b,
            number(abs(pair["difference"])),
            span(interval),
            *("<0.001" if p < 0.001 else f"{p:.3f}" for p in (pair["p"], pair["p_holm"])),
            verdict if pair["can_pass"] else "too few runs",
        ]

    return Table(
        "Paired comparisons",
        ["Ahead", "Behind", "By", "95% interval", "p", "Holm p", "Verdict"],
        [row(pair) for pair in analysis["comparisons"]],
        "Permutation tests on the same orders and seeds. Intervals are not Holm-corrected.",
        words=(0, 1, 6),
        name="comparisons",
    )


def tasks_table(analysis: Analysis) -> Table:
    methods = ranked(analysis)

    def cell(method: Analysis, task: str) -> str:
        score, opd = number(method["task_means"].get(task)), method["opd"].get(task)
        return score if opd is None else f"{score} ({number(opd)})"

    return Table(
        "Final score of each task (OPD)",
        ["Task", *methods],
        [[task, *(cell(m, task) for m in methods.values())] for task in task_names(analysis)],
        name="opd",
    )


def task_names(analysis: Analysis) -> list[str]:
    return sorted({task for method in analysis["methods"].values() for task in method["opd"]})


def worst_orders_table(analysis: Analysis) -> Table:
    rows = [
        [name, " → ".join(m["worst_order"]["tasks"]), number(m["worst_order"]["mean"])]
        for name, m in ranked(analysis).items()
        if m["order_variance"]
    ]
    return Table("Worst orders", ["Method", "Order", "Mean"], rows, words=(0, 1), name="orders")


def interference_table(analysis: Analysis) -> Table:
    rows = [
        [name, pair["learned"], pair["hurt"], number(pair["drop"]), str(pair["runs"])]
        for name, method in ranked(analysis).items()
        for pair in method["interference"][:INTERFERENCES_SHOWN]
        if pair["drop"] > 0
    ]
    header = ["Method", "Learning", "Hurts", "By", "Runs"]
    return Table("Which task hurts which most", header, rows, words=(0, 1, 2), name="interference")


def variant_tables(analysis: Analysis) -> list[Table]:
    """A table for each other way of scoring the final models, such as with no task given."""
    rows = defaultdict(list)
    for name, method in ranked(analysis).items():
        for key, found in method["metrics"].items():
            if key.endswith("_score") and key not in OVER_STEPS | TARGETS:
                variant = key.removesuffix("_score")
                rows[variant].append([name, number(found["mean"]), span(found["ci95"])])
    return [
        Table(
            f"Scores {VARIANTS.get(variant, f'under {variant}')}",
            ["Method", "Mean", "95% interval"],
            found,
            "The same final models, under another protocol than in the other tables.",
            name=f"variant-{variant}",
        )
        for variant, found in rows.items()
    ]


def costs_table(analysis: Analysis) -> Table:
    columns = ["trainable_parameters", "stored_parameters", "stored_examples", "training_seconds"]
    return Table(
        "Cost of a run",
        ["Method", *(column.replace("_", " ").capitalize() for column in columns)],
        [
            [name, *(number(metric(method, column), ",.0f") for column in columns)]
            for name, method in ranked(analysis).items()
        ],
        name="costs",
    )


def final_table(sweep: Analysis) -> Table:
    """The results of a search's final. `sweep` is the output of `Sweep.describe`."""
    names = [f"trial {finalist['trial']}" for finalist in sweep["final"][:-1]] + ["the defaults"]
    rows = []
    for name, finalist in zip(names, sweep["final"], strict=True):
        raced = None if finalist["trial"] is None else sweep["trials"][finalist["trial"]]["value"]
        rows.append([name, number(raced, ".2f"), number(finalist["value"], ".2f")])
    header = ["Setting", "In the race", "On fresh streams"]
    return Table("The final, on dev", header, rows, name="final")


def chosen_table(settings: Mapping[str, Mapping[str, Any]]) -> Table:
    """The settings that tuning chose for each arm."""
    rows = [[label, settings_text(chosen) or "the defaults"] for label, chosen in settings.items()]
    header = ["Method", "Settings"]
    return Table("Settings chosen on dev", header, rows, words=(0, 1), name="settings")


def all_tables(analysis: Analysis) -> list[Table]:
    """All tables that have rows. Each is narrow enough for a terminal or a printed page."""
    first = scores_table, steps_table, robustness_table, comparisons_table
    tables = [make(analysis) for make in first]
    methods = list(ranked(analysis).items())
    for start in range(0, len(methods), METHODS_PER_TABLE):
        tables.append(tasks_table({"methods": dict(methods[start : start + METHODS_PER_TABLE])}))
    tuned = {name: m["tuned"]["settings"] for name, m in methods if "tuned" in m}
    tables += [chosen_table(tuned), worst_orders_table(analysis), interference_table(analysis)]
    tables += [*variant_tables(analysis), costs_table(analysis)]
    return [table for table in tables if table.rows]
