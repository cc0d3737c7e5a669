"""Logging a stream's model to MLflow."""

import os
import re
import shutil
import warnings
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.display import warn_once
from orchestrator.passwords import hide_passwords
from orchestrator.tracking.artifacts import BACKBONES, RUN_MODEL_FOLDER, on_disk
from orchestrator.tracking.metrics import final_metrics
from orchestrator.tracking.runs import Runs, RunSpec
from trainers.data.task import Task
from trainers.hashing import digest
from trainers.store.export import export_stream
from trainers.store.folder import Folder
from trainers.store.storage import Store
from trainers.store.without_rows import export_without_rows
from trainers.stream.record import Record

UPLOAD_MARKER = "complete"
"""The file that is written last into a backbone's folder, to show that the upload finished."""
MAX_NAME_LENGTH = 200
NOT_LOGGED = (
    "%s cannot answer without your rows, so its model is not logged to MLflow. "
    "`everlearn export` gives it."
)


def log_model(
    runs: Runs, entry: RunSpec, record: Record, folder: Store, private: Collection[Task] = ()
) -> None:
    """Log the stream in `folder` as a named pyfunc model, and as `runs:/RUN_ID/model`.

    It holds no row of the `private` tasks. A model that cannot answer without them is not logged.
    """
    from mlflow.entities import LoggedModelOutput

    client, run, step = runs.client, runs.open(entry), len(record.stages)
    title = f"{entry.name}, {entry.parent.name}" if entry.parent else entry.name
    name = re.sub("[/:.%\"']", "_", title)[:MAX_NAME_LENGTH]  # MLflow refuses these characters.
    params = {key: str(value) for key, value in {**runs.shared_params, **entry.params}.items()}
    # Record and drop MLflow's warnings about type hints and input examples, which users cannot act
    # on. Warning filters do not stop them.
    with TemporaryDirectory() as scratch, warnings.catch_warnings(record=True):
        exported, saved = Path(scratch, "folder"), Path(scratch, "saved")
        if not private:
            export_stream(folder, exported)
        elif not export_without_rows(record, folder, exported, private):
            warn_once(NOT_LOGGED % record.spec.method)
            return
        _save(record, exported, saved, _move_backbone(runs, Folder(exported)))
        model = client.create_logged_model(runs.experiment, name, run.id, params=params)
        client.log_model_artifacts(model.model_id, str(saved))
        if not _hard_link(model.artifact_location, client.get_run(run.id).info.artifact_uri):
            client.log_artifacts(run.id, str(saved), RUN_MODEL_FOLDER)
    points = [(metric, value, step) for metric, value in final_metrics([record]).items()]
    runs.log(run, points, model=model.model_id)
    client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(model.model_id, step)])


def _move_backbone(runs: Runs, folder: Folder) -> dict[str, str]:
    """Move the backbone from the model's folder into the experiment's artifacts.

    All models share that one copy. Returns what `pyfunc_script.py` needs in order to find it.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    manifest = folder.manifest()
    copy, root = folder.path / manifest.backbone, runs.client.get_experiment(runs.experiment)
    files = [
        checksum for name, checksum in manifest.files.items() if name.startswith(manifest.backbone)
    ]
    path = f"{BACKBONES}/{digest(sorted(files))}"
    artifacts = get_artifact_repository(root.artifact_location, runs.workspace.tracking_uri)
    with runs.workspace.setup_lock():
        if f"{path}/{UPLOAD_MARKER}" not in {file.path for file in artifacts.list_artifacts(path)}:
            artifacts.log_artifacts(str(copy), path)
            (copy / UPLOAD_MARKER).write_text(manifest.settings["backbone"], "utf-8")
            artifacts.log_artifact(str(copy / UPLOAD_MARKER), path)
    shutil.rmtree(copy)
    return {
        "name": manifest.settings["backbone"],
        "revision": manifest.revision,
        "experiment": runs.experiment,
        "artifacts": hide_passwords(root.artifact_location),
        "path": path,
        "last": UPLOAD_MARKER,
        "folder": manifest.backbone,
    }


def _hard_link(model: str, run: str) -> bool:
    """Hard-link the model's files into the run's artifacts. Returns False if that is impossible."""
    if (source := on_disk(model)) and (target := on_disk(run)):
        with suppress(OSError):
            shutil.copytree(source, target / RUN_MODEL_FOLDER, copy_function=os.link)
            return True
        shutil.rmtree(target / RUN_MODEL_FOLDER, ignore_errors=True)
    return False


def _save(record: Record, exported: Path, path: Path, backbone: dict[str, str]) -> None:
    """Save an MLflow pyfunc model as code, so that nothing is pickled.

    A user's method file is included.
    """
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    place, _, name = record.spec.method.rpartition(":")
    plugin = {"method": place} if place.endswith(".py") else {}
    inputs = [ColSpec("string", "text"), ColSpec("string", "task", required=False)]
    mlflow.pyfunc.save_model(
        str(path),
        python_model=str(Path(__file__).with_name("pyfunc_script.py")),
        artifacts={"folder": str(exported), **plugin},
        model_config={"method": name if plugin else record.spec.method, "backbone": backbone},
        signature=ModelSignature(Schema(inputs)),
        pip_requirements=[f"{each}=={version(each)}" for each in ("everlearn", "mlflow")],
    )
