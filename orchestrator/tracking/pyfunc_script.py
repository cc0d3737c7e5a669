"""The code that is saved in each MLflow model, and run by whatever loads it."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow

import everlearn
from trainers.store.backbone_copy import copy_pretrained


def link_backbone(place: Path, about: dict[str, str]) -> None:
    """Put the backbone at `place`, as a link to the experiment's shared copy.

    If that copy cannot be reached, the same revision of the pretrained model is fetched instead.
    """
    with suppress(Exception):  # Each kind of artifact store raises different errors.
        root = about["artifacts"]
        if mlflow.is_tracking_uri_set():  # The workspace may have moved.
            root = mlflow.get_experiment(about["experiment"]).artifact_location
        download = None if root.startswith("file:") else str(place.parent / "download")
        copy = mlflow.artifacts.download_artifacts(f"{root}/{about['path']}", dst_path=download)
        if Path(copy, about["last"]).is_file():
            place.symlink_to(copy)
    if not place.exists():
        copy_pretrained(about["name"], about["revision"], place)


class Pyfunc(mlflow.pyfunc.PythonModel):
    """Predicts as `everlearn predict` does, from a column `text` and an optional column `task`."""

    def load_context(self, context: Any) -> None:
        method, backbone = context.model_config["method"], context.model_config["backbone"]
        if file := context.artifacts.get("method"):
            method = f"{file}:{method}"
        self.scratch = TemporaryDirectory()
        folder = Path(self.scratch.name)
        for part in Path(context.artifacts["folder"]).resolve().iterdir():
            (folder / part.name).symlink_to(part)
        link_backbone(folder / backbone["folder"], backbone)
        self.model = everlearn.load(folder, method=method)

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        # There are no annotations, because MLflow would read them as the model's schema.
        rows = model_input.to_dict("records")
        places = defaultdict(list)
        for place, row in enumerate(rows):
            task = row.get("task")
            places[task if isinstance(task, str) and task else None].append(place)
        answers = {}
        try:
            for task, some in places.items():
                texts = [rows[place]["text"] for place in some]
                answers.update(zip(some, self.model.predict(texts, task), strict=True))
        except everlearn.InputError as error:
            raise mlflow.MlflowException.invalid_parameter_value(str(error)) from error
        return [answers[place].to_json() for place in range(len(rows))]


mlflow.models.set_model(Pyfunc())
