"""Checked downloads into the cache."""

import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from trainers.data.catalog import PinnedFile
from trainers.errors import InputError

ORIGIN = "https://raw.githubusercontent.com"


def cache_folder(part: str) -> Path:
    """A folder of the cache, made if need be."""
    root = os.environ.get("EVERLEARN_CACHE") or user_cache_path("everlearn")
    folder = Path(root).expanduser() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make {folder}: {error.strerror}. Set EVERLEARN_CACHE to a writable folder."
        ) from error
    return folder


def fetch(file: PinnedFile) -> Path:
    """The file's place in the cache, after downloading it if it is absent or damaged.

    A download takes its final name only once its hash is right, so processes can share the cache.
    """
    import pooch

    pooch.get_logger().setLevel("WARNING")
    base = os.environ.get("EVERLEARN_DATA_MIRROR") or ORIGIN
    address = f"{base.rstrip('/')}/{file.path}"
    downloader = None if base.lower().startswith(("http://", "https://")) else _copy
    folder = cache_folder("downloads")
    try:
        return Path(
            pooch.retrieve(address, file.sha256, file.sha256, folder, downloader=downloader)
        )
    except OSError as error:
        raise InputError(
            f"Cannot fetch {address}: {error}. Try again, or set EVERLEARN_DATA_MIRROR to a "
            "folder or URL that holds the benchmark files."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{address} is cut off or altered: its SHA-256 is not {file.sha256}. It was not kept."
        ) from error


def _copy(address: str, target: str, _pooch: object) -> None:
    shutil.copyfile(Path(address).expanduser(), target)
