"""Where the files of logged models are among MLflow's artifacts."""

from pathlib import Path

RUN_MODEL_FOLDER = "model"
"""The model's folder among its run's artifacts."""
BACKBONES = "backbones"
"""The folder among an experiment's artifacts that holds one copy of each backbone."""


def on_disk(uri: str) -> Path | None:
    """The local path of an artifact URI, or None if the artifact is stored remotely."""
    from mlflow.utils.file_utils import local_file_uri_to_path

    return Path(local_file_uri_to_path(uri)) if uri.startswith("file:") else None
