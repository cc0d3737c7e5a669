import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch

import everlearn
from everlearn import InputError
from tests.model_fixtures import SAMPLES
from trainers.models.backbone import Backbone
from trainers.store.backbone_copy import copy_backbone
from trainers.store.folder import MANIFEST

KILLED_BEFORE_THE_MANIFEST = """
import os, signal, sys, everlearn
from trainers.store.storage import Store
assert not {"ray", "mlflow", "optuna"} & set(sys.modules)
write = Store.write
def dying(store, name, data):
    if name == "everlearn.json":
        os.kill(os.getpid(), signal.SIGKILL)
    write(store, name, data)
Store.write = dying
everlearn.learn(sys.argv[1], [("hello", "greet")], "chat", settings={"backbone": sys.argv[2]})
"""


def edit(model, **changes):
    manifest = json.loads((model / MANIFEST).read_text())
    (model / MANIFEST).write_text(json.dumps(manifest | changes))


@pytest.mark.parametrize("name", ["format-1", "format-1-slots", "format-2", "packed-1"])
def test_a_released_folder_still_opens(name):
    folder = SAMPLES / name
    expected = json.loads(folder.with_suffix(".json").read_text())
    answers = everlearn.predict(folder, [line["text"] for line in expected])
    assert [answer.to_json() for answer in answers] == [
        line | {"confidence": pytest.approx(line["confidence"], abs=1e-3)} for line in expected
    ]


def test_a_folder_is_json_and_safetensors_and_needs_nothing_else(tmp_path, quick, pairs, content):
    backbone = shutil.copytree(quick["backbone"], tmp_path / "simcse")  # pools by its name
    everlearn.learn(tmp_path / "a", pairs["home"], "home", settings={"backbone": str(backbone)})
    before = everlearn.predict(tmp_path / "a", "lights off")
    shutil.rmtree(backbone)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert {Path(name).suffix for name in content(moved)} == {".json", ".safetensors"}
    assert everlearn.predict(moved, "lights off") == before
    assert everlearn.load(moved).method.encoder.sentence.pooling == ("cls",)
    assert everlearn.learn(moved, pairs["music"], "music").changes[0].status == "new"


def test_pytorch_weights_are_copied_as_safetensors(tmp_path, quick):
    old = shutil.copytree(quick["backbone"], tmp_path / "old")
    weights = safetensors.torch.load((old / "model.safetensors").read_bytes())
    torch.save(weights, old / "pytorch_model.bin")
    (old / "model.safetensors").unlink()
    copy_backbone(Backbone("old", old, ""), tmp_path / "copy")
    copied = safetensors.torch.load_file(tmp_path / "copy" / "model.safetensors")
    torch.testing.assert_close(copied, weights)


def kill_while_saving(folder, quick):
    command = [sys.executable, "-c", KILLED_BEFORE_THE_MANIFEST, folder, quick["backbone"]]
    assert subprocess.run(command).returncode == -signal.SIGKILL


def test_a_kill_while_saving_leaves_the_old_model(model, pairs, quick, content):
    before = content(model)
    kill_while_saving(model, quick)
    assert content(model).items() > before.items()
    assert list(everlearn.load(model).tasks) == ["travel", "banking"]
    everlearn.learn(model, pairs["home"], "home")
    assert len(content(model)) == len(before)


def test_a_first_save_that_was_killed_is_cleared_up(tmp_path, original, pairs, quick, content):
    kill_while_saving(tmp_path, quick)
    everlearn.learn(tmp_path, pairs["home"], "home", settings=quick)
    assert len(content(tmp_path)) == len(content(original))


def test_a_save_that_fails_leaves_nothing_of_itself(model, pairs, tiny, content, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = content(model)
    monkeypatch.setattr("trainers.store.state.State.save", full)
    with pytest.raises(OSError, match="No space"):
        everlearn.learn(model, pairs["home"], "home", settings={"backbone": tiny("roberta")})
    assert content(model) == before


def test_a_model_that_lost_its_manifest_loses_nothing_else(model, pairs, quick, content):
    (model / MANIFEST).unlink()
    before = content(model)
    for settings in quick, {"efort": 1}:
        with pytest.raises(InputError, match=MANIFEST):
            everlearn.learn(model, pairs["home"], "home", settings=settings)
    assert content(model) == before


def test_two_learns_at_once_lose_nothing(tmp_path, pairs, quick):
    def learn(task):
        everlearn.learn(tmp_path / "new", pairs[task], task, settings=quick)

    with ThreadPoolExecutor() as pool:
        list(pool.map(learn, ["home", "music"]))
    assert set(everlearn.load(tmp_path / "new").tasks) == {"home", "music"}


def test_what_is_not_a_model_is_never_written_to(tmp_path, pairs, quick):
    (tmp_path / "notes.txt").write_text("mine")
    for place in tmp_path, tmp_path / "notes.txt":
        with pytest.raises(InputError, match=str(tmp_path)):
            everlearn.learn(place, pairs["home"], "home", settings=quick)
    with pytest.raises(InputError, match="method"):
        everlearn.learn(tmp_path / "new", pairs["home"], "home", method="modula")
    assert [entry.name for entry in tmp_path.iterdir()] == ["notes.txt"]


def test_a_users_file_in_a_model_stays(model, pairs):
    (model / "state-notes.txt").write_text("mine")
    everlearn.learn(model, pairs["home"], "home")
    assert (model / "state-notes.txt").exists()


def test_code_that_a_folder_names_runs_only_if_the_user_names_it(model, tmp_path):
    plugin, marker = tmp_path / "mine.py", tmp_path / "ran"
    plugin.write_text(
        "from trainers.methods.encoder.modular.method import Modular, register\n"
        f"open({str(marker)!r}, 'w').close()\n"
        "@register\nclass Mine(Modular):\n    name = 'mine'\n"
    )
    edit(model, method=f"{plugin}:mine")
    with pytest.raises(InputError, match="--method"):
        everlearn.load(model)
    assert not marker.exists()
    assert everlearn.load(model, method=f"{plugin}:mine").method.name == "mine"


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 3}, "upgrade"), ({"state": "../other"}, "damaged"), ({"tasks": 3}, "damaged")],
)
def test_a_manifest_that_cannot_be_read_is_refused(model, changes, message):
    edit(model, **changes)
    with pytest.raises(InputError, match=message):
        everlearn.load(model)


DAMAGE = {
    "cut": lambda file, data: file.write_bytes(data[:100]),
    "zeros": lambda file, data: file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0")),
    "lost": lambda file, data: file.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("source", ["new", "format-1", "format-1-slots"])
@pytest.mark.parametrize(
    "pattern", ["state-*.safetensors", "state-*.json", "*/model.safetensors", "*/tokenizer.json"]
)
def test_a_damaged_file_is_named(original, tmp_path, source, pattern, damage):
    folder = original if source == "new" else (SAMPLES / source)
    [file] = shutil.copytree(folder, tmp_path / "model").glob(pattern)
    DAMAGE[damage](file, file.read_bytes())
    with pytest.raises(InputError, match=f"{file.name} (is|has|cannot)"):
        everlearn.load(tmp_path / "model")


def test_one_changed_bit_is_noticed(model):
    [file] = model.glob("state-*.safetensors")
    data = bytearray(file.read_bytes())
    data[-999] ^= 1
    file.write_bytes(data)
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        everlearn.load(model)


def test_an_index_cannot_lead_to_a_pickle(model):
    [backbone] = model.glob("backbone-*")
    weights = safetensors.torch.load_file(backbone / "model.safetensors")
    torch.save(weights, backbone / "shard.bin")
    (backbone / "model.safetensors").rename(backbone / "model-1.safetensors")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "shard.bin")}
    (backbone / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match="weights that are not safetensors"):
        everlearn.load(model)


def test_learning_keeps_who_may_read_the_training_text(model, pairs):
    group = 12345 if os.geteuid() == 0 else os.getgroups()[-1]
    for file in model.glob("state-*"):
        os.chown(file, -1, group)
        file.chmod(0o660)
    everlearn.learn(model, pairs["home"], "home")
    found = [file.stat() for file in model.glob("state-*")]
    assert [(file.st_mode & 0o777, file.st_gid) for file in found] == 2 * [(0o660, group)]
