"""Starts Ray on this machine, listening on loopback only, or joins a cluster."""

import contextlib
import importlib
import json
import logging
import os
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from orchestrator import INSTALLED_AT
from orchestrator.launch import child_processes
from orchestrator.workspace import set_defaults
from trainers.errors import InputError
from trainers.models import gpus

RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # Otherwise a thread that outlives the session would start a new Ray.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # Every task is checkpointed anyway.
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, this is what keeps Ray on Linux from listening on every interface."""
FORWARDED = ("HF_HUB_DISABLE_TELEMETRY", "HF_UPDATE_DOWNLOAD_COUNTS")
"""The environment variables that are passed on to a cluster's workers."""
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
MAX_TEMP_DIR_BYTES = 35
"""The longest path for Ray's temporary folder.

Ray adds up to 68 bytes for a socket, whose path may have 107 on Linux and 103 on macOS.
"""
SHORT_TEMP_DIRS = ("/tmp", "/var/tmp", "/dev/shm")


def configure(address: str | None) -> None:
    """Set the variables that Ray reads when it is first imported."""
    if not address or address.startswith(("127.", "localhost:")):
        set_defaults(LOOPBACK_ONLY)
    set_defaults(RAY_DEFAULTS)
    # Under `uv run`, Ray rebuilds the project for each worker from the working directory. That
    # can work only where a Ray job has sent the project along.
    if "working_dir" not in _job_environment():
        os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"


@contextlib.contextmanager
def connect(address: str | None, home: Path, modules: Iterable[str] = ()) -> Iterator[None]:
    """Join the cluster at `address` or, if there is none, start a local Ray.

    The user's `modules` are sent to the cluster's nodes. Ray starts with the folder `home` as its
    working directory and, if it is local, as its home directory.
    """
    if address:
        _check(address)
    configure(address)
    home.mkdir(parents=True, exist_ok=True)
    import ray

    with contextlib.ExitStack() as stack, child_processes.ending_children() as end_on_kill:
        if address:
            _join(address, home, modules)
        else:
            _start(home, stack.enter_context(_temp_dir()))
            end_on_kill()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Replace Ray's handler.
        yield
        # This is skipped after an error, when threads may still be using Ray and would crash.
        ray.shutdown()


@contextlib.contextmanager
def _temp_dir() -> Iterator[Path]:
    """Yield the folder for Ray's logs and sockets, through a short link if its path is too long."""
    folder = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    if len(os.fsencode(folder)) <= MAX_TEMP_DIR_BYTES:
        yield folder / "ray"
        return
    writable = [short for short in SHORT_TEMP_DIRS if os.access(short, os.W_OK)]
    if not writable:
        raise InputError(
            f"The path {folder} is too long for Ray's sockets, and /tmp cannot be written. "
            f"Set RAY_TMPDIR to a folder whose path has at most {MAX_TEMP_DIR_BYTES} characters."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=writable[0]) as short:
        link = Path(short, "link")
        link.symlink_to(folder)
        yield link / "ray"


def _start(home: Path, temp_dir: Path) -> None:
    import joblib

    # Without this file in its home, a head node queries the cloud's metadata address.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {"env_vars": {"HOME": str(Path.home())}}
    set_defaults({"PYTHONUSERBASE": site.getuserbase(), "RAY_AUTH_TOKEN": secrets.token_hex(32)})
    # Count the resources here. Ray would ignore CPU affinity, round half a core down to none, and
    # include unusable GPUs.
    devices = gpus.visible_devices()
    options = {"num_cpus": joblib.cpu_count(), "num_gpus": len(devices), "_temp_dir": str(temp_dir)}
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(devices)} if gpus.problems() else {}
    with _variables(HOME=str(home), **visible):
        _init("local", home, environment, include_dashboard=False, **options)


@contextlib.contextmanager
def _variables(**values: str) -> Iterator[None]:
    """Set environment variables for the processes that start in this block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _join(address: str, home: Path, modules: Iterable[str]) -> None:
    import ray

    variables = {
        name: os.environ[name] for name in (*RAY_DEFAULTS, *FORWARDED) if name in os.environ
    }
    environment: dict[str, Any] = {"env_vars": variables}
    if sent := [importlib.import_module(name) for name in modules]:
        places = [getattr(module, "__path__", [module.__file__]) for module in sent]
        of_job = _job_environment().get("py_modules", [])
        environment["py_modules"] = [*of_job, *(path for paths in places for path in paths)]
    try:
        _init(address, home, environment)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error


def _init(address: str, home: Path, environment: dict[str, Any], **options: Any) -> None:
    import ray

    # Workers look for modules first in the directory that Ray started in, or in a Ray job's working
    # directory. A user's own `trainers` package there must not hide ours.
    first = [INSTALLED_AT] if JOB_CONFIG in os.environ else []
    # Ray refuses a key that the Ray job also sets. Overriding is safe, because our values include
    # the job's.
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"
    with contextlib.chdir(home):
        ray.init(
            address,
            runtime_env=environment,
            job_config=ray.job_config.JobConfig(_py_driver_sys_path=first),
            logging_level=logging.ERROR,
            log_to_driver=False,
            **options,
        )


def _job_environment() -> dict[str, Any]:
    """The runtime environment of the Ray job that runs this command. Empty outside a job."""
    return json.loads(os.environ.get(JOB_CONFIG, "{}")).get("runtime_env") or {}


def _check(address: str) -> None:
    """Raise `InputError` at once for a wrong address, which Ray would keep trying for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal()):
        raise InputError(
            f"--address takes auto or the head node's HOST:PORT, not {address}. "
            "From outside the cluster, submit the command with `ray job submit`."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from error
