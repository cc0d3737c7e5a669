"""Runs a list of streams, in this process or on Ray. `run`, `study` and every trial use it."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from orchestrator.launch.channel import Channel, Status, Stop, Stream, read_record
from orchestrator.launch.worker import work
from trainers.errors import DamagedError
from trainers.stream.record import stream_folder

TICK_SECONDS = 0.5
EndStatuses = dict[str, Status]
"""The final status of each stream, by its id."""


def launch(
    streams: Sequence[Stream],
    channel: Channel,
    max_streams: int,
    tick: Callable[[EndStatuses], None],
) -> EndStatuses:
    """Run the unfinished streams in order, and return how each one ended.

    On Ray, up to `max_streams` are submitted at a time. `tick` is called with the ends so far,
    about twice a second and before another stream starts. If it raises `Stop`, running streams are
    stopped and waited for, and the rest never start.
    """
    ends: EndStatuses = {}

    def end(stream: Stream, status: Status) -> None:
        ends[stream.id] = status
        channel.post(stream, status)

    waiting: deque[Stream] = deque()
    for stream in streams:
        if is_finished(stream, channel):
            end(stream, Status(end="finished"))
        else:
            waiting.append(stream)
    with suppress(Stop):
        if channel.on_ray:
            _on_ray(waiting, channel, max_streams, lambda: tick(ends), end)
        while waiting:
            tick(ends)
            stream, status = waiting.popleft(), Status(end="stopped")
            try:
                status = work(stream, channel, lambda: tick(ends))
            finally:
                end(stream, status)
    return ends


def is_finished(stream: Stream, channel: Channel) -> bool:
    """Whether the stream needs no more training. One with damaged weights must be trained again."""
    if (record := read_record(channel.store, stream.spec)) and record.finished:
        with suppress(DamagedError):
            folder = stream_folder(channel.store, record.key)
            return record.has_state(folder) or not stream.needs_weights
    return False


def _on_ray(
    waiting: deque[Stream],
    channel: Channel,
    max_streams: int,
    tick: Callable[[], None],
    end: Callable[[Stream, Status], None],
) -> None:
    import ray

    submitted: dict[ray.ObjectRef, Stream] = {}

    def collect(timeout: float | None) -> None:
        if ray.wait(list(submitted), timeout=timeout)[0]:
            for done in ray.wait(list(submitted), num_returns=len(submitted), timeout=0)[0]:
                if isinstance(result := ray.get(done), Exception):
                    raise result
                end(submitted.pop(done), result)

    try:
        while waiting or submitted:
            while waiting and len(submitted) < max_streams:
                stream = waiting.popleft()
                submitted[channel.queue.run.remote(stream)] = stream
            collect(TICK_SECONDS)
            tick()
    except Stop:
        channel.queue.withdraw.remote([stream.id for stream in submitted.values()])
        for stream in submitted.values():
            channel.stop(stream)
        while submitted:
            collect(None)
        raise
