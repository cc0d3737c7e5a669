import pytest

import everlearn


@pytest.fixture(scope="session")
def source(tmp_path_factory, demo, tiny):
    """A model of two tasks with intents and slots."""
    folder = tmp_path_factory.mktemp("source") / "model"
    settings = {
        "backbone": tiny("bert"),
        "effort": 2,
        "tagger_effort": 30,
        "tagger_learning_rate": 0.01,
    }
    for name in "travel", "home":
        everlearn.learn(folder, demo[name].train, name, settings=settings)
    return folder


@pytest.fixture(scope="session")
def packed(source):
    everlearn.pack(source, source.with_name("packed"), precision="int8")
    return source.with_name("packed")
