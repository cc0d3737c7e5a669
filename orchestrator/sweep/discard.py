"""Deleting the weights of streams that have lost. Their records stay."""

from collections.abc import Collection
from contextlib import suppress

from orchestrator.launch.site import Stop
from trainers.record import TRAINED, state_files, stream_folder
from trainers.storage import Store


def discard(store: Store, lost: Collection[str], needed: Collection[str]) -> None:
    """Their checkpoints, and what they trained for the cache unless a needed stream uses it too."""

    def in_use() -> None:
        raise Stop

    def trained(key: str) -> set[str]:
        return set(stream_folder(store, key).read_json(TRAINED) or ())

    shared = {name for key in needed for name in trained(key)} if lost else set()
    for key in lost:
        folder = stream_folder(store, key)
        if state_files(folder):
            with suppress(Stop), folder.lock("stream", in_use):
                for name in trained(key) - shared:
                    (store / "cache").delete(name)
                for name in (TRAINED, *state_files(folder)):
                    folder.delete(name)
