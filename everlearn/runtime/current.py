"""Reloads a server's model when its folder changes."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trainers.answering.answers import Answering
from trainers.errors import summarise
from trainers.store.manifest import MANIFEST, PACKED

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5
POLLS_BETWEEN_RETRIES = 10


class CurrentModel:
    """Holds the latest working model of a folder.

    `model` is replaced only after the new model has loaded and made a prediction.
    """

    def __init__(self, folder: Path, load: Callable[[Path], Answering]) -> None:
        self.folder, self._load = folder, load
        self._version, self.model = self._read_version(), self._load_and_test()
        self.stopped = threading.Event()

    def watch(self) -> None:
        """Poll the folder and reload the model when it changes, until `stopped` is set.

        A model that fails to load is tried again later, because it may still be being copied.
        """
        failed, polls = None, 0
        while not self.stopped.wait(POLL_SECONDS):
            version, polls = self._read_version(), polls + 1
            if version == self._version or (version == failed and polls % POLLS_BETWEEN_RETRIES):
                continue
            try:
                self._version, self.model = version, self._load_and_test()
                log.warning("Now serving the new model in %s.", self.folder)
            except Exception as error:
                if version != failed:
                    log.warning("Still serving the old model. %s", summarise(error))
                failed = version

    def _load_and_test(self) -> Answering:
        model = self._load(self.folder)
        model.predict("hello")
        return model

    def _read_version(self) -> list[bytes]:
        """Return the bytes of the folder's manifests, which change whenever the model does."""
        found = []
        for name in MANIFEST, PACKED:
            with suppress(OSError):
                found.append((self.folder / name).read_bytes())
        return found
