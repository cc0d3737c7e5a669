"""The commands that get predictions from a model: `predict` and `evaluate`."""

import json
import os
import re
import select
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import typer

from everlearn.cli.options import (
    Device,
    Files,
    IgnoredOption,
    Json,
    ModelDir,
    Plugin,
    option,
    parse_assignments,
)
from everlearn.cli.output import print_json, print_table
from orchestrator.display import warn
from trainers.errors import InputError

SHORTENED = "%s are longer than the model's max_tokens, so their ends were not read."

Source = Annotated[str, typer.Argument(help="Plain lines or any data file; - is standard input.")]
GivenTask = Annotated[str | None, option("The utterances' task. By default the model finds it.")]
TopK = Annotated[int | None, option("Add a ranking of this many intents.", min=1)]
ColumnNames = Annotated[list[str] | None, option("Name a column: text_column=NAME.", "--set")]
Threshold = Annotated[
    float | None, option("The out-of-scope threshold to use in place of the calibrated one.")
]


def predict(
    model_dir: ModelDir,
    file: Source = "-",
    task: GivenTask = None,
    threshold: Threshold = None,
    top_k: TopK = None,
    assignments: ColumnNames = None,
    method: Plugin = None,
    device: Device = "cpu",
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
    workspace: IgnoredOption = None,
    preset: IgnoredOption = None,
) -> None:
    """Print one line of JSON for each utterance."""
    from everlearn.loading import load
    from trainers.data.files import read_utterances
    from trainers.data.spec import Columns
    from trainers.stream.memory import set_up_memory

    set_up_memory()
    texts = read_utterances(file, Columns.for_model(parse_assignments(assignments)))
    model = load(model_dir, device=device, method=method)
    model.predict([], task, threshold, top_k)  # check the options before waiting for input
    warn_once = cache(warn)
    try:
        for batch in _batches(texts, model.batch, _stdin_is_idle if file == "-" else lambda: False):
            answers = model.predict(batch, task, threshold, top_k)
            print("\n".join(_json_line(answer.to_json()) for answer in answers), flush=True)
            if any(answer.shortened for answer in answers):
                warn_once(SHORTENED % "Some utterances")
    except BrokenPipeError:  # the reader has gone, as `| head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def evaluate(
    model_dir: ModelDir,
    files: Files,
    task: GivenTask = None,
    threshold: Threshold = None,
    assignments: ColumnNames = None,
    method: Plugin = None,
    device: Device = "cpu",
    as_json: Json = False,
    workspace: IgnoredOption = None,
    preset: IgnoredOption = None,
) -> None:
    """Score a model on labelled files. Labels that it never learned count as out of scope."""
    from everlearn.editing.scoring import evaluate as evaluate_model
    from everlearn.loading import load

    model = load(model_dir, device=device, method=method)
    scores = evaluate_model(model, files, task, threshold, settings=parse_assignments(assignments))
    if scores["shortened"]:
        warn(SHORTENED % f"{scores['shortened']:,} row(s)")
    (print_json if as_json else _show_scores)(scores)


def _batches(texts: Iterator[str], size: int, idle: Callable[[], bool]) -> Iterator[list[str]]:
    """Group texts into batches of at most `size`.

    A batch ends early when `idle()` says that no more input is ready. If a line is invalid, the
    texts before it are yielded before the error is raised.
    """
    batch: list[str] = []
    try:
        for text in texts:
            batch.append(text)
            if len(batch) == size or idle():
                yield batch
                batch = []
    except InputError:
        yield from filter(None, [batch])
        raise
    yield from filter(None, [batch])


def _json_line(answer: Mapping[str, Any]) -> str:
    """Format an answer as one line of JSON.

    Non-ASCII letters stay readable. Unicode line separators and control characters are escaped.
    """
    text = json.dumps(answer, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8")
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _stdin_is_idle() -> bool:
    with suppress(OSError, ValueError):  # `select` does not support every kind of input
        return not select.select([sys.stdin], [], [], 0)[0]
    return False


def _show_scores(scores: Mapping[str, Any]) -> None:
    from everlearn.editing.changes import short_list

    score = {"intent": "Accuracy", "slots": "F1 by slot type", "both": "Mean of the next two"}
    names = {
        "rows": "Rows",
        "score": score[scores["target"]],
        "intent_score": score["intent"],
        "slots_score": score["slots"],
        "macro_f1": "Macro F1 of intents",
        "micro_f1": "Micro F1 of slots",
        "exact_match": "Exact match (%)",
        "rejected": "Called out of scope (%)",
        "auroc": "AUROC",
    }
    outside = scores["out_of_scope"]
    parts = {f"In scope, with the task {'given' if scores['task'] else 'not given'}": scores}
    if scores["taught"]["rows"]:
        parts["Taught to the model, so not a fair test"] = scores["taught"]
    if outside["labels"]:
        parts[f"Out of scope, never learned: {short_list(outside['labels'])}"] = outside
    for title, part in parts.items():
        rows = [[name, part[key]] for key, name in names.items() if key in part]
        print_table(title, ["Measure", "Value"], rows)
    if types := scores.get("slots"):
        rows = [[name, found["spans"], found["score"]] for name, found in types.items()]
        print_table("Slots", ["Type", "Spans", "F1"], rows)
    if confusions := scores.get("confusions"):
        print_table("Most common mistakes", ["Intent", "Taken for", "Rows"], confusions, words=2)
