"""Deletes MLflow runs and logged models, including the local files that MLflow would keep."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from orchestrator.tracking.artifacts import BACKBONES, RUN_MODEL_FOLDER, on_disk
from orchestrator.tracking.runs import JOB, all_pages, find_experiment, search
from orchestrator.workspace import Workspace


def delete_models(client: Any, run: Any, models: Collection[Any]) -> None:
    """Delete an MLflow run's logged `models`, their local files, and the run's own copy of them."""
    locations = [model.artifact_location for model in models]
    for uri in f"{run.info.artifact_uri}/{RUN_MODEL_FOLDER}", *locations:
        if (path := on_disk(uri)) and path.exists():
            shutil.rmtree(path)
    for model in models:
        client.delete_logged_model(model.model_id)


class LoggedModels:
    """The logged models of some jobs, to be measured and deleted. Registered models are kept.

    With `backbones`, the shared backbones are deleted too if no model remains.
    """

    def __init__(self, workspace: Workspace, jobs: Collection[str], backbones: bool) -> None:
        self.runs: dict[str, Any] = {}
        self.unregistered: list[Any] = []
        self.locations: list[str] = []
        self.in_registry: set[str] = set()
        """The ids of the runs that have a registered model."""
        if not (workspace.server or workspace.database.exists()):
            return
        self.client = client = workspace.client()
        if not (experiment := find_experiment(client)[1]):
            return
        for job in jobs:
            found = search(client, experiment, f"tags.`{JOB}` = '{job}'")
            self.runs |= {run.info.run_id: run.info for run in found}
        models = list(all_pages(client.search_logged_models, [experiment]))
        versions = all_pages(client.search_model_versions)
        sources = " ".join(f"{version.source} {version.run_id}" for version in versions)
        self.in_registry = {run for run in self.runs if run in sources}
        self.in_registry |= {model.source_run_id for model in models if model.model_id in sources}
        deletable = self.runs.keys() - self.in_registry
        self.unregistered = [model for model in models if model.source_run_id in deletable]
        self.locations = [model.artifact_location for model in self.unregistered]
        for run in self.unregistered_runs():
            self.locations.append(f"{run.artifact_uri}/{RUN_MODEL_FOLDER}")
        if backbones and not self.in_registry and len(self.unregistered) == len(models):
            root = client.get_experiment(experiment).artifact_location
            self.locations.append(f"{root}/{BACKBONES}")

    def unregistered_runs(self) -> list[Any]:
        return [run for run_id, run in self.runs.items() if run_id not in self.in_registry]

    def bytes(self) -> int:
        """The size of the local files. A file with several hard links counts once."""
        files = (file.stat() for at in self._folders() for file in at.rglob("*") if file.is_file())
        return sum({file.st_ino: file.st_size for file in files}.values())

    def delete(self) -> None:
        for folder in self._folders():
            shutil.rmtree(folder, ignore_errors=True)
        for model in self.unregistered:
            self.client.delete_logged_model(model.model_id)

    def _folders(self) -> Iterable[Path]:
        return filter(None, map(on_disk, self.locations))


class JobRuns(LoggedModels):
    """One job's MLflow runs with all their artifacts. Runs with a registered model are kept."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        super().__init__(workspace, [job], backbones=False)
        self.locations += [run.artifact_uri for run in self.unregistered_runs()]

    def delete(self) -> None:
        super().delete()
        for run in self.unregistered_runs():
            self.client.delete_run(run.run_id)
