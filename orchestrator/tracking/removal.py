"""Deleting runs and logged models, with their files on this disk, which MLflow would keep."""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from orchestrator.tracking.models import BACKBONES, IN_RUN, on_disk
from orchestrator.tracking.runs import JOB, all_pages, find_experiment, search
from orchestrator.workspace import Workspace


class LoggedModels:
    """Those of some jobs. With `backbones`, these go too once no model is left to need them."""

    def __init__(self, workspace: Workspace, jobs: Collection[str], backbones: bool) -> None:
        self.runs: dict[str, Any] = {}
        self.unregistered: list[Any] = []
        self.places: list[str] = []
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
        free = self.runs.keys() - self.in_registry
        self.unregistered = [model for model in models if model.source_run_id in free]
        self.places = [model.artifact_location for model in self.unregistered]
        self.places += [f"{run.artifact_uri}/{IN_RUN}" for run in self.free_runs()]
        if backbones and not self.in_registry and len(self.unregistered) == len(models):
            self.places.append(f"{client.get_experiment(experiment).artifact_location}/{BACKBONES}")

    def free_runs(self) -> list[Any]:
        return [run for run_id, run in self.runs.items() if run_id not in self.in_registry]

    def bytes(self) -> int:
        """A file with several hard links counts once."""
        files = (file.stat() for at in self._folders() for file in at.rglob("*") if file.is_file())
        return sum({file.st_ino: file.st_size for file in files}.values())

    def delete(self) -> None:
        for folder in self._folders():
            shutil.rmtree(folder, ignore_errors=True)
        for model in self.unregistered:
            self.client.delete_logged_model(model.model_id)

    def _folders(self) -> Iterable[Path]:
        return filter(None, map(on_disk, self.places))


class JobRuns(LoggedModels):
    """One job's runs, with all that they logged. Those with a registered model stay."""

    def __init__(self, workspace: Workspace, job: str) -> None:
        super().__init__(workspace, [job], backbones=False)
        self.places += [run.artifact_uri for run in self.free_runs()]

    def delete(self) -> None:
        super().delete()
        for run in self.free_runs():
            self.client.delete_run(run.run_id)
