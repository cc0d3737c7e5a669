import json
import shutil
import subprocess
import sys

import pytest

import everlearn
from everlearn import InputError
from everlearn.editing import packing
from tests.model_fixtures import SAMPLES
from trainers.store.manifest import PACKED

HEAVY = ("torch", "transformers", "ray", "mlflow", "optuna", "pyarrow", "scipy", "sklearn")
WITHOUT_THEM = f"""
import sys
sys.modules.update(dict.fromkeys({HEAVY}))
from everlearn.cli.app import execute
sys.exit(execute(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def texts(demo):
    rows = demo["travel"].test + demo["home"].test
    return [row.text for row in rows] + ["", "🍕 <s> 北京", "long " * 200]


def labels(answers):
    return [
        (a.task, a.intent, a.slots, a.shortened, a.ranking and a.ranking[1][:2]) for a in answers
    ]


def test_where_int8_agrees_too_little_float32_replaces_it(
    source, packed, texts, tmp_path, monkeypatch
):
    out = shutil.copytree(packed, tmp_path / "packed")
    (out / "notes.txt").write_text("mine")
    monkeypatch.setattr("trainers.store.int8.WEIGHT_LEVELS", 0.6)
    monkeypatch.setattr(packing, "LEAST_AGREEMENT", 100)
    found = everlearn.pack(source, out)
    assert (found.precision, found.agreement) == ("float32", 100) and "In int8" in found.notes[0]
    assert len(list(out.glob("*.onnx"))) == 1 and (out / "notes.txt").exists()
    ours, theirs = (everlearn.predict(folder, texts, top_k=2) for folder in (out, source))
    assert labels(ours) == labels(theirs)
    assert [a.confidence for a in ours] == pytest.approx([a.confidence for a in theirs], abs=2e-4)


def test_int8_answers_alike_and_whatever_the_batch(source, packed, texts):
    model = everlearn.load(packed)
    together, alone = model.predict(texts), [model.predict(text) for text in texts]
    assert labels(together) == labels(alone)
    assert [a.confidence for a in together] == pytest.approx(
        [a.confidence for a in alone], abs=1.1e-4
    )
    same = [
        a.intent == b.intent
        for a, b in zip(together, everlearn.predict(source, texts), strict=True)
    ]
    assert sum(same) > 0.8 * len(same)


def test_it_holds_no_training_text_and_no_path_of_the_code(packed, demo):
    content = b"".join(file.read_bytes() for file in packed.iterdir())
    assert not any(row.text.encode() in content for row in demo["travel"].train)
    assert b"site-packages" not in content


def test_a_model_of_format_1_is_packed(tmp_path):
    expected = json.loads((SAMPLES / "format-1.json").read_text())
    everlearn.pack(SAMPLES / "format-1", tmp_path / "packed", precision="float32")
    answers = everlearn.predict(tmp_path / "packed", [line["text"] for line in expected])
    assert [answer.to_json() for answer in answers] == [
        line | {"confidence": pytest.approx(line["confidence"], abs=1e-3)} for line in expected
    ]


def test_the_commands_answer_without_the_heavy_libraries(packed, tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,intent\nfly to Rome,book_flight\n")

    def run(*line):
        command = [sys.executable, "-c", WITHOUT_THEM, *map(str, line)]
        return subprocess.run(command, capture_output=True, text=True)

    expected = everlearn.predict(packed, "fly to Rome").to_json()
    assert json.loads(run("predict", packed, file).stdout) == expected
    assert json.loads(run("evaluate", packed, file, "--json").stdout)["rows"] == 1
    refused = run("learn", tmp_path / "model", file)
    assert refused.returncode == 2 and "light install" in refused.stderr


def test_what_cannot_be_done_is_refused(source, packed, tmp_path, pairs):
    for action, message in [
        (lambda: everlearn.pack(SAMPLES / "format-1-slots", tmp_path / "a"), "Only a modular"),
        (lambda: everlearn.pack(source, source), "holds other files"),
        (lambda: everlearn.pack(packed, tmp_path / "b"), "is a packed model"),
        (lambda: everlearn.learn(packed, pairs["music"], "music"), "is a packed model"),
    ]:
        with pytest.raises(InputError, match=message):
            action()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("pattern", ["*.onnx", "*.safetensors", "tokenizer*", PACKED])
def test_a_damaged_file_is_named(packed, tmp_path, pattern):
    [file] = shutil.copytree(packed, tmp_path / "packed").glob(pattern)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"damaged: {file.name}"):
        everlearn.load(tmp_path / "packed")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / PACKED).write_text('{"format": 2}')
    with pytest.raises(InputError, match="later Everlearn"):
        everlearn.load(tmp_path)
