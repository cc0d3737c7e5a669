"""Deletes the weights of streams whose trials have lost. Their records are kept."""

from collections.abc import Collection
from contextlib import suppress

from orchestrator.launch.channel import Stop
from trainers.store.storage import Store
from trainers.stream.record import TRAINED, state_files, stream_folder, trained_files


def discard(store: Store, lost: Collection[str], needed: Collection[str]) -> None:
    """Delete the checkpoints of the `lost` streams, and the models that they put into the cache.

    Cache entries that a `needed` stream uses are kept, and a stream that is running is skipped.
    """

    def in_use() -> None:
        raise Stop

    kept = (stream_folder(store, key) for key in needed if lost)
    shared = {name for folder in kept for name in trained_files(folder)}
    for key in lost:
        folder = stream_folder(store, key)
        if state_files(folder):
            with suppress(Stop), folder.lock("stream", in_use):
                for name in trained_files(folder) - shared:
                    (store / "cache").delete(name)
                for name in (TRAINED, *state_files(folder)):
                    folder.delete(name)
