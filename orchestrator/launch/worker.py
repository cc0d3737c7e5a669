"""Runs one stream, either in the command's process or in a Ray Train worker."""

import os
import socket
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from orchestrator.launch.channel import Channel, Status, Stop, Stream
from orchestrator.outages import as_outage
from orchestrator.passwords import hide_passwords
from trainers.errors import BackboneError, InputError, OutageError
from trainers.hashing import digest
from trainers.models import gpus
from trainers.stream.record import stream_folder

POST_SECONDS = 1.0


def work(
    stream: Stream,
    channel: Channel,
    tick: Callable[[], None] = lambda: None,
    place: dict[str, Any] | None = None,
) -> Status:
    """Run a stream until it ends or is stopped, and return its final status.

    An error in the stream gives the status `failed`. A full disk, an unavailable storage, a damaged
    backbone or an error in `tick` is raised instead, and ends the job. `place` describes the node,
    for MLflow's tags.
    """
    import torch

    from trainers.stream.loop import Progress, run_stream
    from trainers.stream.memory import release_memory, set_up_memory

    place = {"host": socket.gethostname(), "pid": os.getpid(), **(place or {})}
    status, posted = Status(), 0.0
    folder = stream_folder(channel.store, stream.spec.key)
    device = gpus.select() if channel.resources.gpus else "cpu"
    torch.set_num_threads(channel.resources.cpus)
    set_up_memory()
    stream_is_running = True

    def watch(progress: Progress) -> None:
        nonlocal posted, stream_is_running
        if progress.phase != "saved" and time.monotonic() < posted + POST_SECONDS:
            return
        if not channel.is_wanted(stream):
            raise Stop
        status.done, _, status.phase, status.step, status.steps = progress
        channel.post(stream, status)
        stream_is_running = False
        tick()
        stream_is_running, posted = True, time.monotonic()

    try:
        channel.post(stream, status)
        with folder.lock("stream", lambda: watch(Progress(0, "", "waiting"))):
            folder.write_json("worker.json", place)
            folder.delete("error.txt")
        run_stream(stream.spec, channel.tasks(stream.spec), channel.store, device, watch)
    except Stop:
        if not stream_is_running:
            raise
        return Status(end="stopped")
    except Exception as error:
        if not stream_is_running or as_outage(error) or isinstance(error, BackboneError):
            raise
        folder.write("error.txt", hide_passwords(traceback.format_exc()).encode())
        cause = hide_passwords(f"{type(error).__name__}: {error}").strip(": ")[:1000]
        outage, bad_input = isinstance(error, OSError), isinstance(error, InputError)
        return Status(end="failed", error=cause, outage=outage, bad_input=bad_input)
    finally:
        torch.set_default_dtype(torch.float32)  # A user's method may have changed these.
        torch.set_grad_enabled(True)
        release_memory()
    return Status(end="finished", device=device)


def serve(name: str, queue: Any, channel: Channel) -> None:
    """The training function of a Ray Train worker: run streams from the queue until it has none."""
    import ray

    context = ray.get_runtime_context()
    if not channel.resources.gpus:  # Ray would leave the node's GPUs visible.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    place = {"node": context.get_node_id(), "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", "")}
    placement_group = context.get_placement_group_id()
    # Import this slow module now, while a sweep's first trial is still starting.
    import_module("transformers.modeling_utils")
    with tempfile.TemporaryDirectory() as folder:
        while stream := ray.get(queue.take.remote(name, placement_group)):
            result = _work_on_node(stream, channel, place, Path(folder))
            ray.get(queue.finish.remote(stream.id, result))
            if channel.resources.gpus and getattr(result, "end", None) == "failed":
                return  # After some errors, a process can never use its GPU again.


def _work_on_node(
    stream: Stream, channel: Channel, place: dict[str, Any], folder: Path
) -> Status | InputError | OutageError:
    """Check the node, and run the stream.

    An error that would affect every stream is returned, so that the command can raise it.
    """
    try:
        channel.check(socket.gethostname())
        if not channel.is_wanted(stream):
            return Status(end="stopped")
        channel.post(stream, Status())
        _check_code(stream, channel, folder)
        return work(stream, channel, place=place)
    except InputError as error:
        return error
    except Exception as error:
        if outage := as_outage(error):
            return outage
        raise


def _check_code(stream: Stream, channel: Channel, folder: Path) -> None:
    """Install the user's method file, and check that this node has the command's training code.

    Results are stored under a digest of that code, so different code must not produce them.
    """
    from trainers.methods import registry
    from trainers.stream.spec import code_digest

    path = stream.spec.method.rpartition(":")[0]
    if path in channel.plugins:
        copy = folder / digest(path) / Path(path).name
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(channel.plugins[path], "utf-8")
        registry.relocated[path] = str(copy)
    if code_digest(registry.find_method(stream.spec.method)) != stream.spec.code:
        raise InputError(
            f"The training code on {socket.gethostname()} differs from this command's. Install "
            "the same Everlearn and plug-ins on every node, and do not edit them during a run."
        )
