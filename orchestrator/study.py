"""The `study` command: several methods, each run on the same task orders and seeds.

A seed draws the same shots for every method, so the comparisons are paired.
"""

import itertools
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.config import ArmConfig, RunConfig, StudyConfig, default_label
from orchestrator.display import say, warn
from orchestrator.dry_run import dry_run
from orchestrator.grids import add_run_ids, analyse, dealt, run_grids
from orchestrator.jobs import Job, Sweep
from orchestrator.pairing import Cell, crossed, orders_of
from orchestrator.plan import DATA_SETTINGS, Arm, Planner
from orchestrator.resolved import resolved_arms, resolved_config, subset
from orchestrator.session import Outcome, open_session
from orchestrator.statistics.power import warn_if_too_small
from orchestrator.tracking.jobs import log_summary
from orchestrator.tracking.runs import RunSpec
from trainers.errors import InputError, unknown
from trainers.hashing import digest
from trainers.stream.spec import source_digest

FILES = (".yaml", ".yml")


def study(config: StudyConfig) -> Outcome:
    """Run or extend the study, after tuning its arms if `--tune` is given, and analyse it."""
    wanted = chosen_arms(config)
    planner = Planner(config, list(wanted.values()))
    cells = crossed(planner.orders(config.orders), planner.seeds(config.seeds))
    arms = dict(zip(wanted, planner.arms(list(wanted.values())), strict=True))
    spaces: Mapping[str, Any] = {}
    if config.tune:
        from orchestrator.sweep import race, tuning  # imports Optuna

        spaces = tuning.plan_spaces(planner, wanted, arms, cells[0])
    with ExitStack() as lock:
        if not config.dry_run:
            planner.workspace.create()
            lock.enter_context(planner.workspace.job_files_lock())
        job = _find_job(planner, config, arms, spaces, cells)
        job.config = resolved_config(planner, **resolved_arms(wanted), against=job.against)
        if not config.dry_run:
            _reserve_study(planner, job)
    planner.print_data_notes()
    if job.against and job.against not in arms:
        say(f"This command does not run {job.against}, so only the report compares with it.")
    task_given = config.protocol == "task"
    ignore_order = {label: arm.kind.ignores_order and task_given for label, arm in arms.items()}
    notes = warn_if_too_small(ignore_order, cells, job.against)
    if config.dry_run:
        grids = {label: planner.grid(arm, cells) for label, arm in arms.items()}
        specs = {f"{label} {at}": s for label, grid in grids.items() for at, s in grid.items()}
        specs = dict(dealt(list(specs.items()), config.shard))
        if not spaces:
            return dry_run(planner, specs, False, notes)
        streams_per_search = (
            config.tune * config.tune_streams + (race.FINALISTS + 1) * config.final_streams
        )
        more = {
            "trials": config.tune * len(spaces),
            "total_streams": len(specs) + streams_per_search * len(spaces),
        }
        return dry_run(planner, specs, False, notes, **more)

    params = {"benchmark": job.benchmark, "protocol": config.protocol}
    root = RunSpec(job.key, job.name, "study", params=params)
    with open_session(planner, job, root, config.shard) as session:
        if spaces:
            arms = tuning.tune(session, config, arms, spaces, cells)
        job.orders = list(dict.fromkeys([*job.orders, *orders_of(cells)]))
        grids = {label: planner.grid(arm, cells, known=job.orders) for label, arm in arms.items()}
        streams = run_grids(session, grids, job.name)
        if config.shard:
            return Outcome({"shard": list(config.shard)}, session.problems)
        for first, *_ in streams.values():
            session.log_model(first)
        analysis = analyse(session, streams)
        if sum(map(len, job.arms.values())) > sum(map(len, streams.values())):
            say(f"These runs extend {job.name}. MLflow and the report show the whole study.")
        tags, failed = {"arms": ", ".join(job.arms)}, bool(session.problems)
        summary = partial(log_summary, entry=root, files={}, tags=tags, failed=failed)
        session.tracker.put("the study", summary)
    add_run_ids(session, analysis, streams)
    for label, method in analysis["methods"].items() if config.tune else ():
        found = job.tuning.get(label, Sweep())
        method["tuned"] = {"settings": found.describe_best()["params"], **found.describe()}
    return Outcome({"run_id": job.run_id, **analysis}, session.problems)


def chosen_arms(config: StudyConfig) -> dict[str, ArmConfig]:
    """The study's arms by label: first those in `methods`, then the others in `arms`."""
    listed = {k: _from_file(a) if isinstance(a, str) else a for k, a in config.arms.items()}
    arms: dict[str, ArmConfig] = {}
    for name in config.methods:
        if (label := _label(name, listed)) in arms:
            raise InputError(f"The method {label} is named twice. Give each a label in `arms`.")
        is_file = name.endswith(FILES) and name not in listed
        arms[label] = _from_file(name) if is_file else ArmConfig(method=name)
    if not (arms or listed):
        raise InputError("Name the methods to compare, as in --methods ple,frozen.")
    return arms | listed


def _label(name: str, labels: Collection[str]) -> str:
    """The label for an item of `--methods`, which is a label, a config file or a method."""
    if name in labels:
        return name
    return Path(name).stem if name.endswith(FILES) else default_label(name)


def _from_file(path: str) -> ArmConfig:
    """Read an arm from a config of `run`, such as a sweep's `best.yaml`.

    The file's data options are ignored.
    """
    run = RunConfig.merge({}, search_spaces.load(path, "config"))
    settings = {name: value for name, value in run.set.items() if name not in DATA_SETTINGS}
    return ArmConfig(method=run.method, preset=run.preset, set=settings, search={})


def _reserve_study(planner: Planner, job: Job) -> None:
    """Store the study's precision and the signatures of its labels, before any stream is planned.

    Commands that start together, such as shards, then use one precision, and notice when they give
    one label different settings.
    """
    stored = Job.read(planner.workspace.store, job.key)
    if not stored:
        job.precision = planner.precision
        job.write(planner.workspace.store)
    elif job.signatures.keys() - stored.signatures.keys():
        stored.signatures |= job.signatures
        stored.write(planner.workspace.store)


def _find_job(
    planner: Planner,
    config: StudyConfig,
    arms: Mapping[str, Arm],
    spaces: Mapping[str, Any],
    cells: list[Cell],
) -> Job:
    """Find the study that this command extends, or describe a new one.

    Studies with the same name and data are numbered. The command joins the first in which none of
    its labels has different settings.
    """
    labels = ", ".join(arms) if len(arms) < 4 else f"{len(arms)} methods"
    name = config.name or f"study of {config.source or labels} on {planner.title}"
    tasks = tuple(sorted(cells[0][0]))
    signatures = {
        label: digest(
            planner.spec(arm, tasks, 0).key, spaces[label].signature if label in spaces else None
        )
        for label, arm in arms.items()
    }
    labels_if_unnamed = None if config.name or config.source else sorted(arms)
    data = [planner.dataset_at(0).tasks[task].digest for task in tasks]
    identity = "study", name, labels_if_unnamed, data, config.protocol, source_digest()
    budget = config.tune and (config.tune, config.tune_streams, config.final_streams)
    signatures[""] = digest(budget)  # All arms of a study must have the same tuning budget.
    for number in itertools.count(1):
        earlier = planner.earlier_job(*identity, number)
        known = earlier.signatures if earlier else {}
        if all(known.get(label, own) == own for label, own in signatures.items()):
            break
    if number > 1 and config.name:
        warn(f"The study {name} has other settings or tuning, so this one is {name} ({number}).")
    key = planner.job_key(*identity, number)
    all_labels = (signatures if config.fresh else known | signatures).keys() - {""}
    inherited = earlier.against if earlier and not config.fresh else None
    against = _label(config.against, all_labels) if config.against else inherited
    if against and against not in all_labels:
        raise unknown("method", against, all_labels)
    return Job(
        key=key,
        kind="study",
        name=name if number == 1 else f"{name} ({number})",
        benchmark=planner.dataset.name,
        protocol=config.protocol,
        subset=subset(planner, tasks),
        signatures=signatures,
        against=against,
    )
