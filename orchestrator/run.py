"""The `run` command: one method on one order of tasks, with one seed."""

from dataclasses import replace

from orchestrator.config import ArmConfig, RunConfig
from orchestrator.dry_run import dry_run
from orchestrator.jobs import Job
from orchestrator.launch.channel import read_record
from orchestrator.plan import Planner, with_absolute_path
from orchestrator.resolved import resolved_config, subset
from orchestrator.session import Outcome, open_session
from orchestrator.tracking.runs import RunSpec
from orchestrator.tracking.streams import stream_params
from trainers.data.orders import parse_order


def run(config: RunConfig) -> Outcome:
    """Run or continue the stream, and log it and its model to MLflow."""
    planner = Planner(config, wanted := [ArmConfig(method=config.method)])
    order = parse_order(config.order, planner.dataset)
    [arm] = planner.arms(wanted)
    key = planner.job_key("run", planner.spec(arm, order, config.seed).key)
    spec, benchmark = planner.spec(arm, order, config.seed), planner.dataset.name
    name = config.name or f"{arm.kind.name} on {planner.title}, seed {config.seed}"
    planner.print_data_notes()
    if config.dry_run:
        return dry_run(planner, {name: spec}, single_stream=True)

    job = Job(key=key, kind="run", name=name, benchmark=benchmark, subset=subset(planner, order))
    job.config = resolved_config(planner, method=with_absolute_path(config.method))
    root = RunSpec(key, name, "run", params=stream_params(spec) | {"benchmark": benchmark})
    with open_session(planner, job, root) as session:
        job.arms = {arm.kind.name: [spec.key]}
        job.write(session.store)
        stream = replace(session.follow(spec, name, None), needs_weights=True)
        session.run([stream], name)
        session.log_model(stream)
    record = read_record(session.store, spec)
    result = record.summary() if record and record.finished else {"tasks": list(order)}
    return Outcome({"run_id": job.run_id, **result}, session.problems)
