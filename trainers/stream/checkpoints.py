"""Saves and loads a stream's checkpoints.

The record is written last, so an interrupted save is never resumed from.
"""

from contextlib import suppress

from trainers.errors import DamagedError
from trainers.store.state import State, crc32
from trainers.store.storage import Store
from trainers.stream.record import RECORD, Record, state_files


class Checkpoints:
    """The checkpoints in one stream's folder."""

    def __init__(self, folder: Store) -> None:
        self.folder = folder
        self.saved: dict[str, int] = {}
        """The checksum of each tensor in the files that this process wrote last."""

    def latest(self) -> Record | None:
        """Return the stored record, or None if it or its state is missing or truncated."""
        with suppress(DamagedError):
            if (record := Record.read(self.folder)) and record.has_state(self.folder):
                return record
        return None

    def load(self, record: Record) -> State | None:
        """Load a record's state. If it is damaged, delete the record and return None."""
        state, names = State(), {file.partition(".")[0] for file in record.state_digests}
        try:
            for name in sorted(names, key=lambda name: int(name.removeprefix("state-"))):
                part = State.load(self.folder, name, record.state_digests)
                state = State(state.tensors | part.tensors, part.data)
        except DamagedError:
            self.folder.delete(RECORD)
            return None
        return state

    def save(self, record: Record, state: State, incremental: bool) -> None:
        """Write the state and then the record, and delete the files of older states.

        With `incremental`, only the tensors that changed since the previous save are written, and
        the earlier files stay. After the last task, the whole state is always written.
        """
        checksums, earlier = {}, {}
        if incremental and not record.finished:
            checksums = {name: crc32(tensor) for name, tensor in state.tensors.items()}
            if self.saved and self.saved.keys() <= checksums.keys() and self._is_ours(record):
                new = {n: t for n, t in state.tensors.items() if self.saved.get(n) != checksums[n]}
                state, earlier = State(new, state.data), record.state_digests
        record.state_digests = earlier | state.save(self.folder, record.state_name)
        sizes, self.saved = self.folder.sizes(), checksums
        record.state_sizes = {name: sizes.get(name, 0) for name in record.state_digests}
        record.write(self.folder)
        for name in state_files(self.folder):
            if name not in record.state_sizes:  # an older state, or an interrupted save
                self.folder.delete(name)

    def _is_ours(self, record: Record) -> bool:
        """Return whether the stored checkpoint is still the one that this process wrote.

        An object store has no locks, so another worker on the same stream may have replaced it.
        """
        stored = self.latest()
        return stored is not None and stored.state_digests == record.state_digests
