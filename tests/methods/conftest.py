import pytest

from trainers.methods.lesson import Lesson
from trainers.methods.registry import find_method
from trainers.stream.loop import build_method
from trainers.stream.spec import make_spec
from trainers.training import seeded

# Settings for short runs. Each method takes only the ones that it has.
QUICK = {
    "episodes": 3,
    "student_episodes": 3,
    "epochs": 1,
    "min_steps": 1,
    "batch_size": 16,
    "adapter_rank": 8,
    "tagger_effort": 1,
    "latent_dim": 8,
    "curve_points": 1,
    "random_features": 64,
}


@pytest.fixture(scope="session")
def quick_spec(tiny, demo):
    """A spec that trains for a few steps on a tiny backbone and the first demo tasks."""

    def make(name, tasks=2, **settings):
        own = ("target", "seed", "test", "precision", "protocol")
        options = {key: settings.pop(key) for key in own if key in settings}
        kind = find_method(name)
        quick = {key: value for key, value in QUICK.items() if key in kind.Settings.model_fields}
        backbone = tiny("gpt2" if kind.family == "generative" else "bert")
        if "tuning" in kind.Settings.model_fields and settings.get("tuning") != "prefix_adapter":
            del quick["adapter_rank"]
        chosen = list(demo.values())[:tasks] if isinstance(tasks, int) else tasks
        overrides = {**quick, "backbone": backbone, **settings}
        return make_spec(name, chosen, overrides=overrides, **options)

    return make


@pytest.fixture(scope="session")
def teach():
    """Teach a method a task as the stream would, and return the lesson."""

    def teach(method, task, final=True):
        lesson = Lesson(task.name, task.train, task.dev, final)
        with seeded(method.context.seed, task.name, "learning"):
            method.learn(lesson)
        return lesson

    return teach


@pytest.fixture(scope="session")
def trained(quick_spec, teach, demo):
    """`trained("ple", 2, ways=3)` is a method that has learned two demo tasks, and its lessons."""

    def train(name, tasks=2, **options):
        spec = quick_spec(name, tasks, **options)
        method = build_method(spec)
        return method, [teach(method, demo[task], task == spec.order[-1]) for task in spec.order]

    return train
