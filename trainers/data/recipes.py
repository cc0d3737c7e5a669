"""Turning each published data set into a benchmark's task. Nothing here depends on a seed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from trainers.data.benchmarks import Recipe
from trainers.data.readers import read_source
from trainers.data.sampling import keep_intents, keep_rows, sample, shuffled
from trainers.data.splits import by_text, complete_splits, separate_splits, text_key, without_texts
from trainers.data.task import Example, Rows, Task, by_intent

TOP_PARTS = ("TOP-S1", "TOP-S2", "TOP-S3")
CFID_TRAIN = CFID_DEV = 10
"""The rows of each intent that CFID reserves for training, and the most that it takes as dev."""
MINI_TRAIN, MINI_DEV, MINI_TEST = 400, 200, 400
"""The number of rows in each split of a mini benchmark's task."""
MINI_CLINC_INTENTS = 15
SHARING_SETS = ("MSLU", "MTOP", "HWU64")
SHARED_INTENTS = {
    "set_alarm": ("alarm/set_alarm", "CREATE_ALARM", "alarm_set"),
    "cancel_alarm": ("alarm/cancel_alarm", "DELETE_ALARM", "alarm_remove"),
    "show_alarms": ("alarm/show_alarms", "GET_ALARM", "alarm_query"),
    "set_reminder": ("reminder/set_reminder", "CREATE_REMINDER", "calendar_set"),
    "cancel_reminder": ("reminder/cancel_reminder", "DELETE_REMINDER", "calendar_remove"),
    "show_reminders": ("reminder/show_reminders", "GET_REMINDER", "calendar_query"),
    "get_weather": ("weather/find", "GET_WEATHER", "weather_query"),
}
"""Each shared intent's names in `SHARING_SETS`. HWU64 lists its reminders under `calendar`."""


def source_of(task: str) -> str:
    """Return the name of the catalog's data set from which a benchmark's task is built."""
    return "TOP" if task in TOP_PARTS else task


def prepare(name: str, recipe: Recipe) -> Task:
    """Read a public data set and apply a recipe to it.

    `intent`, `slots` and `both` keep those labels, and the `-mini` recipes also subsample the rows.
    `cfid` makes the few-shot splits of the PLE paper. `shared` keeps only the `SHARED_INTENTS`.
    """
    task = replace(read_source(source_of(name)), name=name)
    if recipe.startswith("slots"):
        task = task.map_rows(lambda row: row._replace(intent=None))
    else:
        if recipe != "both":
            task = task.map_rows(lambda row: row._replace(slots=None))
        # ATIS joins the labels of an utterance that has several intents with "#".
        task = keep_rows(task, lambda row: "#" not in (row.intent or ""))
    if recipe == "cfid":
        return cfid_task(task)
    if recipe == "shared":
        names = {own[SHARING_SETS.index(name)]: new for new, own in SHARED_INTENTS.items()}
        return separate_splits(task.relabelled(names))
    if name in TOP_PARTS:
        task = _top_part(task)
    task = complete_splits(task)
    return _mini_task(task) if recipe.endswith("mini") else task


def cfid_task(task: Task) -> Task:
    """Split a data set for CFID, the few-shot benchmark of the PLE paper.

    The rule is inferred from the counts in the paper's Table 1, and is stated in
    docs/benchmarks.md. The resulting `train` is the pool from which the shots are drawn.

    The paper does not say which rows it takes. We avoid texts that are also in test, or that differ
    from another only in case and spacing, unless an intent has too few other rows.
    """
    pool = by_intent(
        _first_of_each_text(row for row in task.train + task.dev if row.intent != "COMBINE")
    )
    pool = {intent: rows for intent, rows in pool.items() if len(rows) > CFID_TRAIN}
    # MSLU's reader has already dropped its test repeats, by their raw text.
    test = task.test if task.name == "MSLU" else _first_of_each_text(task.test)
    test = tuple(row for row in test if row.intent in pool)
    taken = set(by_text(test))
    train: list[Example] = []
    dev: list[Example] = []
    for rows in pool.values():
        fresh: list[Example] = []
        repeats: list[Example] = []
        for row in shuffled(rows, task.name):
            key = text_key(row.text)
            (repeats if key in taken else fresh).append(row)
            taken.add(key)
        ranked = fresh + repeats
        train += ranked[:CFID_TRAIN] + fresh[CFID_TRAIN + CFID_DEV :]
        dev += ranked[CFID_TRAIN : CFID_TRAIN + CFID_DEV]
    return Task(task.name, tuple(train), tuple(dev), test)


def _first_of_each_text(rows: Iterable[Example]) -> Rows:
    first: dict[str, Example] = {}
    for row in rows:
        first.setdefault(row.text, row)
    return tuple(first.values())


def _top_part(task: Task) -> Task:
    """Return one of three parts of TOP, as a substitute for the DCL paper's unpublished split.

    Intents with at least 5 training rows are sorted by size and assigned to the parts in turn.
    """
    sizes = Counter(row.intent or "" for row in task.train)
    ranked = [intent for intent, size in sizes.most_common() if size >= 5]
    return keep_intents(task, ranked[TOP_PARTS.index(task.name) :: len(TOP_PARTS)])


def _mini_task(task: Task) -> Task:
    """Subsample the task so that it trains quickly on a CPU, with no dev or test text in train."""
    if task.name == "CLINC150":
        task = keep_intents(task, list(by_intent(task.train))[:MINI_CLINC_INTENTS])
    dev = sample(task.dev, MINI_DEV, "dev")
    test = sample(task.test, MINI_TEST, "test")
    unscored = without_texts(task.train, dev + test)
    return Task(task.name, sample(unscored, MINI_TRAIN, "train"), dev, test)
