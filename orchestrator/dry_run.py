"""`--dry-run`: describes the streams that a command would run, without running them."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.launch.channel import read_record
from orchestrator.launch.resources import allocate, this_machine
from orchestrator.plan import Planner
from orchestrator.session import Outcome
from trainers.stream.spec import StreamSpec


def dry_run(
    planner: Planner,
    specs: Mapping[str, StreamSpec],
    single_stream: bool,
    notes: Sequence[str] = (),
    **more: Any,
) -> Outcome:
    """List the streams, how far each has come, and the resources that they need.

    `single_stream` is true for a job of one stream, and `more` adds keys to the output. A cluster
    is not contacted, so values that depend on its nodes are None.
    """
    config, streams = planner.config, []
    for name, spec in specs.items():
        record = read_record(planner.workspace.store, spec)
        streams.append(
            {
                "name": name,
                "method": spec.method,
                "tasks": list(spec.order),
                "seed": spec.seed,
                "settings": spec.settings,
                "tasks_done": len(record.stages) if record else 0,
            }
        )
    cpus, gpus, slots = config.cpus_per_stream, config.gpus_per_stream, config.parallel
    if config.no_ray or not config.address:
        each, slots = allocate(config, this_machine(), single_stream)
        cpus, gpus = each.cpus, each.gpus
    resources = {"cpus_per_stream": cpus, "gpus_per_stream": gpus, "parallel": slots}
    total = {"total_streams": len(streams), "precision": planner.precision}
    more |= {"protocol": config.protocol, "notes": list(notes)}
    return Outcome({"dry_run": True, "streams": streams, "resources": resources, **total, **more})
