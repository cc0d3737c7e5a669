"""Methods by orders by seeds, paired: every method meets the same orders and the same shots."""

import itertools
import json
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import search_spaces
from orchestrator.config import ArmConfig, RunConfig, StudyConfig
from orchestrator.display import say, warn
from orchestrator.dry_run import dry_run
from orchestrator.grids import add_run_ids, analyse, run_grids
from orchestrator.jobs import Job, Sweep
from orchestrator.pairing import Cell, crossed, orders_of
from orchestrator.plan import DATA_SETTINGS, Arm, Planner
from orchestrator.resolved import resolved_arms, resolved_config, subset
from orchestrator.session import Outcome, open_session
from orchestrator.statistics import analyse_study
from orchestrator.statistics.power import warn_if_too_small
from orchestrator.tracking.jobs import log_summary
from orchestrator.tracking.runs import Entry
from trainers.errors import InputError, unknown
from trainers.hashing import digest
from trainers.stream.spec import source_digest

FILES = (".yaml", ".yml")


def study(config: StudyConfig) -> Outcome:
    wanted = chosen_arms(config)
    planner = Planner(config, list(wanted.values()))
    cells = crossed(planner.orders(config.orders), planner.seeds(config.seeds))
    arms = dict(zip(wanted, planner.arms(list(wanted.values())), strict=True))
    spaces: Mapping[str, Any] = {}
    if config.tune:
        from orchestrator.sweep import race, tuning  # imports Optuna

        spaces = tuning.plan_spaces(planner, wanted, arms, cells[0])
    with ExitStack() as turn:
        if not config.dry_run:
            planner.workspace.create()
            turn.enter_context(planner.workspace.job_files_lock())
        job = _find_job(planner, config, arms, spaces, cells)
        job.config = resolved_config(planner, **resolved_arms(wanted), against=job.against)
        if not config.dry_run:
            _claim(planner, job)
    planner.tell_notes()
    ignore_order = {k: arm.kind.isolated and config.protocol == "task" for k, arm in arms.items()}
    notes = warn_if_too_small(ignore_order, cells, job.against)
    if config.dry_run:
        grids = {label: planner.grid(arm, cells) for label, arm in arms.items()}
        specs = {f"{label} {at}": s for label, grid in grids.items() for at, s in grid.items()}
        if not spaces:
            return dry_run(planner, specs, False, notes)
        each = config.tune * config.tune_streams + (race.FINALISTS + 1) * config.final_streams
        more = {
            "trials": config.tune * len(spaces),
            "total_streams": len(specs) + each * len(spaces),
        }
        return dry_run(planner, specs, False, notes, **more)

    params = {"benchmark": job.benchmark, "protocol": config.protocol}
    root = Entry(job.key, job.name, "study", params=params)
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
        whole = analysis  # MLflow shows all that the job has run, as its report does
        if sum(map(len, job.arms.values())) > sum(map(len, streams.values())):
            whole = analyse_study(job.records(session.store), job.against)
            say(f"These runs extend {job.name}. MLflow and the report show the whole study.")
        files, failed = {"study.json": json.dumps(whole, indent=1)}, bool(session.problems)
        summary = partial(log_summary, entry=root, files=files, tags={"arms": ", ".join(job.arms)})
        session.tracker.put("the study", partial(summary, failed=failed))
    add_run_ids(session, analysis, streams)
    for label, method in analysis["methods"].items() if config.tune else ():
        found = job.tuning.get(label, Sweep())
        method["tuned"] = {"settings": found.describe_best()["params"], **found.describe()}
    return Outcome({"run_id": job.run_id, **analysis}, session.problems)


def chosen_arms(config: StudyConfig) -> dict[str, ArmConfig]:
    """`methods`, then `arms`, by label."""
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
    if name in labels:
        return name
    return Path(name).stem if name.endswith(FILES) else name.rpartition(":")[2].lower()


def _from_file(path: str) -> ArmConfig:
    """A config of `run`, such as a sweep's `best.yaml`. The study keeps its own data."""
    run = RunConfig.merge({}, search_spaces.load(path, "config"))
    settings = {name: value for name, value in run.set.items() if name not in DATA_SETTINGS}
    return ArmConfig(method=run.method, preset=run.preset, set=settings, search={})


def _claim(planner: Planner, job: Job) -> None:
    """Write down its precision and what its labels stand for, before any stream is planned.

    Commands that start together, as shards do, then agree on the first, and keep other settings
    under the same label apart.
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
    """The study that this command begins or extends: the first of its name and its data in which
    no label stands for other settings."""
    labels = ", ".join(arms) if len(arms) < 4 else f"{len(arms)} methods"
    name = config.name or f"study of {config.source or labels} on {planner.title}"
    tasks = tuple(sorted(cells[0][0]))
    signatures = {
        label: digest(
            planner.spec(arm, tasks, 0).key, spaces[label].signature if label in spaces else None
        )
        for label, arm in arms.items()
    }
    unnamed = None if config.name or config.source else sorted(arms)
    data = [planner.dataset_at(0).tasks[task].digest for task in tasks]
    identity = "study", name, unnamed, data, config.protocol, source_digest()
    budget = config.tune and (config.tune, config.tune_streams, config.final_streams)
    signatures[""] = digest(budget)  # tuning is equal, so one study has one budget
    for number in itertools.count(1):
        earlier = planner.earlier_job(*identity, number)
        known = earlier.signatures if earlier else {}
        if all(known.get(label, own) == own for label, own in signatures.items()):
            break
    if number > 1 and config.name:
        warn(f"The study {name} has other settings or tuning, so this one is {name} ({number}).")
    key = planner.job_key(*identity, number)
    every = (signatures if config.fresh else known | signatures).keys() - {""}
    against = config.against and _label(config.against, every)
    if against and against not in every:
        raise unknown("method", against, every)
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
