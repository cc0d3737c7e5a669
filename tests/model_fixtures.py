"""Fixtures for the tests of model folders."""

import csv
import shutil
from pathlib import Path

import pytest

import everlearn

SAMPLES = Path(__file__).with_name("samples")
"""A workspace and model folders in each released format."""


@pytest.fixture(scope="session")
def quick(tiny):
    return {"backbone": tiny("bert"), "effort": 0.5, "adapter_rank": 4, "tagger_effort": 1}


@pytest.fixture(scope="session")
def pairs(demo):
    """The demo tasks' training rows as (text, intent)."""
    return {name: [row[:2] for row in task.train] for name, task in demo.items()}


@pytest.fixture(scope="session")
def original(tmp_path_factory, quick, pairs):
    folder = tmp_path_factory.mktemp("models") / "model"
    for task in "travel", "banking":
        everlearn.learn(folder, pairs[task], task, settings=quick)
    return folder


@pytest.fixture
def model(original, tmp_path):
    """A folder of one's own, with a model of travel and banking."""
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def table(tmp_path):
    def write(name, rows, header=("text", "intent")):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return str(tmp_path / name)

    return write


@pytest.fixture(scope="session")
def content():
    """Every file of a folder, with its bytes."""
    return lambda folder: {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file() and file.suffix != ".lock"
    }
