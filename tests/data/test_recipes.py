from collections import Counter

from trainers.data.benchmarks import PUBLIC
from trainers.data.catalog import catalog
from trainers.data.recipes import cfid_task, source_of
from trainers.data.task import Example, Task


def examples(intent, numbers):
    return tuple(Example(f"{intent} {n}", intent) for n in numbers)


def test_the_cfid_rule_pools_drops_repeats_and_sets_dev_aside():
    train = examples("big", range(30)) + examples("edge", range(6)) + examples("few", range(10))
    dev = examples("edge", range(4, 11)) + examples("few", range(10))
    test = examples("big", [99, 99]) + examples("few", [99])
    task = cfid_task(Task("t", train, dev, test))
    assert Counter(row.intent for row in task.train) == {"big": 20, "edge": 10}
    assert Counter(row.intent for row in task.dev) == {"big": 10, "edge": 1}
    assert task.test == examples("big", [99])


def test_cfid_shots_avoid_test_texts():
    task = cfid_task(Task("t", examples("a", range(40)), test=examples("a", range(30))))
    assert set(task.train) == set(examples("a", range(30, 40)))


def test_every_benchmark_task_has_a_source_and_a_place_in_each_order():
    for benchmark in PUBLIC.values():
        assert {source_of(task) for task in benchmark.tasks} <= catalog().keys()
        for order in benchmark.paper_orders:
            assert all(order.count(task) == 1 for task in benchmark.tasks)
