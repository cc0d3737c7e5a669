"""The built-in benchmarks. This module imports nothing heavy, so `--help` can list them."""

from typing import Literal, NamedTuple

Recipe = Literal["cfid", "intent", "slots", "intent-mini", "slots-mini", "shared", "both"]
"""The name of a procedure that turns a published data set into a task. See `recipes.prepare`."""


class Benchmark(NamedTuple):
    """The definition of a benchmark that is built from public data sets."""

    description: str
    recipe: Recipe
    tasks: tuple[str, ...]
    paper_orders: tuple[tuple[str, ...], ...] = ()
    """The task orders that the benchmark's paper reports."""
    shots: int | None = None
    """The default number of training rows for each intent. None means all of them."""
    split_into: int | None = None
    """The default number of tasks into which a single data set is divided by intent."""


def _orders(*lines: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(line.split()) for line in lines)


_CFID_ORDERS = _orders("CLINC150 ATIS HWU64 BANKING77 MTOP SNIPS LEYZER MSLU TOP")
# The intent and slot orders are those of the DCL paper's Table 10.
_INTENT_ORDERS = _orders(
    "TOP-S1 HWU64 SNIPS BANKING77 CLINC150 TOP-S2 TOP-S3 ATIS",
    "BANKING77 HWU64 TOP-S1 TOP-S3 CLINC150 TOP-S2 SNIPS ATIS",
    "SNIPS ATIS TOP-S2 TOP-S3 CLINC150 BANKING77 HWU64 TOP-S1",
    "CLINC150 SNIPS TOP-S3 BANKING77 TOP-S2 HWU64 TOP-S1 ATIS",
    "BANKING77 TOP-S2 TOP-S1 ATIS TOP-S3 HWU64 CLINC150 SNIPS",
    "CLINC150 TOP-S1 TOP-S2 ATIS SNIPS HWU64 BANKING77 TOP-S3",
)
_SLOT_ORDERS = _orders(
    "MIT-Movie DSTC8 MIT-Restaurant SNIPS ATIS",
    "MIT-Movie SNIPS DSTC8 MIT-Restaurant ATIS",
    "ATIS MIT-Movie DSTC8 MIT-Restaurant SNIPS",
    "DSTC8 MIT-Restaurant MIT-Movie ATIS SNIPS",
    "MIT-Movie ATIS SNIPS MIT-Restaurant DSTC8",
    "SNIPS ATIS MIT-Restaurant MIT-Movie DSTC8",
)

PUBLIC = {
    "cfid-5": Benchmark(
        "PLE's nine intent tasks, 5 shots", "cfid", _CFID_ORDERS[0], _CFID_ORDERS, shots=5
    ),
    "cfid-10": Benchmark(
        "PLE's nine intent tasks, 10 shots", "cfid", _CFID_ORDERS[0], _CFID_ORDERS, shots=10
    ),
    "dcl-intent": Benchmark(
        "DCL's eight intent tasks, full size", "intent", _INTENT_ORDERS[0], _INTENT_ORDERS
    ),
    "dcl-slot": Benchmark(
        "DCL's five slot tasks, full size", "slots", _SLOT_ORDERS[0], _SLOT_ORDERS
    ),
    "dcl-intent-mini": Benchmark(
        "Four of DCL's intent tasks, sized for a CPU",
        "intent-mini",
        ("SNIPS", "TOP-S1", "ATIS", "CLINC150"),
        _INTENT_ORDERS,
    ),
    "dcl-slot-mini": Benchmark(
        "Three of DCL's slot tasks, sized for a CPU",
        "slots-mini",
        ("SNIPS", "ATIS", "MIT-Restaurant"),
        _SLOT_ORDERS,
    ),
    "atis-snips": Benchmark("ATIS and SNIPS, with intents and slots", "both", ("ATIS", "SNIPS")),
    "clinc150": Benchmark(
        "CLINC150 as one task, for shots and split_into", "intent", ("CLINC150",)
    ),
    "banking77": Benchmark(
        "BANKING77 as one task, for shots and split_into", "intent", ("BANKING77",)
    ),
    "clinc150-in-10": Benchmark(
        "CLINC150 in 10 tasks of 15 intents", "intent", ("CLINC150",), split_into=10
    ),
    "clinc150-in-15": Benchmark(
        "CLINC150 in 15 tasks of 10 intents", "intent", ("CLINC150",), split_into=15
    ),
    "banking77-in-7": Benchmark(
        "BANKING77 in 7 tasks of 11 intents", "intent", ("BANKING77",), split_into=7
    ),
    "three-assistants": Benchmark(
        "The seven alarm, reminder and weather intents that MSLU, MTOP and HWU64 share",
        "shared",
        ("MSLU", "MTOP", "HWU64"),
    ),
}

BENCHMARKS = {
    "demo": "Four small model-labelled tasks with intents and slots; no download",
    **{name: benchmark.description for name, benchmark in PUBLIC.items()},
}
"""A one-line description of every benchmark, by name."""
