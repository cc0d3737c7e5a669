"""Exports the model of a finished stream to a model folder."""

from everlearn.editing.card import model_card
from everlearn.editing.changes import Outcome, compare
from orchestrator.config import WorkspaceConfig
from orchestrator.tracking.lookup import find_stream
from orchestrator.workspace import Workspace
from trainers.store.card import CARD, write_card
from trainers.store.export import export_record, read_record
from trainers.store.folder import Folder
from trainers.store.manifest import Location


def export(
    run_id: str,
    model_dir: Location,
    workspace: Location | None = None,
    *,
    method: str | None = None,
    storage: str | None = None,
    tracking_uri: str | None = None,
    replace: bool = False,
) -> Outcome:
    """Write a finished model to a folder, with a model card.

    `run_id` is an MLflow run's id, or a job's name or key. From a job, it takes the stream of
    `method` with the best dev score.

    Without a `workspace`, it reads the same environment variables as the command does.
    """
    given = {"workspace": workspace, "storage": storage, "tracking_uri": tracking_uri}
    opened, folder = Workspace.of(WorkspaceConfig.from_python(given)), Folder(model_dir)
    choice = find_stream(opened, run_id, method)
    record, notes = read_record(choice.folder), list(choice.notes)
    manifest = export_record(record, choice.folder, model_dir, replace)
    with folder.writing():
        # Another command may have changed the model since it was exported.
        is_unchanged = folder.manifest().stream == record.key
        if is_unchanged and not write_card(folder.store, *model_card(record, manifest, choice)):
            notes.append(f"Everlearn did not write {CARD}, so it is kept, with no model card.")
    return compare(folder.path, None, manifest, dict.fromkeys(manifest.tasks, (0, 0)), notes)
