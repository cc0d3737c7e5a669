"""Runs several arms on the same orders and seeds, for a study or a sweep's confirmation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from orchestrator.launch.channel import Stream, read_record
from orchestrator.session import Session, Shard
from orchestrator.statistics import analyse_study
from trainers.stream.spec import StreamSpec

T = TypeVar("T")
Grids = Mapping[str, Mapping[str, StreamSpec]]
"""Each arm's streams, by the name of their order and seed."""


def run_grids(session: Session, grids: Grids, title: str) -> dict[str, list[Stream]]:
    """Run every arm's streams, and return them by arm.

    The arms take turns, so that the streams finished at any moment can be compared.
    """
    streams = {
        label: [
            session.follow(spec, f"{label} {at}", session.root, arm=label)
            for at, spec in grid.items()
        ]
        for label, grid in grids.items()
    }
    for group in streams.values():  # The model of each arm's first stream is logged to MLflow.
        group[0] = replace(group[0], needs_weights=True)
    session.add_streams({k: [spec.key for spec in grid.values()] for k, grid in grids.items()})
    turns = interleaved(streams.values())
    if session.shard:
        turns = dealt([stream for group in streams.values() for stream in group], session.shard)
    session.run(turns, title)
    return streams


def interleaved(groups: Iterable[Sequence[Stream]]) -> list[Stream]:
    """The first stream of every group, then the second of every group, and so on."""
    return [stream for turn in zip(*groups, strict=True) for stream in turn]


def analyse(session: Session, streams: Mapping[str, Sequence[Stream]]) -> dict[str, Any]:
    """Analyse the stored records of these streams as a study."""
    records = {
        label: [record for each in group if (record := read_record(session.store, each.spec))]
        for label, group in streams.items()
    }
    return analyse_study(records, session.job.against)


def add_run_ids(
    session: Session, analysis: Mapping[str, Any], streams: Mapping[str, Sequence[Stream]]
) -> None:
    """Add to each run in `analysis` the id of its MLflow run."""
    for label, group in streams.items():
        ids = {(each.spec.order, each.spec.seed): session.run_id(each) for each in group}
        for run in analysis["methods"][label]["runs"]:
            run["run_id"] = ids[tuple(run["tasks"]), run["seed"]]


def dealt(streams: list[T], shard: Shard | None) -> list[T]:
    """A shard's part of the streams. They come arm by arm, so that it shares the slow ones."""
    number, shards = shard or (1, 1)
    return streams[number - 1 :: shards]
