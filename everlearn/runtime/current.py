"""The model that a folder holds now, for a server that outlives its replacement."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trainers.answering.answers import Answering
from trainers.errors import summarise
from trainers.store.manifest import MANIFEST, PACKED

log = logging.getLogger(__name__)
LOOK_SECONDS = 0.5
RETRY_LOOKS = 10


class CurrentModel:
    """`model` changes only once its successor has loaded and answered."""

    def __init__(self, folder: Path, load: Callable[[Path], Answering]) -> None:
        self.folder, self._load = folder, load
        self._stamp, self.model = self._look(), self._ready()
        self.stopped = threading.Event()

    def watch(self) -> None:
        """Until `stopped`. A folder that does not load may still be being copied."""
        failed, looks = None, 0
        while not self.stopped.wait(LOOK_SECONDS):
            stamp, looks = self._look(), looks + 1
            if stamp == self._stamp or (stamp == failed and looks % RETRY_LOOKS):
                continue
            try:
                self._stamp, self.model = stamp, self._ready()
                log.warning("Now serving the new model in %s.", self.folder)
            except Exception as error:
                if stamp != failed:
                    log.warning("Still serving the old model. %s", summarise(error))
                failed = stamp

    def _ready(self) -> Answering:
        model = self._load(self.folder)
        model.predict("hello")
        return model

    def _look(self) -> list[bytes]:
        found = []
        for name in MANIFEST, PACKED:
            with suppress(OSError):
                found.append((self.folder / name).read_bytes())
        return found
