"""Downloading benchmark files into the cache, and verifying their hashes."""

import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from trainers.data.catalog import PinnedFile
from trainers.errors import InputError

ORIGIN = "https://raw.githubusercontent.com"


def cache_folder(part: str) -> Path:
    """Return a subfolder of the cache, creating it if it does not exist."""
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
    """Return the file's path in the cache, after downloading it if it is absent or damaged.

    A download gets its final name only after its hash is verified, so processes can share the
    cache.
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
    """Copy a file from a local mirror. This has the signature of a pooch downloader."""
    shutil.copyfile(Path(address).expanduser(), target)
