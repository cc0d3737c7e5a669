"""From a `DataSpec` to the tasks that a stream learns."""

from trainers.data.demo import CREDIT, demo_tasks
from trainers.data.orders import match_tasks
from trainers.data.spec import Dataset, DataSpec
from trainers.errors import unknown


def load_dataset(spec: DataSpec, seed: int) -> Dataset:
    """The tasks that `spec` describes. The seed draws the shots and nothing else."""
    if spec.benchmark != "demo":
        raise unknown("benchmark", spec.benchmark or "", ["demo"])
    tasks = {task.name: task for task in demo_tasks()}
    chosen = {name: tasks[name] for name in match_tasks(spec.tasks or tasks, tasks)}
    return Dataset("demo", spec.target or "intent", chosen, credits=(CREDIT,))
