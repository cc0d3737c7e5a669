from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.data.parquet import task_from_bytes, task_to_bytes
from trainers.data.task import Example, Slot, Task

texts = st.text("a0 \n\0é日😀", max_size=5)
offsets = st.none() | st.integers(0, 10_000)
slots = st.lists(st.builds(Slot, texts, texts, offsets, offsets), max_size=2).map(tuple)
examples = st.builds(Example, texts, st.none() | texts, st.none() | slots)
rows = st.lists(examples, max_size=3).map(tuple)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.builds(Task, texts, rows, rows, rows))
def test_a_task_survives_parquet(task):
    again = task_from_bytes(task_to_bytes(task))
    assert again == task
    assert again.digest == task.digest
