"""Arms on the same orders and seeds, as a study and a sweep's confirmation run them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.launch.channel import Stream, read_record
from orchestrator.session import Session
from orchestrator.statistics import analyse_study
from trainers.stream.spec import StreamSpec

Grids = Mapping[str, Mapping[str, StreamSpec]]
"""Each arm's streams, by the name of their order and seed."""


def run_grids(session: Session, grids: Grids, title: str) -> dict[str, list[Stream]]:
    """The arms take turns, so that whatever is finished at any moment can be compared."""
    streams = {
        label: [
            session.follow(spec, f"{label} {at}", session.root, arm=label)
            for at, spec in grid.items()
        ]
        for label, grid in grids.items()
    }
    for group in streams.values():  # its model is logged
        group[0] = replace(group[0], needs_weights=True)
    session.add_streams({k: [spec.key for spec in grid.values()] for k, grid in grids.items()})
    turns = [stream for turn in zip(*streams.values(), strict=True) for stream in turn]
    if session.shard:  # method by method, so that every shard gets its share of the slow ones
        number, shards = session.shard
        turns = [stream for group in streams.values() for stream in group][number - 1 :: shards]
    session.run(turns, title)
    return streams


def analyse(session: Session, streams: Mapping[str, Sequence[Stream]]) -> dict[str, Any]:
    records = {
        label: [record for each in group if (record := read_record(session.store, each.spec))]
        for label, group in streams.items()
    }
    return analyse_study(records, session.job.against)


def add_run_ids(
    session: Session, analysis: Mapping[str, Any], streams: Mapping[str, Sequence[Stream]]
) -> None:
    for label, group in streams.items():
        ids = {(each.spec.order, each.spec.seed): session.run_id(each) for each in group}
        for run in analysis["methods"][label]["runs"]:
            run["run_id"] = ids[tuple(run["tasks"]), run["seed"]]
